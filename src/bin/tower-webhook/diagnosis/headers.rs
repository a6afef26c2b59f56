//! Signature headers that are another sender's, or for another kind of key.

use std::collections::HashSet;

use http::{HeaderMap, HeaderName};
use tower_webhook::{
    scheme::{Scheme, Summary},
    senders,
};

use super::finding::Finding;
use crate::{
    endpoint::{Endpoint, V1A, V2A, is_standard_webhooks},
    received::Received,
};

pub(super) fn diagnose(endpoint: &Endpoint, received: &Received) -> Option<Finding> {
    let (ours, prefix) = (endpoint.scheme.summary(), endpoint.signature_prefix());
    let headers = &received.head.headers;
    let has_ours = has_signature(headers, &ours, &prefix);
    let mut others = presets_with_a_signature(headers);
    others.retain(|other| {
        let theirs = other.summary();
        theirs.signature_prefix != prefix || signature_headers(&theirs) != signature_headers(&ours)
    });

    let matching = others.iter().position(|other| {
        received.is_signed_for(
            endpoint
                .with_scheme(other.clone())
                .verifier(received.url.as_ref()),
        )
    });
    if let Some(index) = matching {
        // GitHub's SHA-1 header is also Intercom's, and is no way out.
        if has_ours && !is_standard_webhooks(&ours) {
            let cause = format!(
                "another signature in the request matches, so only {} is damaged",
                ours.signature_header?
            );
            return Some(Finding::new(cause, "copy that header's whole value again"));
        }
        let cause =
            "the headers belong to another sender, under whose scheme the signature matches";
        return Some(Finding::new(cause, try_schemes(&others[index..=index])));
    }
    // Some senders add another's headers to their own, so beside ours they prove nothing.
    if has_ours {
        return None;
    }
    let Some(other) = others.first().map(Scheme::summary) else {
        return has_signature(headers, &ours, "").then(|| {
            Finding::new(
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
        return Some(Finding::new(
            cause,
            format!("{fix}, under `--scheme standard`"),
        ));
    }
    Some(Finding::new(
        "the headers belong to another sender",
        try_schemes(&others),
    ))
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
    let names = signature_headers(summary);
    let mut values = names.iter().flat_map(|name| headers.get_all(name));
    values.any(|value| {
        !value.is_empty() && String::from_utf8_lossy(value.as_bytes()).contains(prefix)
    })
}

/// Every Standard Webhooks preset reads both namings.
pub(super) fn signature_headers(summary: &Summary) -> Vec<HeaderName> {
    if is_standard_webhooks(summary) {
        [Scheme::standard(), senders::svix()]
            .map(|scheme| scheme.summary().signature_header)
            .into_iter()
            .flatten()
            .collect()
    } else {
        summary.signature_header.iter().cloned().collect()
    }
}
