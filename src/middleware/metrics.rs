//! Counts requests by scheme and outcome, for the `metrics` crate.
//!
//! No label comes from the request, so an attacker cannot raise the cardinality.

use http::Response;

use crate::scheme::{definition::Profile, rejection::Rejection};

/// A response extension: dedupe or the inbox found the delivery to be a duplicate.
#[derive(Clone, Copy)]
struct Duplicate;

#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub(crate) fn mark_duplicate<B>(response: &mut Response<B>) {
    response.extensions_mut().insert(Duplicate);
}

/// Counts a request under `outcome`, unless its response is a refusal or is marked as a duplicate.
pub(super) fn count<B>(scheme: &Profile, outcome: &'static str, response: Option<&Response<B>>) {
    let outcome = match response.map(Response::extensions) {
        Some(marks) if marks.get::<Duplicate>().is_some() => "duplicate",
        Some(marks) => marks
            .get()
            .map_or(outcome, |it: &Rejection| it.reason().as_str()),
        None => outcome,
    };
    metrics::counter!("tower_webhook_deliveries_total", "scheme" => scheme.id.clone(), "outcome" => outcome).increment(1);
}
