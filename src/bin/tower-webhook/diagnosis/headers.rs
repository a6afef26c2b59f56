//! Diagnoses signature headers that are another sender's, or for another kind of key.

use std::collections::HashSet;

use http::{HeaderMap, header::AUTHORIZATION};
use tower_webhook::{
    scheme::{Coverage, Scheme, SignatureForm, Summary},
    senders,
};

use super::{case::Case, finding::Finding};
use crate::endpoint::{V1A, V2A, is_standard_webhooks, signature_headers};

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    let (endpoint, received) = (case.endpoint, case.received);
    let (ours, prefix) = (endpoint.scheme.summary(), endpoint.signature_prefix());
    let headers = &received.head.headers;
    // A scheme that signs in the body has no header to be missing.
    let has_ours = ours.signature_header.is_none() || has_signature(headers, &ours, &prefix);
    let mut others = presets_with_a_signature(case);
    others.retain(|other| {
        let theirs = other.summary();
        let place = |it: &Summary| (signature_headers(it), it.signature_field);
        theirs.signature_prefix != prefix || place(&theirs) != place(&ours)
    });

    let is_beside_ours = |other: &Summary| {
        ours.signature_header.is_some()
            && has_ours
            && other.signature_header != ours.signature_header
    };
    // A good token beside our signature says nothing of the body.
    others.retain(|other| {
        let theirs = other.summary();
        theirs.coverage == Coverage::Body || !is_beside_ours(&theirs)
    });

    let matching = others.iter().position(|other| {
        case.is_signed_for(case.verifier_of(&endpoint.with_scheme(other.clone())))
    });
    if let Some(index) = matching {
        // A sender may add an older signature, and a weaker scheme must never be the advice.
        if is_beside_ours(&others[index].summary()) && !is_standard_webhooks(&ours) {
            let cause = format!(
                "another signature in the request matches, so only {} is damaged",
                ours.signature_header?
            );
            return Some(Finding::cause(
                cause,
                "copy that header's whole value again",
            ));
        }
        let cause = "the request is another sender's, under whose scheme the signature matches";
        return advise(case, cause, &others[index..=index]);
    }
    // Some senders add another's headers to their own, so beside ours they prove nothing.
    if has_ours {
        return None;
    }
    others.retain(|other| is_distinctive(&other.summary(), &ours));
    let Some(other) = others.first().map(Scheme::summary) else {
        return has_signature(headers, &ours, "").then(|| {
            Finding::cause(
                format!("no signature in the header starts with `{prefix}`"),
                "copy the header's whole value, or have the sender write that label",
            )
        });
    };
    if is_standard_webhooks(&ours) && is_standard_webhooks(&other) {
        let (label, fix) = match other.signature_prefix.as_str() {
            V2A => ("v2a", "use the whpk_ public key, with --endpoint-id"),
            V1A => ("v1a", "use the whpk_ public key, without --endpoint-id"),
            _ => ("v1", "use the whsec_ secret, without --endpoint-id"),
        };
        let cause = format!("the signature is {label}, which takes another kind of key");
        return Some(Finding::cause(
            cause,
            format!("{fix}, under `--scheme standard`"),
        ));
    }
    of_another_sender(case)
}

/// For a request without this scheme's signature.
pub(super) fn of_another_sender(case: &Case<'_>) -> Option<Finding> {
    let (ours, headers) = (case.endpoint.scheme.summary(), &case.received.head.headers);
    if has_signature(headers, &ours, &case.endpoint.signature_prefix()) {
        return None;
    }
    let mut others = presets_with_a_signature(case);
    others.retain(|other| is_distinctive(&other.summary(), &ours));
    advise(case, "the headers belong to another sender", &others)
}

/// Whether the header of `theirs` is evidence of that sender. Anyone may add `Authorization`, and
/// in our own header only another label counts.
fn is_distinctive(theirs: &Summary, ours: &Summary) -> bool {
    theirs.signature_header.as_ref().is_some_and(|name| {
        let is_ours = signature_headers(ours).contains(name);
        name != AUTHORIZATION && !(is_ours && theirs.signature_prefix.is_empty())
    })
}

/// Recommends `schemes`, except one whose own pitfall the request fits.
fn advise(case: &Case<'_>, cause: &str, schemes: &[Scheme]) -> Option<Finding> {
    let fitting = schemes.iter().filter(|it| case.pitfalls(it).is_empty());
    let flags: Vec<_> = fitting
        .map(|it| format!("`--scheme {}`", it.id()))
        .collect();
    match flags.is_empty() {
        true => case.pitfalls(schemes.first()?).pop(),
        false => Some(Finding::cause(cause, format!("try {}", flags.join(" or ")))),
    }
}

/// Of the Standard Webhooks presets, only the first for each kind of key.
fn presets_with_a_signature(case: &Case<'_>) -> Vec<Scheme> {
    let mut standard_labels = HashSet::new();
    let is_present = |scheme: &Scheme| {
        let summary = scheme.summary();
        if let Some(field) = summary.signature_field {
            return memchr::memmem::find(&case.received.body, field.as_bytes()).is_some();
        }
        has_signature(
            &case.received.head.headers,
            &summary,
            &summary.signature_prefix,
        ) && (!is_standard_webhooks(&summary) || standard_labels.insert(summary.signature_prefix))
    };
    senders::all().filter(is_present).collect()
}

fn has_signature(headers: &HeaderMap, summary: &Summary, prefix: &str) -> bool {
    // `Bearer` and `Basic` may be in any case, and are no part of a signature.
    let prefix = if summary.signature_form == SignatureForm::Plain {
        prefix
    } else {
        ""
    };
    let names = signature_headers(summary);
    let mut values = names.iter().flat_map(|name| headers.get_all(name));
    values.any(|value| {
        !value.is_empty() && String::from_utf8_lossy(value.as_bytes()).contains(prefix)
    })
}
