//! The message for when no cause was found: it lists the possibilities, without guessing.

use super::{case::Case, finding::Finding};
use crate::endpoint::V2A;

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
    } else if endpoint.scheme.summary().signs_query {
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
