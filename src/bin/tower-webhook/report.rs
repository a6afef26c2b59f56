//! Formats the result of verifying a delivery, for `verify` and `listen`.

use tower_webhook::{Reason, Rejection, Verified, scheme::Coverage};

use crate::{
    diagnosis::{Finding, Kind, diagnose, diagnose_scheme, diagnose_secret_text},
    endpoint::Endpoint,
    outcome::Error,
    received::Received,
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
    let summary = endpoint.scheme.summary();
    let limit = match verified.coverage() {
        Coverage::Body => None,
        Coverage::Fields => {
            Some("only some fields are signed, not the whole body; trust no others")
        }
        Coverage::Checksum => {
            Some("only a checksum of the body is signed, and another body can be made to fit it")
        }
        _ => Some("this proves only the caller; the body is not signed, and may have been changed"),
    };
    lines.extend(limit.map(|limit| format!("  note: {limit}")));
    if let Some(account) = summary.settings.first()
        && summary.algorithm.uses_public_key()
        && endpoint.settings.is_empty()
    {
        lines.push(format!(
            "  note: all of the sender's customers share this key, and no account was checked; give --setting {}",
            account.name
        ));
    }
    let cap = summary.max_body_size;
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
    let findings = diagnose(endpoint, received, rejection);
    let mut lines = vec![format!("refused: {rejection}")];
    lines.extend(findings.iter().map(|finding| match finding.kind {
        Kind::Cause | Kind::Undone => format!("  cause: {}", finding.text),
        Kind::Likely => format!("  likely cause: {}", finding.text),
        Kind::Unknown => format!("  no cause found: {}", finding.text),
    }));
    for finding in &findings {
        let fix = format!("  fix: {}", finding.fix);
        if !lines.contains(&fix) {
            lines.push(fix);
        }
    }
    if rejection.reason() == Reason::WrongAccount && !endpoint.settings.is_empty() {
        lines.push(
            "  fix: check each --setting; if they are right, the delivery is not for this endpoint"
                .to_owned(),
        );
    }
    if findings.iter().any(|finding| finding.kind == Kind::Undone) {
        lines
            .push("  note: apart from that, the signature matches, so the key is right".to_owned());
    }
    lines
}

/// Adds what the delivery shows to `error`, which says why the scheme cannot read the key.
pub(crate) fn unusable_key(endpoint: &Endpoint, received: &Received, error: Error) -> Error {
    if let Some(Finding { text, fix, .. }) = diagnose_secret_text(endpoint, received) {
        return Error::new(format!("{text}: {fix}"));
    }
    match (error, diagnose_scheme(endpoint, received)) {
        (Error::Message(message), Some(Finding { text, fix, .. })) => {
            Error::new(format!("{message}; {text}: {fix}"))
        }
        (error, _) => error,
    }
}
