//! [Standard Webhooks](https://www.standardwebhooks.com).
//!
//! The sender signs `{webhook-id}.{webhook-timestamp}.{body}` with HMAC-SHA256, and lists
//! `v1,<base64>` in `webhook-signature` for each of its keys. One match with one of ours is enough.

mod challenge;
mod key;
mod sign;
mod verify;

pub(crate) use verify::Standard;
#[cfg(feature = "senders")]
pub(crate) use verify::{ParseKeys, SVIX, WEBHOOK, entry_len};
