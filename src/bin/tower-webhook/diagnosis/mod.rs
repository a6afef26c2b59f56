//! Why a delivery was refused: the usual mistakes are undone in turn until the signature matches.
//!
//! It starts from a rejection and gives only text, so it cannot turn a refusal into a pass.

mod address;
mod body;
mod finding;
mod headers;
mod json_layout;
mod key;
mod shape;
mod time;

use tower_webhook::{Reason, Rejection};

use crate::{
    endpoint::{Endpoint, V2A},
    received::Received,
};
use finding::Finding;

pub(crate) fn diagnose(
    endpoint: &Endpoint,
    received: &Received,
    rejection: &Rejection,
) -> Vec<Finding> {
    match rejection.reason() {
        Reason::MissingHeaders => Vec::from_iter(headers::diagnose(endpoint, received)),
        Reason::NoMatchingSignature => vec![mismatch(endpoint, received)],
        // The time is checked first, so it can hide a second mistake.
        Reason::TimestampTooOld | Reason::TimestampTooNew => {
            let matches = received.is_signed_for(endpoint.verifier(received.url.as_ref()));
            let time = time::diagnose(&endpoint.scheme.summary(), received.now, rejection, matches);
            time.into_iter()
                .chain((!matches).then(|| mismatch(endpoint, received)))
                .collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) fn diagnose_without_key(endpoint: &Endpoint, received: &Received) -> Option<Finding> {
    headers::diagnose(endpoint, received).or_else(|| key::diagnose(endpoint, received))
}

fn mismatch(endpoint: &Endpoint, received: &Received) -> Finding {
    [
        headers::diagnose,
        key::diagnose,
        address::diagnose,
        body::diagnose,
        shape::diagnose,
        damaged_capture,
    ]
    .iter()
    .find_map(|diagnose| diagnose(endpoint, received))
    .unwrap_or_else(|| another_secret(endpoint))
}

fn damaged_capture(_: &Endpoint, received: &Received) -> Option<Finding> {
    let cause = if received.is_misframed {
        "the body is not as long as the head says"
    } else if received.body.is_empty() && received.head.method == http::Method::POST {
        "the POST has no body"
    } else {
        return None;
    };
    Some(Finding::new(
        cause,
        "capture the one request whole; `listen --save` does",
    ))
}

fn another_secret(endpoint: &Endpoint) -> Finding {
    let key = if endpoint.uses_key_pair() {
        "public key"
    } else {
        "secret"
    };
    let also = if endpoint.signature_prefix() == V2A {
        ", and check --endpoint-id"
    } else if endpoint.scheme.summary().signs_url {
        ", and check --url"
    } else {
        ""
    };
    Finding::new(
        format!(
            "no usual mistake makes the signature match, so the {key} is probably another endpoint's"
        ),
        format!(
            "copy this endpoint's {key} from the sender again{also}; test and live mode each have their own"
        ),
    )
}
