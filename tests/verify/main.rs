//! The verifier and the signer, without tower.

mod allocations;
#[cfg(feature = "senders")]
mod ambiguity;
#[cfg(feature = "senders")]
mod custom;
#[cfg(feature = "senders")]
mod endpoint;
#[cfg(feature = "senders")]
mod fields;
mod headers;
mod ikiform;
mod manual;
#[cfg(feature = "senders")]
mod presets;
mod properties;
#[cfg(feature = "ed25519")]
mod public_keys;
mod secrets;
mod sender;
mod signer;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "senders")]
mod urls;
#[cfg(feature = "senders")]
mod variants;
mod vectors;

use http::HeaderMap;
use tower_webhook::{Rejection, Verified};

const NOW: u64 = 1_800_000_000;

/// `ok`, or the reason.
fn verdict(outcome: Result<Verified, Rejection>) -> &'static str {
    outcome.map_or_else(|rejection| rejection.reason().as_str(), |_| "ok")
}

fn header_map(lines: &[(&str, &str)]) -> HeaderMap {
    lines
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect()
}
