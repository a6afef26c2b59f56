//! Diagnoses a correct secret that the sender decoded differently, or did not decode.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use tower_webhook::{
    Key,
    scheme::{KeyFormat, Scheme},
    senders,
};
use zeroize::Zeroizing;

use super::{case::Case, finding::Finding};
use crate::endpoint::is_standard_webhooks;

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    let endpoint = case.endpoint;
    if endpoint.uses_key_pair() {
        return None;
    }
    let (url, secret) = (case.received.url.as_ref(), endpoint.secret.as_str());
    let signed_with_text =
        |text: &str| case.is_signed_for(endpoint.verifier_with(Key::raw(text), url));
    let summary = endpoint.scheme.summary();
    let is_decoded = summary.key_format != KeyFormat::Text;
    let unprefixed = secret.split_once("whsec_").map(|(_, rest)| rest);

    if is_decoded && signed_with_text(secret) {
        let matches =
            |it: &Scheme| case.is_signed_for(case.verifier_of(&endpoint.with_scheme(it.clone())));
        let other = senders::all()
            .filter(|it| is_standard_webhooks(&it.summary()))
            .find(matches);
        let or_try = other.map(|it| format!(", or try `--scheme {}`", it.id()));
        return Some(Finding::cause(
            "the sender used the secret as raw text, and this scheme decodes it",
            format!("have the sender decode it{}", or_try.unwrap_or_default()),
        ));
    }
    if ["\n", "\r\n"]
        .iter()
        .any(|end| signed_with_text(&[secret, end].concat()))
    {
        return Some(Finding::cause(
            "the sender's secret ends in a newline",
            "enter it at the sender again, without one",
        ));
    }
    if unprefixed.is_some_and(signed_with_text) {
        return Some(Finding::cause(
            "the sender used what follows `whsec_` in the secret as raw text",
            if is_decoded {
                "have the sender decode that part from base64"
            } else {
                "leave `whsec_` off the secret"
            },
        ));
    }
    let base64 = STANDARD_PAD_INDIFFERENT.decode(unprefixed.unwrap_or(secret));
    let (_, encoding) = [
        (base64.ok(), "base64"),
        (const_hex::decode(secret).ok(), "hex"),
    ]
    .into_iter()
    .filter_map(|(bytes, encoding)| Some((Key::raw(Zeroizing::new(bytes?)), encoding)))
    .find(|(key, _)| case.is_signed_for(endpoint.verifier_with(key.clone(), url)))?;
    let ours = if is_decoded {
        "reads it another way"
    } else {
        "uses it as raw text"
    };
    Some(Finding::cause(
        format!("the sender decoded the secret from {encoding}, and this scheme {ours}"),
        format!(
            "have the sender read the secret as {} does",
            endpoint.scheme.id()
        ),
    ))
}
