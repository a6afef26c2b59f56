//! The verdict on a delivery, as `verify` and `listen` print it.

use tower_webhook::{Rejection, Verified};

use crate::{
    diagnosis::{diagnose, diagnose_without_key},
    endpoint::Endpoint,
    outcome::Error,
    received::Received,
    wording::reworded,
};

pub(crate) fn accepted(
    endpoint: &Endpoint,
    received: &Received,
    verified: &Verified,
) -> Vec<String> {
    let (scheme, len) = (endpoint.scheme.id(), received.body.len());
    let id = verified
        .id_in(&received.body)
        .map(|id| format!(", id {id}"))
        .unwrap_or_default();
    let mut lines = vec![format!("verified: {scheme}, {len} bytes{id}")];
    let cap = endpoint.scheme.summary().max_body_size;
    if len > cap {
        lines.push(format!(
            "  note: a receiver with this scheme's default cap of {cap} bytes answers 413"
        ));
    }
    lines
}

pub(crate) fn refused(
    endpoint: &Endpoint,
    received: &Received,
    rejection: &Rejection,
) -> Vec<String> {
    let mut lines = vec![format!("refused: {}", reworded(rejection))];
    for finding in diagnose(endpoint, received, rejection) {
        lines.push(format!("  cause: {}", finding.cause));
        lines.push(format!("  fix: {}", finding.fix));
    }
    lines
}

/// A key that this scheme cannot read may still be the right one, for another scheme.
pub(crate) fn unusable_key(endpoint: &Endpoint, received: &Received, error: Error) -> Error {
    match (error, diagnose_without_key(endpoint, received)) {
        (Error::Message(message), Some(finding)) => {
            Error::new(format!("{message}; {}: {}", finding.cause, finding.fix))
        }
        (error, _) => error,
    }
}
