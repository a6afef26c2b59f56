//! What the presets' signers share.

use http::HeaderValue;

use super::{crypto::algorithm::PreparedKey, template::Message};
use crate::signature::{SignError, SignErrorKind, error::cannot_sign};

/// Returns the key to sign with, for a scheme that has room for one signature.
pub(crate) fn newest<K>(keys: &[K]) -> Result<&K, SignError> {
    keys.first().ok_or_else(cannot_sign)
}

pub(crate) fn sign_with_newest(
    keys: &[PreparedKey],
    message: &Message<'_>,
) -> Result<Vec<u8>, SignError> {
    newest(keys)?.sign(message).ok_or_else(cannot_sign)
}

pub(crate) fn header_value(text: &str) -> Result<HeaderValue, SignError> {
    let message = "a prefix or a token has a control character";
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| SignError::new(SignErrorKind::InvalidRequest, message))
}
