/// A mistake and what to do about it.
pub(crate) struct Finding {
    pub(crate) cause: String,
    pub(crate) fix: String,
}

impl Finding {
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }
}
