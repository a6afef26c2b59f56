//! The message for when no cause was found: it lists the possibilities, without guessing.

use super::{case::Case, finding::Finding};
use crate::{capture::json::Json, endpoint::V2A};

pub(super) fn describe(case: &Case<'_>) -> Finding {
    let endpoint = case.endpoint;
    let summary = endpoint.scheme.summary();
    let key = if summary.fetches_keys {
        "certificate or key set"
    } else if endpoint.uses_key_pair() {
        "public key"
    } else {
        "secret"
    };
    let also = if endpoint.signature_prefix() == V2A {
        ", and check --endpoint-id"
    } else if endpoint.signs_part_of_url() {
        ", and check --url"
    } else if !endpoint.settings.is_empty() {
        ", and check each --setting"
    } else {
        ""
    };
    let change = if endpoint.signs_body_bytes() {
        "the request changed in a way that cannot be undone, such as in a value or in the order of JSON's keys".to_owned()
    } else {
        format!(
            "what is signed has changed: {}",
            summary.signs.replace(['{', '}'], "")
        )
    };
    let mut text = format!("either this is not the {key} for this delivery, or {change}");
    if case.was_cut_short() {
        text.push_str("; the search stopped at its time limit, before all causes were tried");
    }
    let mut fix = format!(
        "to tell which, send the delivery again to `listen`, which checks the exact bytes; if it \
         fails there too, compare the {key} with the sender's for this endpoint and mode{also}"
    );
    if let Some(hint) = endpoint.secret_hint() {
        fix = format!("{fix}; {hint}");
    }
    Finding::unknown(text, fix)
}

/// Recognises a request that its sender signs wrongly on purpose. A wrong key would look the same,
/// so it is not reported as the cause.
pub(super) fn deliberate_probe(case: &Case<'_>) -> Option<Finding> {
    let body = || Json(&case.received.body).members().ok();
    let text = match case.endpoint.scheme.id() {
        "xero" if body()?.get("events")?.members().ok()?.0.is_empty() => {
            "this is Xero's \"intent to receive\" check, in which it sends bad signatures on \
             purpose beside a good one"
        }
        // Among webhook events, type 1 is a real delivery and has an `event`.
        "discord" if matches!(body()?.get("type")?.0, b"0" | b"1") && !body()?.has("event") => {
            "this is a ping, and Discord sends pings with a bad signature on purpose, to test \
             that the endpoint refuses them"
        }
        _ => return None,
    };
    Some(Finding::unknown(
        text,
        "answer it with 401, as the layer does; doubt the key only if none of these requests verifies",
    ))
}
