//! A scheme that has been checked and is ready to read requests.

use std::{any::Any, sync::Arc};

use crate::scheme::{
    Head, Scheme, Sender,
    definition::Profile,
    erased::{AnySender, Opaque},
    error::ConfigError,
    rejection::Rejection,
    standard::{Signed, Standard},
};

pub(crate) struct Rules {
    pub(crate) profile: Arc<Profile>,
    pub(crate) sender: Arc<dyn AnySender>,
}

/// What a sender has read of one request.
#[expect(
    clippy::large_enum_variant,
    reason = "Standard Webhooks allocates nothing"
)]
pub(crate) enum Pending {
    Standard(Signed),
    Other(Box<Opaque>),
}

impl Rules {
    pub(crate) fn new(scheme: &Scheme) -> Result<Arc<Self>, ConfigError> {
        scheme.profile.check()?;
        Ok(Arc::new(Self {
            sender: scheme.blueprint.sender()?,
            profile: Arc::new(scheme.profile.clone()),
        }))
    }

    #[inline]
    pub(crate) fn read_head(&self, head: &Head<'_>) -> Result<Pending, Rejection> {
        match (&*self.sender as &dyn Any).downcast_ref::<Standard>() {
            Some(standard) => Sender::read_head(standard, head).map(Pending::Standard),
            None => self.sender.read_head(head).map(Pending::Other),
        }
    }

    #[inline]
    pub(crate) fn read_body(
        &self,
        pending: &mut Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        match pending {
            Pending::Standard(_) => Ok(()),
            Pending::Other(pending) => self.sender.read_body(&mut **pending, head, body),
        }
    }

    /// Reads a request whose body is whole.
    #[inline]
    pub(crate) fn read(&self, head: &Head<'_>, body: &[u8]) -> Result<Pending, Rejection> {
        let mut pending = self.read_head(head)?;
        self.read_body(&mut pending, head, body)?;
        Ok(pending)
    }
}

impl Pending {
    #[inline]
    pub(crate) fn opaque(&self) -> &Opaque {
        match self {
            Self::Standard(signed) => signed,
            Self::Other(pending) => &**pending,
        }
    }
}
