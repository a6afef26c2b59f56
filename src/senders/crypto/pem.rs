//! Lenient PEM decoding, for keys that were copied through a dashboard, a `.env` file or a secret
//! manager.

use base64::{Engine, prelude::BASE64_STANDARD};
use zeroize::Zeroizing;

use crate::signature::{
    error::ConfigError,
    key::{Key, KeyKind, raw_key_refused},
    secret::{self, KeyBytes, decode_base64, malformed},
};

const BEGIN: &str = "-----BEGIN ";

/// The DER of each of a key's blocks. A raw key is a file's bytes, in PEM or DER.
pub(crate) fn blocks(key: &Key) -> Result<Vec<KeyBytes>, ConfigError> {
    let text = match &key.kind {
        KeyKind::Raw(file) => match str::from_utf8(file) {
            Ok(text) if text.contains(BEGIN) => text,
            // DER starts with the tag of a sequence.
            _ if file.starts_with(&[0x30]) => return Ok(vec![file.clone()]),
            _ => return Err(raw_key_refused()),
        },
        _ => key.expose_text()?,
    };
    if !text.contains(BEGIN) {
        return Ok(vec![decode(text)?]);
    }
    let blocks = text.split(BEGIN).skip(1).map(|block| {
        let (_label, rest) = block.split_once("-----").unwrap_or_default();
        let base64 = rest.split_once("-----END");
        decode(
            base64
                .ok_or_else(|| malformed("the PEM has no END line; was it cut off?"))?
                .0,
        )
    });
    blocks.collect()
}

/// The first block, for a private key.
pub(crate) fn first_block(key: &Key) -> Result<KeyBytes, ConfigError> {
    blocks(key)?.into_iter().next().ok_or_else(secret::empty)
}

/// A PEM parser would insist on line breaks, which are often lost.
fn decode(block: &str) -> Result<KeyBytes, ConfigError> {
    let mut base64 = Zeroizing::new(String::with_capacity(block.len()));
    let lines = block.split("\\n").flat_map(|line| line.split("\\r"));
    base64.extend(lines.flat_map(str::split_whitespace));
    decode_base64(&base64).map_err(|_| malformed("the key is not PEM, or was damaged in a copy"))
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line))
        .collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}
