//! Where presets keep their signature, id, time and account in the body, for those whose `Summary`
//! does not say.

use std::ops::Range;

use memchr::memmem;
use tower_webhook::scheme::{Scheme, SignatureForm, TimeFormat};

/// The text before the signature, in a body as the library's signer writes it.
const SIGNATURE_LABELS: [(&str, &str); 6] = [
    ("adyen", r#""hmacSignature":""#),
    ("app_store", r#""signedPayload":""#),
    ("braintree", "%7C"),
    ("mailgun", r#""signature":""#),
    ("microsoft_graph", r#""clientState":""#),
    ("sns", r#""Signature":""#),
];

/// Where the signature stands in a test delivery's body. Of a JWT, this is the last part.
pub(crate) fn signature_range(scheme: &Scheme, body: &[u8]) -> Option<Range<usize>> {
    let (_, label) = SIGNATURE_LABELS.iter().find(|(id, _)| *id == scheme.id())?;
    let start = memmem::rfind(body, label.as_bytes())? + label.len();
    let end = start + memchr::memchr2(b'"', b'&', &body[start..])?;
    Some(match scheme.summary().signature_form {
        SignatureForm::Jwt => start + memchr::memrchr(b'.', &body[start..end])? + 1..end,
        _ => start..end,
    })
}

pub(crate) fn id_path(scheme: &Scheme) -> Option<&'static str> {
    match scheme.id() {
        "app_store" => Some("notificationUUID"),
        "sns" => Some("MessageId"),
        _ => scheme.summary().id_in_body,
    }
}

pub(crate) fn time_path(scheme: &Scheme) -> Option<(&'static str, TimeFormat)> {
    let summary = scheme.summary();
    match scheme.id() {
        "app_store" => Some(("signedDate", TimeFormat::Milliseconds)),
        "sns" => Some(("Timestamp", TimeFormat::Rfc3339)),
        _ => summary.timestamp_in_body.zip(summary.timestamp_format),
    }
}

/// The field that must hold a setting's value, where the signer does not fill it in.
pub(crate) fn account_path(scheme: &Scheme, setting: &str) -> Option<&'static str> {
    match (scheme.id(), setting) {
        ("kick", "broadcaster_user_id") => Some("broadcaster.user_id"),
        ("wise", "subscription_id") => Some("subscription_id"),
        _ => None,
    }
}
