//! Decodes a key's text, and explains what is wrong with a malformed or weak one.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD_INDIFFERENT},
    prelude::BASE64_STANDARD,
};
use zeroize::Zeroizing;

use super::{ConfigErrorKind, error::ConfigError};

pub(crate) const SECRET_PREFIX: &str = "whsec_";
pub(crate) const PUBLIC_PREFIX: &str = "whpk_";
pub(crate) const PRIVATE_PREFIX: &str = "whsk_";

/// The specification asks for 24, but Svix's own example key has 18.
const MIN_DECODED_LEN: usize = 16;

/// Padding is often lost in copying, and some senders' keys have non-zero trailing bits.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD_INDIFFERENT.with_decode_allow_trailing_bits(true),
);

pub(crate) type KeyBytes = Zeroizing<Vec<u8>>;

/// Decodes a Standard Webhooks key: base64, after an optional `prefix`.
pub(crate) fn decode(text: &str, prefix: &str) -> Result<KeyBytes, ConfigError> {
    check_strength(decode_base64(check_text(text, prefix)?)?)
}

/// Writes a new key the way that [`decode`] reads it.
pub(crate) fn encode(bytes: &[u8], prefix: &str) -> String {
    // Sized once, because a string that grows leaves unwiped copies behind.
    let mut text = String::with_capacity(prefix.len() + 2 * bytes.len() + 4);
    text.push_str(prefix);
    BASE64_STANDARD.encode_string(bytes, &mut text);
    text
}

/// Supabase writes its secrets as `v1,whsec_…`.
pub(crate) fn without_label(text: &str) -> &str {
    text.strip_prefix("v1,").unwrap_or(text)
}

/// Refuses a key that is empty, in quotes or of another kind. Returns what follows the optional
/// `prefix`.
pub(crate) fn check_text<'t>(text: &'t str, prefix: &str) -> Result<&'t str, ConfigError> {
    let key = without_label(text);
    check_prefix(key.as_bytes(), prefix)?;
    let is_in = |quote: char| text.starts_with(quote) && text.ends_with(quote);
    // A list may hold only one key, as `$OLD, $NEW` does if either is unset.
    let bare = key.trim_matches([',', ';', ' ', '[', ']', '"']);
    let is_list =
        key.matches(SECRET_PREFIX).count() > 1 || bare != key && bare.starts_with(SECRET_PREFIX);
    match key.strip_prefix(prefix).unwrap_or(key) {
        "" => Err(empty()),
        _ if is_in('"') || is_in('\'') => Err(malformed("the key is in quotes; remove them")
            .advise("use Key::raw if they are part of it")),
        _ if is_list => Err(malformed(
            "the text holds several keys or a separator; give keys as a list",
        )),
        key => Ok(key),
    }
}

/// Checks bytes that are used as an HMAC key without decoding.
pub(crate) fn check_raw(bytes: &[u8]) -> Result<&[u8], ConfigError> {
    if bytes.is_empty() {
        return Err(empty());
    }
    check_prefix(bytes, SECRET_PREFIX)?;
    check_not_zero(bytes).map(|()| bytes)
}

pub(crate) fn check_strength(decoded: KeyBytes) -> Result<KeyBytes, ConfigError> {
    if let len @ ..MIN_DECODED_LEN = decoded.len() {
        let message = format!(
            "the key is too short ({len} of at least {MIN_DECODED_LEN} bytes); was it cut off?"
        );
        return Err(ConfigError::new(ConfigErrorKind::WeakKey, message));
    }
    check_not_zero(&decoded).map(|()| decoded)
}

/// Refuses a key whose prefix marks another kind. A public key must never become an HMAC key, since
/// anyone could then sign.
fn check_prefix(key: &[u8], wanted: &str) -> Result<(), ConfigError> {
    let is_found = |prefix: &&str| *prefix != wanted && key.starts_with(prefix.as_bytes());
    let Some(found) = [SECRET_PREFIX, PUBLIC_PREFIX, PRIVATE_PREFIX]
        .into_iter()
        .find(is_found)
    else {
        return Ok(());
    };
    let [given, needed] = [found, wanted].map(|prefix| match prefix {
        SECRET_PREFIX => "a shared secret",
        PUBLIC_PREFIX => "a public key",
        _ => "a private key",
    });
    let message = format!("{given} ({found}…) was given where {needed} belongs");
    let error = ConfigError::new(ConfigErrorKind::WrongKindOfKey, message);
    Err(match wanted {
        SECRET_PREFIX => {
            error.advise("Ed25519 keys go in Key::v2a or Key::v1a, with the feature `ed25519`")
        }
        _ => error,
    })
}

/// HMAC pads its key with zeros, so a zero key is the empty key.
fn check_not_zero(key: &[u8]) -> Result<(), ConfigError> {
    if key.iter().all(|&byte| byte == 0) {
        let message = "the key is all zero bytes";
        return Err(ConfigError::new(ConfigErrorKind::WeakKey, message));
    }
    Ok(())
}

pub(crate) fn decode_base64(text: &str) -> Result<KeyBytes, ConfigError> {
    let mut bytes = KeyBytes::default();
    // The library's error is dropped because it quotes the offending byte.
    let message = match LENIENT_BASE64.decode_vec(text, &mut bytes) {
        Ok(()) => return Ok(bytes),
        Err(_) if text.starts_with("-----") => {
            "the key is in PEM form; give the base64 between its first and last lines, as one line"
        }
        Err(_) if text.contains(char::is_whitespace) => {
            "the key is not base64: it has a space or a line break inside it"
        }
        Err(_) if text.contains(['-', '_']) => {
            "the key is not standard base64: it has `-` or `_` inside it; is it for another scheme?"
        }
        Err(_) => "the key is not base64; was it cut off, or is it for another scheme?",
    };
    Err(malformed(message))
}

pub(crate) fn random_bytes<const N: usize>() -> Result<Zeroizing<[u8; N]>, ConfigError> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|error| {
        let message = format!("no random bytes: {error}");
        ConfigError::new(ConfigErrorKind::NoRandomness, message)
    })?;
    Ok(bytes)
}

pub(crate) fn empty() -> ConfigError {
    let message = "the key is empty; is its variable or file unset?";
    ConfigError::new(ConfigErrorKind::EmptyKey, message)
}

pub(crate) fn malformed(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::MalformedKey, message)
}
