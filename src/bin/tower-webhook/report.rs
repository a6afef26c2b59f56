//! The verdict on a delivery, as `verify` and `listen` print it.

use tower_webhook::{Rejection, Verified};

use crate::{diagnosis::diagnose, endpoint::Endpoint, received::Received, wording::reworded};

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
