//! Generates key pairs, for tests and for senders of your own.

use std::fmt;

use zeroize::Zeroizing;

use crate::{
    signature::{ConfigError, ConfigErrorKind, Scheme},
    signer::Signer,
};

/// A new private key and its public key.
///
/// ```
/// # #[cfg(feature = "ed25519")] {
/// use tower_webhook::{Signer, scheme::Scheme};
///
/// let pair = Signer::generate_key_pair(&Scheme::standard())?;
/// assert!(pair.public_key().starts_with("whpk_"));
/// # }
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct KeyPair {
    private: Zeroizing<String>,
    public: String,
}

impl KeyPair {
    /// The key for a [`Signer`].
    pub fn private_key(&self) -> &str {
        &self.private
    }

    /// The key for a [`Verifier`](crate::Verifier).
    pub fn public_key(&self) -> &str {
        &self.public
    }
}

impl Signer {
    /// Generates a key pair in `scheme`'s key format: `whsk_…` and `whpk_…` for Standard Webhooks.
    ///
    /// # Errors
    ///
    /// If the scheme has no key pairs, or the operating system returns no random bytes.
    pub fn generate_key_pair(scheme: &Scheme) -> Result<KeyPair, ConfigError> {
        let pair = cfg_select! {
            feature = "senders" => crate::senders::generate::key_pair(scheme)?,
            _ => (scheme.profile.extensions.get::<crate::signature::scheme::IsStandard>())
                .map(|_| crate::signature::ed25519::generate_standard())
                .transpose()?,
        };
        let message = || format!("{} uses a shared secret, not a key pair", scheme.id());
        let (private, public) =
            pair.ok_or_else(|| ConfigError::new(ConfigErrorKind::WrongKindOfKey, message()))?;
        Ok(KeyPair {
            private: private.into(),
            public,
        })
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPair")
            .field("public", &self.public)
            .finish_non_exhaustive()
    }
}
