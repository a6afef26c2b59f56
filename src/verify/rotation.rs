//! Replaces the keys of a running verifier.

use std::{fmt, sync::Arc};

use arc_swap::ArcSwap;

use super::verifier::{KeySource, Verifier};
use crate::signature::{ConfigError, ConfigErrorKind, Key, key_ring::KeyRing};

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
    /// `None` for a verifier that looks its keys up.
    ring: Option<Arc<ArcSwap<KeyRing>>>,
}

impl Verifier {
    /// This verifier, and a handle that replaces its keys while it runs.
    ///
    /// Clones made before this call keep their keys.
    #[must_use]
    pub fn rotatable(mut self) -> (Self, KeyHandle) {
        if let KeySource::Fixed(ring) = self.keys {
            self.keys = KeySource::Rotatable(Arc::new(ArcSwap::new(ring)));
        }
        let ring = match &self.keys {
            KeySource::Rotatable(ring) => Some(ring.clone()),
            _ => None,
        };
        (self, KeyHandle { ring })
    }
}

impl KeyHandle {
    /// Atomically replaces all keys with `keys`, newest first. A request sees either the old list
    /// or the new one.
    ///
    /// # Errors
    ///
    /// If the list is empty or any key is bad; the earlier keys then stay in force. Also if the
    /// verifier looks its keys up, since it then has none to replace.
    pub fn replace(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<(), ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        let Some(ring) = &self.ring else {
            let message = "this verifier looks its keys up, so change them where it finds them";
            return Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message));
        };
        ring.store(ring.load().with_keys(&keys, None)?);
        Ok(())
    }
}

impl fmt::Debug for KeyHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyHandle").finish_non_exhaustive()
    }
}
