//! The formats in which senders show their keys, and how to decode them.

use super::{
    algorithm::{Algorithm, PreparedKey},
    pem,
};
use crate::signature::{
    error::{ConfigError, ConfigErrorKind},
    key::{Key, KeyKind, Role},
    secret::{self, KeyBytes, PRIVATE_PREFIX, PUBLIC_PREFIX, SECRET_PREFIX, malformed},
};

/// How a sender writes its keys.
///
/// ```
/// use tower_webhook::{Verifier, scheme::{Encoding, KeyFormat, Scheme}};
///
/// let scheme = Scheme::new("acme", "acme-signature", Encoding::Base64).key_format(KeyFormat::Hex);
/// assert!(Verifier::for_scheme(scheme.clone(), ["160f1cea19b51ade35bf94523ca9bbd8"]).is_ok());
/// assert!(Verifier::for_scheme(scheme, ["not hex"]).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyFormat {
    /// The key is the text itself, even if that looks like base64 or hex.
    Text,
    /// Standard Webhooks' base64, after an optional `whsec_` (or `whpk_`, or `whsk_`).
    Standard,
    /// Base64 in the standard alphabet, with optional padding.
    Base64,
    /// Hexadecimal.
    Hex,
    /// PEM: a public key or a certificate to verify, and a private key to sign. Its line breaks may
    /// be lost or written as `\n`, as they are in environment variables. Each of several blocks is a
    /// key, except a certificate that issued another. [`Key::raw`] also takes DER.
    Pem,
}

impl KeyFormat {
    pub(crate) fn prepare(
        self,
        key: &Key,
        algorithm: Algorithm,
        role: Role,
    ) -> Result<PreparedKey, ConfigError> {
        PreparedKey::new(algorithm, &self.read(key, algorithm, role)?, role)
    }

    /// Like [`prepare`](Self::prepare), with every key that a PEM file holds.
    pub(crate) fn prepare_all(
        self,
        key: &Key,
        algorithm: Algorithm,
        role: Role,
    ) -> Result<Vec<PreparedKey>, ConfigError> {
        let first = self.prepare(key, algorithm, role)?;
        if self != Self::Pem || role == Role::Sign {
            return Ok(vec![first]);
        }
        let blocks = pem::blocks(key)?;
        #[cfg(feature = "rsa")]
        let blocks = super::rsa::without_issuers(blocks);
        let prepare = |der: &KeyBytes| PreparedKey::new(algorithm, der, role);
        blocks.iter().map(prepare).collect()
    }

    pub(crate) fn read(
        self,
        key: &Key,
        algorithm: Algorithm,
        role: Role,
    ) -> Result<KeyBytes, ConfigError> {
        let prefix = match (&key.kind, algorithm.uses_public_key(), role) {
            (KeyKind::Raw(bytes), false, _) => {
                return Ok(secret::check_raw(bytes)?.to_vec().into());
            }
            (KeyKind::Raw(_), true, _) if self == Self::Pem => return pem::first_block(key),
            (_, false, _) => SECRET_PREFIX,
            (_, true, Role::Verify) => PUBLIC_PREFIX,
            (_, true, Role::Sign) => PRIVATE_PREFIX,
        };
        let text = key.expose_text()?;
        secret::check_text(text, prefix)?;
        match self {
            Self::Text => Ok(secret::check_raw(text.as_bytes())?.to_vec().into()),
            Self::Standard => secret::decode(text, prefix),
            Self::Base64 => secret::check_strength(secret::decode_base64(text)?),
            Self::Pem => pem::first_block(key),
            Self::Hex => const_hex::decode(text)
                .map_err(|_| malformed("the key is not hexadecimal; was it cut off?"))
                .and_then(|bytes| secret::check_strength(bytes.into())),
        }
    }

    /// The reverse of [`KeyFormat::read`], for a key that was just made.
    pub(crate) fn write(self, bytes: &[u8], prefix: &str) -> String {
        match self {
            // Telegram takes no `+`, `/` or `=`, and Contentful takes exactly 64 characters.
            Self::Text => prefix
                .chars()
                .chain(const_hex::encode(bytes).chars())
                .take(64)
                .collect(),
            Self::Standard => secret::encode(bytes, prefix),
            Self::Base64 => secret::encode(bytes, ""),
            Self::Hex => const_hex::encode(bytes),
            Self::Pem if prefix == PRIVATE_PREFIX => pem::encode("PRIVATE KEY", bytes),
            Self::Pem => pem::encode("PUBLIC KEY", bytes),
        }
    }
}

/// What a sender shows near its signing secret, by how each starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct OtherCredentials {
    pub(crate) prefixes: &'static [&'static str],
    pub(crate) problem: &'static str,
}

impl OtherCredentials {
    pub(crate) fn check(&self, key: &Key) -> Result<(), ConfigError> {
        let text = key.expose_text().unwrap_or_default();
        match self.prefixes.iter().any(|prefix| text.starts_with(prefix)) {
            true => Err(ConfigError::new(
                ConfigErrorKind::WrongKindOfKey,
                self.problem,
            )),
            false => Ok(()),
        }
    }
}
