//! Finds out why a delivery was refused. Common causes are undone in turn until the signature
//! matches. Failing that, a cause is named only if the input shows it.
//!
//! A diagnosis starts from a rejection and returns only text, so it cannot make a delivery pass.

mod address;
mod body;
mod case;
mod evidence;
mod finding;
mod headers;
mod key;
mod secret_text;
mod shape;
mod time;
mod unknown;

use tower_webhook::{Reason, Rejection};

use crate::{endpoint::Endpoint, received::Received};
use case::Case;
pub(crate) use finding::{Finding, Kind};

pub(crate) fn diagnose(
    endpoint: &Endpoint,
    received: &Received,
    rejection: &Rejection,
) -> Vec<Finding> {
    let case = Case::new(endpoint, received);
    if rejection.reason() == Reason::InvalidHandshake {
        return Vec::from_iter(evidence::no_verify_token(&case));
    }
    if let Some(handshake) = evidence::handshake(&case) {
        return vec![handshake];
    }
    match rejection.reason() {
        Reason::MissingHeaders => pitfalls_or(&case, headers::diagnose),
        Reason::NoMatchingSignature if rejection.is_bare_mismatch() => mismatch(&case),
        // The rejection already names something other than the key, so look only for its cause.
        Reason::NoMatchingSignature => {
            search(&case).unwrap_or_else(|| pitfalls_or(&case, evidence::in_signed_body))
        }
        Reason::InvalidBody if !case.is_signed_for(case.verifier_of(endpoint)) => {
            let shown = |case: &Case<'_>| {
                evidence::in_body(case).or_else(|| headers::of_another_sender(case))
            };
            search(&case).unwrap_or_else(|| pitfalls_or(&case, shown))
        }
        // The time is checked first, so it can hide a second cause.
        Reason::TimestampTooOld | Reason::TimestampTooNew => {
            let matches = case.is_signed_for(case.verifier_of(endpoint));
            let time = time::diagnose(&endpoint.scheme.summary(), received.now, rejection, matches);
            let others = if matches { Vec::new() } else { mismatch(&case) };
            time.into_iter().chain(others).collect()
        }
        _ => case.pitfalls(&endpoint.scheme),
    }
}

/// For a secret that the scheme cannot parse: looks for the right secret inside its text.
pub(crate) fn diagnose_secret_text(endpoint: &Endpoint, received: &Received) -> Option<Finding> {
    secret_text::diagnose(&Case::new(endpoint, received))
}

/// For a secret that the scheme cannot parse: tries it under other schemes and encodings.
pub(crate) fn diagnose_scheme(endpoint: &Endpoint, received: &Received) -> Option<Finding> {
    let case = Case::new(endpoint, received);
    headers::diagnose(&case).or_else(|| key::diagnose(&case))
}

fn mismatch(case: &Case<'_>) -> Vec<Finding> {
    let last_resort =
        |case: &Case<'_>| evidence::diagnose(case).or_else(|| Some(unknown::describe(case)));
    search(case).unwrap_or_else(|| pitfalls_or(case, last_resort))
}

/// A pitfall comes first, since it can explain what is malformed, such as a probe's signature.
fn pitfalls_or(case: &Case<'_>, diagnose: fn(&Case<'_>) -> Option<Finding>) -> Vec<Finding> {
    match case.pitfalls(&case.endpoint.scheme) {
        none if none.is_empty() => Vec::from_iter(diagnose(case)),
        fitting => fitting,
    }
}

/// Cheap and single causes come first, since a large body leaves no time to try them all.
fn search(case: &Case<'_>) -> Option<Vec<Finding>> {
    let first_of = |diagnoses: &[fn(&Case<'_>) -> Option<Finding>]| {
        let finding = diagnoses.iter().find_map(|diagnose| diagnose(case));
        finding.map(|finding| vec![finding])
    };
    let mut body = body::Search::new(case);
    let matched = first_of(&[
        headers::diagnose,
        secret_text::diagnose_briefly,
        key::diagnose,
    ])
    .or_else(|| body.next_round())
    .or_else(|| {
        first_of(&[
            body::undeclared_form,
            address::diagnose,
            secret_text::diagnose,
        ])
    })
    .or_else(|| body.remaining_rounds())?;
    // The export is where the change came from.
    let is_changed = matched.iter().any(|finding| finding.kind == Kind::Undone);
    let export = evidence::parsed_export(case).filter(|_| is_changed);
    Some(export.into_iter().chain(matched).collect())
}
