//! Grades a receiver's response to each of `check`'s deliveries.

use http::StatusCode;
use tower_webhook::scheme::Scheme;

use super::probe::Probe;
use crate::client::Response;

/// Enough of a response for its reason, and little enough for one line.
const MAX_QUOTED_CHARS: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grade {
    Ok,
    Failed,
    /// Neither accepted nor properly refused. It counts as wrong.
    Unclear,
    Skipped,
}

pub(super) struct Judgement {
    pub(super) grade: Grade,
    pub(super) remark: String,
}

impl Grade {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "FAILED",
            Self::Unclear => "UNCLEAR",
            Self::Skipped => "skipped",
        }
    }
}

pub(super) fn judge(
    probe: Probe,
    response: &Result<Response, String>,
    scheme: &Scheme,
) -> Judgement {
    let (grade, remark) = match response {
        Ok(response) if probe.is_good() => judge_good(probe, response),
        Ok(Response { status, .. })
            if status.is_server_error()
                && probe.is_unsigned()
                && scheme.summary().retries_unsigned =>
        {
            (
                Grade::Ok,
                format!("refused with {status}, which has the sender try again"),
            )
        }
        Ok(response) => judge_bad(response.status, scheme),
        Err(why) if probe.is_good() => (Grade::Failed, format!("no response: {why}")),
        Err(why) => (
            Grade::Unclear,
            format!("no response, which is no proper rejection: {why}"),
        ),
    };
    Judgement { grade, remark }
}

fn judge_good(probe: Probe, response: &Response) -> (Grade, String) {
    let status = response.status;
    if status.is_success() {
        return (Grade::Ok, format!("accepted with {status}"));
    }
    let text: String = String::from_utf8_lossy(&response.body)
        .trim()
        .chars()
        .take(MAX_QUOTED_CHARS)
        .collect();
    let hint = match probe {
        Probe::GoodAgain => {
            "; does it verify re-serialised JSON? If not, the rejections above may be for duplicates or a rate limit"
        }
        _ => "",
    };
    (
        Grade::Failed,
        format!("not accepted: {status} {text:?}{hint}"),
    )
}

fn judge_bad(status: StatusCode, scheme: &Scheme) -> (Grade, String) {
    let hint = match status.as_u16() {
        200..300 => return (Grade::Failed, format!("accepted with {status}")),
        300..400 => "it is a redirect",
        404 | 405 | 410 => {
            "it says that there is no such endpoint, and some senders then disable it"
        }
        409 => "it says that the delivery is a duplicate",
        408 | 429 => "it asks the sender to try again",
        400..500 => {
            return (
                Grade::Ok,
                format!("refused with {status}{}", status_note(status, scheme)),
            );
        }
        _ => "the receiver may have crashed, and senders retry",
    };
    (
        Grade::Unclear,
        format!("{status} is no proper rejection: {hint}"),
    )
}

/// A preset departs from 400 only where its sender demands another status.
fn status_note(status: StatusCode, scheme: &Scheme) -> String {
    match scheme.summary().refusal_status {
        wanted if wanted == status || wanted == StatusCode::BAD_REQUEST => String::new(),
        wanted => format!(", though {} asks for {wanted}", scheme.id()),
    }
}
