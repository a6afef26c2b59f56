//! Generates key pairs, for tests and for senders of your own.

use std::{any::Any, fmt};

use zeroize::Zeroizing;

use crate::{
    scheme::{ConfigErrorKind, Scheme, error::ConfigError, standard::Standard},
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
        let pair = match (&*scheme.factory as &dyn Any).is::<Standard>() {
            #[cfg(feature = "ed25519")]
            true => Some(crate::scheme::ed25519::generate_standard()?),
            #[cfg(feature = "senders")]
            false => crate::senders::generate::key_pair(scheme)?,
            #[allow(
                unreachable_patterns,
                reason = "it stands for the features that are off"
            )]
            _ => None,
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
