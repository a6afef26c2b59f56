//! The keys that a request is checked against, and where they come from.

use std::{
    borrow::Cow,
    sync::{Arc, atomic::AtomicBool},
};

use super::prepared::PreparedScheme;
use crate::scheme::{
    Head,
    erased::{Erased, KeySearch},
    error::ConfigError,
    key::Key,
    verified::Origin,
};

/// A list of keys, newest first, prepared for one scheme.
pub(crate) struct KeyRing {
    pub(crate) scheme: Arc<PreparedScheme>,
    keys: Box<Erased>,
    /// Whether these keys have verified a delivery. The cache of fetched keys evicts others first.
    pub(crate) has_matched: AtomicBool,
}

impl KeyRing {
    pub(crate) fn new(
        scheme: Arc<PreparedScheme>,
        keys: &[Key],
        tenant: Option<&Arc<str>>,
    ) -> Result<Arc<Self>, ConfigError> {
        let origin = |(key_index, key): (usize, &Key)| Origin {
            profile: scheme.profile.clone(),
            tenant: tenant.cloned(),
            key_index,
            key_name: key.name.clone(),
        };
        let origins = keys.iter().enumerate().map(origin).map(Arc::new).collect();
        let keys = scheme.sender.read_keys(keys, origins)?;
        Ok(Arc::new(Self {
            scheme,
            keys,
            has_matched: AtomicBool::new(false),
        }))
    }

    #[inline]
    pub(crate) fn search<'a>(&'a self, head: &'a Head<'a>, body: &'a [u8]) -> KeySearch<'a> {
        let keys = &*self.keys;
        KeySearch { keys, head, body }
    }
}

pub(crate) enum KeySource<L> {
    Fixed(Arc<KeyRing>),
    /// Keys that a `KeyHandle` can replace.
    #[allow(dead_code, reason = "only the feature `rotation` makes one")]
    Rotatable(Arc<dyn CurrentKeys>),
    Lookup(Arc<L>),
}

pub(crate) trait CurrentKeys: std::any::Any + Send + Sync {
    fn current(&self) -> Arc<KeyRing>;
}

impl<L> KeySource<L> {
    /// Returns the current keys, or `None` if they are looked up for each request.
    #[inline]
    pub(crate) fn without_lookup(&self) -> Option<Cow<'_, Arc<KeyRing>>> {
        match self {
            Self::Fixed(ring) => Some(Cow::Borrowed(ring)),
            Self::Rotatable(keys) => Some(Cow::Owned(keys.current())),
            Self::Lookup(_) => None,
        }
    }
}

impl<L> Clone for KeySource<L> {
    fn clone(&self) -> Self {
        match self {
            Self::Fixed(ring) => Self::Fixed(ring.clone()),
            Self::Rotatable(keys) => Self::Rotatable(keys.clone()),
            Self::Lookup(lookup) => Self::Lookup(lookup.clone()),
        }
    }
}
