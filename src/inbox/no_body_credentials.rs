//! Stands in for `body_credentials.rs` without the feature `senders`, which has those presets.

use bytes::Bytes;

use crate::Verified;

pub(super) fn redact(body: Bytes, _: &Verified) -> Bytes {
    body
}
