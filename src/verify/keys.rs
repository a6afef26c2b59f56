//! Where a verifier's keys come from.

use std::{ops::Deref, sync::Arc};

use crate::scheme::{
    Scheme,
    error::ConfigError,
    key::{Key, Role},
    prepared::PreparedKey,
};

/// The keys that one request is checked against.
#[derive(Default)]
pub(crate) struct KeyRing {
    /// Newest first.
    pub(crate) keys: Vec<PreparedKey>,
    /// Tried after the keys, only to take the time that they take. Nothing passes by them.
    pub(crate) decoys: Vec<Arc<PreparedKey>>,
    pub(crate) tenant: Option<Arc<str>>,
}

impl KeyRing {
    pub(crate) fn new(
        scheme: &Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            keys: PreparedKey::list(scheme, keys, Role::Verify)?,
            ..Self::default()
        })
    }

    #[inline]
    pub(super) fn key_or_decoy(&self, nth: usize) -> Option<&PreparedKey> {
        self.keys
            .get(nth)
            .or_else(|| Some(self.decoys.get(nth - self.keys.len())?))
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
