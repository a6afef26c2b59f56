//! The keys that a request is checked against, and where they come from.

use std::{borrow::Cow, sync::Arc};

use super::{
    rules::{Pending, Rules},
    verified::{Origin, Verified},
};
use crate::scheme::{
    Head,
    erased::{KeyPlace, Opaque, Search},
    error::ConfigError,
    key::Key,
    rejection::Rejection,
};

/// A list of keys, newest first, prepared for one scheme.
pub(crate) struct KeyRing {
    pub(crate) rules: Arc<Rules>,
    pub(crate) keys: Box<Opaque>,
    /// What a delivery is said to come from, for each key.
    origins: Vec<Arc<Origin>>,
}

impl KeyRing {
    pub(crate) fn new(
        rules: Arc<Rules>,
        keys: &[Key],
        tenant: Option<&Arc<str>>,
    ) -> Result<Arc<Self>, ConfigError> {
        let origin = |(key_index, key): (usize, &Key)| Origin {
            profile: rules.profile.clone(),
            tenant: tenant.cloned(),
            key_index,
            key_name: key.name.clone(),
        };
        Ok(Arc::new(Self {
            keys: rules.sender.read_keys(keys)?,
            origins: keys.iter().enumerate().map(origin).map(Arc::new).collect(),
            rules,
        }))
    }

    #[inline]
    pub(crate) fn search<'a>(
        &'a self,
        pending: &'a Pending,
        head: &'a Head<'a>,
        body: &'a [u8],
    ) -> Search<'a> {
        Search {
            pending: pending.opaque(),
            keys: &*self.keys,
            head,
            body,
        }
    }

    /// Finishes a search that found a key.
    #[inline]
    pub(crate) fn finish(
        &self,
        search: Search<'_>,
        found: KeyPlace,
    ) -> Result<Verified, Rejection> {
        let Search {
            pending,
            head,
            body,
            ..
        } = search;
        let proof = self.rules.sender.finish(pending, head, body)?;
        let origin = self
            .origins
            .get(found.index)
            .ok_or_else(Rejection::no_match)?;
        Verified::new(proof, origin, head.window)
    }
}

pub(crate) enum KeySource<L> {
    Fixed(Arc<KeyRing>),
    /// Returns the keys that are in force.
    #[allow(dead_code, reason = "only the feature `rotation` makes one")]
    Rotatable(Arc<dyn CurrentKeys>),
    Lookup(Arc<L>),
}

pub(crate) trait CurrentKeys: std::any::Any + Send + Sync {
    fn current(&self) -> Arc<KeyRing>;
}

impl<L> KeySource<L> {
    /// The keys that need no lookup.
    #[inline]
    pub(crate) fn at_hand(&self) -> Option<Cow<'_, Arc<KeyRing>>> {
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
