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
    sha1_alone(case)
        .or_else(|| other_scheme(case))
        .or_else(|| unsigned_by_github(case))
}

/// GitHub and Meta send this beside their SHA-256 signature. It is also Intercom's only one.
const SHA1_HEADER: &str = "x-hub-signature";
const SHA256_HEADER: &str = "x-hub-signature-256";

fn sha1_alone(case: &Case<'_>) -> Option<Finding> {
    let headers = &case.received.head.headers;
    let has_sha1 = headers.get(SHA1_HEADER)?.as_bytes().starts_with(b"sha1=");
    let needs_sha256 = matches!(case.endpoint.scheme.id(), "github" | "meta")
        || headers.contains_key("x-github-event");
    if !has_sha1 || !needs_sha256 || headers.contains_key(SHA256_HEADER) {
        return None;
    }
    let text = format!(
        "the request has only the old SHA-1 signature, in {SHA1_HEADER}, which is not accepted"
    );
    let fix = format!(
        "keep {SHA256_HEADER}, which the sender sends beside it; a proxy, a header allowlist or the copy dropped it"
    );
    let sha1 = case.endpoint.with_scheme(senders::intercom());
    Some(if case.is_signed_for(case.verifier_of(&sha1)) {
        Finding::undone(text, fix)
    } else {
        Finding::cause(text, fix)
    })
}

fn unsigned_by_github(case: &Case<'_>) -> Option<Finding> {
    let headers = &case.received.head.headers;
    let is_unsigned = !headers
        .keys()
        .any(|name| name.as_str().contains("signature"));
    (is_unsigned && headers.contains_key("x-github-event")).then(|| {
        Finding::cause(
            "the request has GitHub's headers, but no signature",
            "set a secret in the webhook's settings, since GitHub signs nothing without one",
        )
    })
}

fn other_scheme(case: &Case<'_>) -> Option<Finding> {
    let (endpoint, received) = (case.endpoint, case.received);
    let (ours, prefix) = (endpoint.scheme.summary(), endpoint.signature_prefix());
    let headers = &received.head.headers;
    // A scheme that signs in the body has no header to be missing.
    let has_ours = ours.signature_header.is_none() || has_signature(headers, &ours, &prefix);
    let mut others = presets_with_a_signature(headers);
    others.retain(|other| {
        let theirs = other.summary();
        theirs.signature_prefix != prefix || signature_headers(&theirs) != signature_headers(&ours)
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
        // GitHub's SHA-1 header is also Intercom's, and a weaker scheme must never be the advice.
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
        let cause =
            "the headers belong to another sender, under whose scheme the signature matches";
        return Some(Finding::cause(cause, try_schemes(&others[index..=index])));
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
    let mut others = presets_with_a_signature(headers);
    others.retain(|other| is_distinctive(&other.summary(), &ours));
    if headers.contains_key(SHA256_HEADER) {
        others.retain(|other| other.id() != "intercom");
    }
    (!others.is_empty())
        .then(|| Finding::cause("the headers belong to another sender", try_schemes(&others)))
}

/// Whether the header of `theirs` is evidence of that sender. Anyone may add `Authorization`, and
/// in our own header only another label counts.
fn is_distinctive(theirs: &Summary, ours: &Summary) -> bool {
    theirs.signature_header.as_ref().is_some_and(|name| {
        let is_ours = signature_headers(ours).contains(name);
        name != AUTHORIZATION && !(is_ours && theirs.signature_prefix.is_empty())
    })
}

fn try_schemes(schemes: &[Scheme]) -> String {
    let flags: Vec<_> = schemes
        .iter()
        .map(|scheme| format!("`--scheme {}`", scheme.id()))
        .collect();
    format!("try {}", flags.join(" or "))
}

/// Of the Standard Webhooks presets, only the first for each kind of key.
fn presets_with_a_signature(headers: &HeaderMap) -> Vec<Scheme> {
    let mut standard_labels = HashSet::new();
    let is_present = |scheme: &Scheme| {
        let summary = scheme.summary();
        has_signature(headers, &summary, &summary.signature_prefix)
            && (!is_standard_webhooks(&summary) || standard_labels.insert(summary.signature_prefix))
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
