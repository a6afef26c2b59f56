//! Keeps a credential in a request's body out of the store.
//!
//! Most senders sign the body, and a signature inside it is good for that body alone. Those listed
//! here do not, so whoever could read a stored body could forge any delivery.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::{Verified, scheme::Coverage};

/// A preset, and the path to a JSON string that holds its credential.
const CREDENTIALS: &[(&str, &[&str])] = &[
    ("mailgun", &["signature", "signature"]),
    ("mailgun", &["signature", "parent-signature"]),
    ("microsoft_graph", &["value", "clientState"]),
];

/// Returns `body` with each credential replaced by `""`, and every other byte as it was.
pub(super) fn redact(body: Bytes, verified: &Verified) -> Bytes {
    if verified.coverage() != Coverage::Caller {
        return body;
    }
    let mut found = Vec::new();
    for (_, path) in CREDENTIALS
        .iter()
        .filter(|(id, _)| *id == verified.scheme())
    {
        find(&body, path, &mut found);
    }
    if found.is_empty() {
        return body;
    }
    found.sort_unstable_by_key(|credential| credential.as_ptr());
    let (mut redacted, mut copied) = (Vec::with_capacity(body.len()), 0);
    for credential in found {
        let start = credential.as_ptr().addr() - body.as_ptr().addr();
        redacted.extend_from_slice(&body[copied..start]);
        redacted.extend_from_slice(b"\"\"");
        copied = start + credential.len();
    }
    redacted.extend_from_slice(&body[copied..]);
    redacted.into()
}

/// Collects the strings at `path`, as slices of `json`. An array on the way stands for its items.
fn find<'a>(json: &'a [u8], path: &[&str], found: &mut Vec<&'a [u8]>) {
    let Some((name, rest)) = path.split_first() else {
        return found.extend(json.starts_with(b"\"").then_some(json));
    };
    let objects = match serde_json::from_slice::<Vec<&RawValue>>(json) {
        Ok(items) => items.iter().map(|item| item.get().as_bytes()).collect(),
        Err(_) => vec![json],
    };
    for object in objects {
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_slice(object).unwrap_or_default();
        if let Some(value) = fields.get(*name) {
            find(value.get().as_bytes(), rest, found);
        }
    }
}
