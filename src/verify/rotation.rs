//! Replaces the keys of a running verifier.

use std::{any::Any, fmt, sync::Arc};

use arc_swap::ArcSwap;

use super::{
    keys::{CurrentKeys, KeyRing, KeySource},
    verifier::Verifier,
};
use crate::scheme::{error::ConfigError, key::Key};

/// Replaces the keys of a running [`Verifier`], its clones and their layers. Cheap to clone.
///
/// ```
/// use tower_webhook::{Signer, Verifier};
///
/// let (old, new) = (Signer::generate_secret()?, Signer::generate_secret()?);
/// let (verifier, keys) = Verifier::new(&old)?.rotatable();
///
/// keys.replace([&new, &old])?;
///
/// let headers = Signer::new(&new)?.sign("msg_1", std::time::SystemTime::now(), b"{}")?;
/// assert_eq!(verifier.verify(&headers, b"{}")?.key_index(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct KeyHandle {
    ring: Arc<ArcSwap<KeyRing>>,
}

impl Verifier {
    /// This verifier, and a handle that replaces its keys while it runs.
    ///
    /// Clones made before this call keep their keys.
    #[must_use]
    pub fn rotatable(mut self) -> (Self, KeyHandle) {
        let ring = match self.keys {
            KeySource::Fixed(ring) => Arc::new(ArcSwap::new(ring)),
            KeySource::Rotatable(keys) => (keys as Arc<dyn Any + Send + Sync>)
                .downcast()
                .expect("only this module makes rotatable keys"),
            KeySource::Lookup(no_tenants) => match *no_tenants {},
        };
        self.keys = KeySource::Rotatable(ring.clone());
        (self, KeyHandle { ring })
    }
}

impl CurrentKeys for ArcSwap<KeyRing> {
    fn current(&self) -> Arc<KeyRing> {
        self.load_full()
    }
}

impl KeyHandle {
    /// Atomically replaces all keys with `keys`, newest first. A request sees either the old list
    /// or the new one.
    ///
    /// # Errors
    ///
    /// If the list is empty or any key is bad. The earlier keys then stay in force.
    pub fn replace(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<(), ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        let scheme = self.ring.load().scheme.clone();
        self.ring.store(KeyRing::new(scheme, &keys, None)?);
        Ok(())
    }
}

impl fmt::Debug for KeyHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyHandle")
            .field("scheme", &self.ring.load().scheme.profile.id)
            .finish_non_exhaustive()
    }
}
