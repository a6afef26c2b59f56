//! How a key's text becomes its bytes, and what is wrong with it when it does not.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD_INDIFFERENT},
};
use zeroize::Zeroizing;

use super::{Algorithm, ConfigErrorKind, error::ConfigError, key::Role};

/// How a sender writes its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyFormat {
    /// The key is the text itself, even if that looks like base64 or hex.
    Text,
    /// Standard Webhooks' base64, after an optional `whsec_` (or `whpk_`, or `whsk_`).
    Standard,
    /// Base64 in the standard alphabet, with optional padding.
    Base64,
    /// Hexadecimal. Needs the feature `senders`.
    #[cfg(feature = "senders")]
    Hex,
}

pub(crate) struct KeyBytes {
    pub(crate) bytes: Zeroizing<Vec<u8>>,
    /// A person may have chosen it, so nothing derived from it may reach a stranger.
    pub(crate) guessable: bool,
}

pub(crate) const SECRET_PREFIX: &str = "whsec_";
pub(crate) const PUBLIC_PREFIX: &str = "whpk_";
pub(crate) const PRIVATE_PREFIX: &str = "whsk_";

/// The specification asks for 24, but Svix's own example key has 18.
const MIN_DECODED_LEN: usize = 16;

/// Copies lose their padding, and some senders' keys end in stray bits.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD_INDIFFERENT.with_decode_allow_trailing_bits(true),
);

impl KeyFormat {
    pub(crate) fn read(
        self,
        text: &str,
        algorithm: Algorithm,
        role: Role,
    ) -> Result<KeyBytes, ConfigError> {
        let prefix = match role {
            _ if !algorithm.uses_public_key() => SECRET_PREFIX,
            Role::Verify => PUBLIC_PREFIX,
            Role::Sign => PRIVATE_PREFIX,
        };
        // Supabase writes its secrets as `v1,whsec_…`.
        let unlabelled = text.strip_prefix("v1,").unwrap_or(text);
        check_prefix(unlabelled.as_bytes(), prefix)?;
        let unprefixed = unlabelled.strip_prefix(prefix).unwrap_or(unlabelled);
        if unprefixed.is_empty() {
            return Err(empty());
        }
        if ['"', '\'']
            .iter()
            .any(|&quote| text.starts_with(quote) && text.ends_with(quote))
        {
            return Err(malformed(
                "the key is in quotes; remove them, or use Key::raw if they are part of it",
            ));
        }
        let bytes = match self {
            Self::Text => return KeyBytes::raw(text.as_bytes()),
            Self::Standard => decode_base64(unprefixed)?,
            Self::Base64 => decode_base64(text)?,
            #[cfg(feature = "senders")]
            Self::Hex => const_hex::decode(text)
                .map_err(|_| malformed("the key is not hexadecimal; was it cut off?"))?
                .into(),
        };
        if bytes.len() < MIN_DECODED_LEN {
            let len = bytes.len();
            let message = format!(
                "the key is too short ({len} of at least {MIN_DECODED_LEN} bytes); was it cut off?"
            );
            return Err(ConfigError::new(ConfigErrorKind::WeakKey, message));
        }
        check_not_zero(&bytes)?;
        // Without its prefix, a secret may be a password that happens to be base64.
        let guessable = !algorithm.uses_public_key() && !unlabelled.starts_with(prefix);
        Ok(KeyBytes { bytes, guessable })
    }

    /// The reverse of [`KeyFormat::read`], for a key that was just made.
    pub(crate) fn write(self, bytes: &[u8], prefix: &str) -> String {
        let mut text = String::with_capacity(prefix.len() + 2 * bytes.len());
        match self {
            Self::Text | Self::Standard => text.push_str(prefix),
            Self::Base64 => {}
            #[cfg(feature = "senders")]
            Self::Hex => return const_hex::encode(bytes),
        }
        LENIENT_BASE64.encode_string(bytes, &mut text);
        text
    }
}

impl KeyBytes {
    pub(crate) fn raw(bytes: &[u8]) -> Result<Self, ConfigError> {
        if bytes.is_empty() {
            return Err(empty());
        }
        check_prefix(bytes, SECRET_PREFIX)?;
        check_not_zero(bytes)?;
        Ok(Self {
            bytes: bytes.to_vec().into(),
            guessable: true,
        })
    }
}

/// Above all, a public key must never become an HMAC key: everyone knows it.
fn check_prefix(key: &[u8], wanted: &str) -> Result<(), ConfigError> {
    let Some(found) = [SECRET_PREFIX, PUBLIC_PREFIX, PRIVATE_PREFIX]
        .into_iter()
        .find(|prefix| *prefix != wanted && key.starts_with(prefix.as_bytes()))
    else {
        return Ok(());
    };
    let describe = |prefix: &str| match prefix {
        SECRET_PREFIX => "a shared secret",
        PUBLIC_PREFIX => "a public key",
        _ => "a private key",
    };
    let advice = match wanted {
        SECRET_PREFIX => "; Ed25519 keys go in Key::v2a or Key::v1a, with the feature `ed25519`",
        _ => "",
    };
    let message = format!(
        "{} ({found}…) was given where {} belongs{advice}",
        describe(found),
        describe(wanted)
    );
    Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, message))
}

/// HMAC pads its key with zeros, so a zero key is the empty key.
fn check_not_zero(key: &[u8]) -> Result<(), ConfigError> {
    if key.iter().all(|&byte| byte == 0) {
        return Err(ConfigError::new(
            ConfigErrorKind::WeakKey,
            "the key is all zero bytes",
        ));
    }
    Ok(())
}

fn decode_base64(text: &str) -> Result<Zeroizing<Vec<u8>>, ConfigError> {
    let mut bytes = Zeroizing::new(Vec::new());
    // The library's error is dropped because it quotes the offending byte.
    match LENIENT_BASE64.decode_vec(text, &mut bytes) {
        Ok(()) => Ok(bytes),
        Err(_) if text.starts_with("-----") => Err(malformed(
            "the key is in PEM form; give the base64 between its first and last lines, as one line",
        )),
        Err(_) if text.contains(char::is_whitespace) => Err(malformed(
            "the key is not base64: it has a space or a line break inside it",
        )),
        Err(_) if text.contains(['-', '_']) => Err(malformed(
            "the key is not standard base64: it has `-` or `_` inside it; is it for another scheme?",
        )),
        Err(_) => Err(malformed(
            "the key is not base64; was it cut off, or is it for another scheme?",
        )),
    }
}

pub(super) fn empty() -> ConfigError {
    ConfigError::new(
        ConfigErrorKind::EmptyKey,
        "the key is empty; is its variable or file unset?",
    )
}

fn malformed(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::MalformedKey, message)
}
