use std::fmt;

use zeroize::Zeroizing;

use super::{generate::random_bytes, signer::Signer};
use crate::scheme::{
    ConfigErrorKind, Scheme,
    algorithm::Material,
    error::ConfigError,
    key_format::{PRIVATE_PREFIX, PUBLIC_PREFIX},
};

/// A new private key and its public key. Needs the feature `ed25519` or `ecdsa`.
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
    /// A new key pair, written as `scheme` writes its keys: `whsk_…` and `whpk_…` for Standard
    /// Webhooks. Needs the feature `ed25519` or `ecdsa`.
    ///
    /// # Errors
    ///
    /// If the scheme has no key pairs, or the operating system gives no random bytes.
    pub fn generate_key_pair(scheme: &Scheme) -> Result<KeyPair, ConfigError> {
        let (algorithm, format) = match scheme {
            #[cfg(feature = "ed25519")]
            _ if scheme.is_standard() => (
                crate::scheme::Algorithm::Ed25519,
                crate::scheme::KeyFormat::Standard,
            ),
            _ => (scheme.version.algorithm, scheme.key_format),
        };
        let write = |private: &[u8], public: &[u8]| KeyPair {
            private: format.write(private, PRIVATE_PREFIX).into(),
            public: format.write(public, PUBLIC_PREFIX),
        };
        let seed = random_bytes()?;
        let pair = match Material::from_seed(algorithm, &seed)? {
            #[cfg(feature = "ed25519")]
            Material::Ed25519(key) | Material::Ed25519OverSha256(key) => {
                Some(write(&*seed, key.public_bytes()))
            }
            #[cfg(feature = "ecdsa")]
            Material::Ecdsa(key) => key
                .to_der()
                .map(|(private, public)| write(&private, &public)),
            _ => None,
        };
        let message = || format!("{} uses a shared secret, not a key pair", scheme.id);
        pair.ok_or_else(|| ConfigError::new(ConfigErrorKind::WrongKindOfKey, message()))
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPair")
            .field("public", &self.public)
            .finish_non_exhaustive()
    }
}
