//! Where a verifier's keys come from.

use std::{ops::Deref, sync::Arc};

use crate::scheme::{
    Scheme,
    error::ConfigError,
    key::{Key, Role},
    prepared::PreparedKey,
};

/// The keys that one request is checked against, newest first.
pub(crate) struct KeyRing {
    pub(crate) keys: Vec<PreparedKey>,
    pub(crate) owner: Owner,
}

pub(crate) enum Owner {
    Endpoint,
    Tenant(Arc<str>),
    /// Stands in for an unknown tenant, so that its refusal takes the same work. Nothing passes.
    Nobody,
}

impl KeyRing {
    pub(crate) fn new(
        scheme: &Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
        owner: Owner,
    ) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            keys: PreparedKey::list(scheme, keys, Role::Verify)?,
            owner,
        }))
    }

    pub(crate) fn decoy(scheme: &Scheme) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            keys: PreparedKey::decoys(scheme)?,
            owner: Owner::Nobody,
        }))
    }
}

#[derive(Clone)]
pub(crate) enum KeySource {
    Fixed(Arc<KeyRing>),
    #[cfg(feature = "rotation")]
    Rotatable(Arc<arc_swap::ArcSwap<KeyRing>>),
}

/// The keys in force, borrowed without a lock or a reference count.
pub(crate) enum CurrentKeys<'a> {
    Fixed(&'a Arc<KeyRing>),
    #[cfg(feature = "rotation")]
    Rotatable(arc_swap::Guard<Arc<KeyRing>>),
}

impl KeySource {
    #[inline]
    pub(crate) fn current(&self) -> CurrentKeys<'_> {
        match self {
            Self::Fixed(ring) => CurrentKeys::Fixed(ring),
            #[cfg(feature = "rotation")]
            Self::Rotatable(ring) => CurrentKeys::Rotatable(ring.load()),
        }
    }
}

impl Deref for CurrentKeys<'_> {
    type Target = Arc<KeyRing>;

    #[inline]
    fn deref(&self) -> &Arc<KeyRing> {
        match self {
            Self::Fixed(ring) => ring,
            #[cfg(feature = "rotation")]
            Self::Rotatable(ring) => ring,
        }
    }
}
