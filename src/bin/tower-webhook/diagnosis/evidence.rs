//! Diagnoses causes that are visible in the input itself, for when no candidate matched the
//! signature.

use futures_util::FutureExt;
use http::Method;
use serde::de::IgnoredAny;
use tower_webhook::{Reason, Rejection, limits::MAX_HANDSHAKE_LEN};

use super::{body, case::Case, finding::Finding, shape};
use crate::{
    capture::BodyLoss,
    endpoint::{self, VERIFY_TOKEN_SETTING, VERIFY_TOKEN_VARIABLE},
    payload,
};

const CAPTURE_AGAIN: &str = "capture the one request whole; `listen --save` does";

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    [
        shape::diagnose,
        in_signed_body,
        damaged_secret,
        parsed_export_without_a_match,
        rebuilt_query,
        other_token,
    ]
    .iter()
    .find_map(|diagnose| diagnose(case))
}

/// What is wrong with a body explains a mismatch only if its bytes are signed.
pub(super) fn in_signed_body(case: &Case<'_>) -> Option<Finding> {
    case.endpoint.signs_body_bytes().then(|| in_body(case))?
}

pub(super) fn in_body(case: &Case<'_>) -> Option<Finding> {
    [
        missing_body,
        printed_object,
        body::unreadable_compression,
        misframed_body,
        malformed_json,
    ]
    .iter()
    .find_map(|diagnose| diagnose(case))
}

/// An unsigned handshake fails verification, and the layer answers it all the same.
pub(super) fn handshake(case: &Case<'_>) -> Option<Finding> {
    let name = case.endpoint.scheme.summary().handshake;
    let name = name.filter(|_| case.received.body.len() <= MAX_HANDSHAKE_LEN)?;
    let verifier = case.verifier_of(case.endpoint).ok()?;
    // A handshake is small, so the layer has nothing to wait for.
    let response = case.received.respond(verifier).now_or_never()?;
    let reason = response.extensions().get().map(Rejection::reason);
    matches!(reason, None | Some(Reason::InvalidHandshake)).then(|| {
        Finding::cause(
            format!("this is no delivery, but the sender's handshake ({name})"),
            "let the layer or `listen` answer it, and verify a delivery instead",
        )
    })
}

/// A token is compared as it is, so nothing else can be at fault.
fn other_token(case: &Case<'_>) -> Option<Finding> {
    case.endpoint.sends_the_secret().then(|| {
        Finding::cause(
            "the request carries a token that is not this secret",
            "compare the secret with the whole value that was entered at the sender; a log or an export may also have masked the token",
        )
    })
}

pub(super) fn parsed_export(case: &Case<'_>) -> Option<Finding> {
    let is_parsed = matches!(case.received.body_loss, Some(BodyLoss::Parsed));
    (is_parsed && case.endpoint.signs_body_bytes()).then(|| {
        Finding::cause(
            "this export keeps only the parsed body, so the signed bytes are gone",
            body::KEEP_THE_BYTES,
        )
    })
}

fn parsed_export_without_a_match(case: &Case<'_>) -> Option<Finding> {
    let mut finding = parsed_export(case)?;
    finding.text += ", and it cannot show whether the key is right";
    Some(finding)
}

pub(super) fn no_verify_token(case: &Case<'_>) -> Option<Finding> {
    let settings = case.endpoint.scheme.summary().settings;
    let takes_one = settings
        .iter()
        .any(|setting| setting.name == VERIFY_TOKEN_SETTING);
    (takes_one && endpoint::verify_token().is_none()).then(|| {
        Finding::cause(
            "the handshake needs the verify token that you entered at the sender",
            format!("set {VERIFY_TOKEN_VARIABLE}"),
        )
    })
}

fn missing_body(case: &Case<'_>) -> Option<Finding> {
    let received = case.received;
    let is_declared_empty = received
        .head
        .headers
        .get("content-length")
        .is_some_and(|len| len == "0");
    let text = match received.body_loss {
        _ if !received.body.is_empty() || is_declared_empty => return None,
        Some(BodyLoss::InAnotherFile) => {
            "the body is missing: the capture only names its file, or shows it inexactly"
        }
        None if received.head.method != Method::POST => return None,
        _ => "the body is missing: the capture has headers, but no body",
    };
    Some(Finding::cause(
        text,
        "give it with --body; if the request arrived like this, something read the body before the check",
    ))
}

fn printed_object(case: &Case<'_>) -> Option<Finding> {
    let body = case.received.body.trim_ascii();
    let text = match body {
        _ if body.starts_with(b"[object Object]") => {
            "the body is `[object Object]`, which is how JavaScript prints a parsed object"
        }
        b"undefined" => "the body is `undefined`, so the code that saved it had no raw body",
        [b'{', b'\'', ..] => "the body is a parsed object as Python prints it, not JSON",
        _ => return None,
    };
    Some(Finding::cause(text, body::KEEP_THE_BYTES))
}

fn misframed_body(case: &Case<'_>) -> Option<Finding> {
    matches!(case.received.body_loss, Some(BodyLoss::Misframed(_))).then(|| {
        Finding::cause(
            "the body is not as long as the head says, so it was cut off or edited",
            CAPTURE_AGAIN,
        )
    })
}

fn malformed_json(case: &Case<'_>) -> Option<Finding> {
    let body = &case.received.body;
    if !payload::is_declared_json(&case.received.head.headers) || !payload::is_json(body) {
        return None;
    }
    // Some senders put one JSON value on each line.
    let mut values = serde_json::Deserializer::from_slice(body).into_iter::<IgnoredAny>();
    let error = values.find_map(Result::err)?;
    let (line, column) = (error.line(), error.column());
    Some(Finding::cause(
        format!("the body's JSON is cut off or malformed at line {line}, column {column}"),
        CAPTURE_AGAIN,
    ))
}

fn damaged_secret(case: &Case<'_>) -> Option<Finding> {
    let damage = case.endpoint.secret_problem()?;
    Some(Finding::cause(damage.problem, damage.fix))
}

fn rebuilt_query(case: &Case<'_>) -> Option<Finding> {
    (case.received.is_query_rebuilt && case.endpoint.scheme.summary().signs_url).then(|| {
        Finding::cause(
            "this export keeps only the query's parsed fields, so the signed URL is gone",
            "give --url with the query exactly as the sender wrote it",
        )
    })
}
