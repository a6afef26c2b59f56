//! Diagnoses signatures that no key could match, because they have the wrong length or are too
//! many.

use tower_webhook::{
    limits::MAX_PUBLIC_KEY_CHECKS,
    scheme::{Algorithm, Encoding, SignatureForm},
};

use super::{case::Case, finding::Finding};
use crate::endpoint::signature_headers;

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    let (endpoint, received) = (case.endpoint, case.received);
    let (summary, label) = (endpoint.scheme.summary(), endpoint.signature_prefix());
    if summary.signature_form != SignatureForm::Plain {
        return None;
    }
    let mut lengths = Vec::new();
    for name in signature_headers(&summary) {
        for line in received.head.headers.get_all(name) {
            let line = String::from_utf8_lossy(line.as_bytes());
            let entries: Vec<_> = if label.is_empty() {
                vec![&*line]
            } else {
                line.split(&label).skip(1).collect()
            };
            lengths.extend(
                entries
                    .iter()
                    .map(|entry| entry.find([' ', ',', ';']).unwrap_or(entry.len())),
            );
        }
    }
    if endpoint.uses_key_pair() && lengths.len() > MAX_PUBLIC_KEY_CHECKS {
        return Some(Finding::cause(
            format!(
                "the header lists over {MAX_PUBLIC_KEY_CHECKS} signatures, so none was checked"
            ),
            "have the sender drop its old keys",
        ));
    }
    let bytes: usize = match summary.algorithm {
        Algorithm::EcdsaP256Sha256 => return None,
        // As long as the key, which has at least 2,048 bits.
        Algorithm::RsaSha256 => 256,
        _ if endpoint.uses_key_pair() => 64,
        Algorithm::HmacSha1 => 20,
        Algorithm::HmacSha512 => 64,
        _ => 32,
    };
    let (wanted, alphabet) = match summary.encoding {
        Encoding::Hex => (2 * bytes, "hex"),
        Encoding::Base64Url => ((4 * bytes).div_ceil(3), "URL-safe base64"),
        _ => (4 * bytes.div_ceil(3), "base64"),
    };
    let may_be_longer = summary.algorithm == Algorithm::RsaSha256;
    let fits = |&len: &usize| len == wanted || may_be_longer && len > wanted;
    let found = lengths.first().filter(|_| !lengths.iter().any(fits))?;
    let at_least = if may_be_longer { "at least " } else { "" };
    Some(Finding::cause(
        format!(
            "the signature has {found} characters, and this scheme's have {at_least}{wanted}, in {alphabet}"
        ),
        "copy it whole and without quotes, or have the sender encode it that way",
    ))
}
