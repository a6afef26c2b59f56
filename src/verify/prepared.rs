//! A scheme whose settings have been validated, ready to verify requests.

use std::sync::Arc;

use crate::scheme::{
    Head, Scheme,
    definition::Profile,
    erased::{AnySender, Erased},
    error::ConfigError,
    rejection::Rejection,
};

pub(crate) struct PreparedScheme {
    pub(crate) profile: Arc<Profile>,
    pub(crate) sender: Arc<dyn AnySender>,
    pub(crate) needs_clock: bool,
}

/// A type-erased [`Sender::Pending`](crate::scheme::Sender::Pending).
pub(crate) type Pending = Box<Erased>;

impl PreparedScheme {
    pub(crate) fn new(scheme: &Scheme) -> Result<Arc<Self>, ConfigError> {
        scheme.profile.check()?;
        let mut profile = scheme.profile.clone();
        if let Some(names) = scheme.factory.signature_headers() {
            profile.credentials.get_or_insert_default().extend(names);
        }
        Ok(Arc::new(Self {
            sender: scheme.factory.sender()?,
            profile: Arc::new(profile),
            needs_clock: scheme.factory.needs_clock(),
        }))
    }

    /// Parses the head and the body of a fully buffered request.
    pub(crate) fn read(&self, head: &Head<'_>, body: &[u8]) -> Result<Pending, Rejection> {
        let mut pending = self.sender.read_head(head)?;
        self.sender.read_body(&mut *pending, head, body)?;
        Ok(pending)
    }
}
