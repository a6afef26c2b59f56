//! Lenient PEM decoding, for keys that were copied through a dashboard, a `.env` file or a secret
//! manager.

use base64::{Engine, prelude::BASE64_STANDARD};
use zeroize::Zeroizing;

use crate::signature::{
    error::ConfigError,
    secret::{KeyBytes, decode_base64, malformed},
};

/// The first block's bytes. A PEM parser would insist on line breaks, which are often lost.
pub(crate) fn decode(text: &str) -> Result<KeyBytes, ConfigError> {
    let block = match text.split_once("-----BEGIN ") {
        Some((_, rest)) => rest
            .split_once("-----")
            .and_then(|(_, rest)| Some(rest.split_once("-----END")?.0)),
        None => Some(text),
    };
    let block = block.ok_or_else(|| malformed("the PEM has no END line; was it cut off?"))?;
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
