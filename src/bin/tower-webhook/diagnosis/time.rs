//! Diagnoses a timestamp in the wrong unit, or outside the tolerance.

use std::time::{SystemTime, UNIX_EPOCH};

use tower_webhook::{
    Reason, Rejection,
    scheme::{SignatureForm, Summary, TimeFormat},
};

use super::finding::Finding;

/// As seconds this is the year 5138 and as milliseconds 1973, so real times in the two units lie
/// on either side of it.
const UNIT_BOUNDARY: u128 = 100_000_000_000;

pub(super) fn diagnose(
    summary: &Summary,
    now: SystemTime,
    rejection: &Rejection,
    signature_matches: bool,
) -> Option<Finding> {
    let (now, skew) = (now.duration_since(UNIX_EPOCH).ok()?, rejection.skew()?);
    let is_old = rejection.reason() == Reason::TimestampTooOld;
    let signed = if is_old {
        now.saturating_sub(skew)
    } else {
        now.saturating_add(skew)
    };
    let wrong_unit = |found: &str, wanted: &str| {
        Finding::cause(
            format!("the timestamp is in {found}, and this scheme takes {wanted}"),
            format!("have the sender write and sign Unix {wanted}"),
        )
    };
    let (seconds, at) = (skew.as_secs(), signed.as_secs());
    Some(match summary.timestamp_format {
        Some(TimeFormat::Seconds) if u128::from(at) > 1000 * UNIT_BOUNDARY => {
            wrong_unit("microseconds or less", "seconds")
        }
        Some(TimeFormat::Seconds) if u128::from(at) > UNIT_BOUNDARY => {
            wrong_unit("milliseconds", "seconds")
        }
        Some(TimeFormat::Milliseconds) if signed.as_millis() < UNIT_BOUNDARY => {
            wrong_unit("seconds", "milliseconds")
        }
        _ if !signature_matches => return None,
        _ if is_old => Finding::cause(
            match summary.signature_form {
                // The skew may count from when the token expired.
                SignatureForm::Jwt => {
                    format!("the signature is right, but at least {seconds} seconds old")
                }
                _ => format!("the signature is right, but {seconds} seconds old"),
            },
            format!(
                "for a capture, use `verify --at {at}`; for a live delivery, check both clocks and any queue between them"
            ),
        ),
        _ => Finding::cause(
            format!("the signature is right, but {seconds} seconds in the future"),
            format!("check both clocks; `verify --at {at}` uses the sender's"),
        ),
    })
}
