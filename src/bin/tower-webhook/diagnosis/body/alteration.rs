//! A change to a body, and how to undo it.

use std::borrow::Cow;

pub(crate) const KEEP_THE_BYTES: &str = "verify the bytes as they were sent, before any parser, \
                                         editor or proxy rewrites them; `listen --save` keeps them exactly";

/// The bytes from before an alteration, or `None` if the body shows no sign of it.
pub(super) type Original<'a> = Option<Cow<'a, [u8]>>;

/// A change that tools commonly make to a body, and how to undo it.
pub(super) struct Alteration {
    /// A whole sentence, which must be true whenever the signature matches after `undo`.
    pub(super) cause: &'static str,
    pub(super) fix: &'static str,
    pub(super) undo: fn(&[u8]) -> Original<'_>,
}

impl Alteration {
    pub(super) const fn new(cause: &'static str, undo: fn(&[u8]) -> Original<'_>) -> Self {
        let fix = KEEP_THE_BYTES;
        Self { cause, fix, undo }
    }

    pub(super) const fn with_fix(self, fix: &'static str) -> Self {
        Self { fix, ..self }
    }
}
