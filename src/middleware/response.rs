//! The layer's own answers, in the protocol that the request spoke.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

/// Several senders retry a 503 only if it names a wait of under a minute.
const RETRY_AFTER_SECONDS: HeaderValue = HeaderValue::from_static("5");

/// Refuses the request that had `headers`. The body is exactly the reason, because senders show it
/// in their delivery logs.
pub(crate) fn refusal(
    headers: &HeaderMap,
    status: StatusCode,
    reason: &'static str,
) -> Response<Bytes> {
    if let Some(content_type) = grpc_content_type(headers) {
        return grpc_refusal(content_type, status, reason);
    }
    let mut response = crate::scheme::hooks::plain_text(reason);
    *response.status_mut() = status;
    ask_for_retry(response)
}

pub(super) fn ask_for_retry(mut response: Response<Bytes>) -> Response<Bytes> {
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response
            .headers_mut()
            .entry(header::RETRY_AFTER)
            .or_insert(RETRY_AFTER_SECONDS);
    }
    response
}

/// The content type to answer with, if the request is gRPC.
pub(crate) fn grpc_content_type(headers: &HeaderMap) -> Option<&'static str> {
    let sent = headers.get(header::CONTENT_TYPE)?.as_bytes();
    [
        "application/grpc-web-text",
        "application/grpc-web",
        "application/grpc",
    ]
    .into_iter()
    .find(|known| {
        sent.get(..known.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(known.as_bytes()))
    })
}

/// A gRPC client would read an HTTP error's text as a broken message, so the status goes in headers.
fn grpc_refusal(
    content_type: &'static str,
    status: StatusCode,
    reason: &'static str,
) -> Response<Bytes> {
    const DEADLINE_EXCEEDED: &str = "4";
    const RESOURCE_EXHAUSTED: &str = "8";
    const UNAVAILABLE: &str = "14";
    const UNAUTHENTICATED: &str = "16";
    let code = match status {
        StatusCode::REQUEST_TIMEOUT => DEADLINE_EXCEEDED,
        StatusCode::PAYLOAD_TOO_LARGE => RESOURCE_EXHAUSTED,
        _ if status.is_server_error() => UNAVAILABLE,
        _ => UNAUTHENTICATED,
    };
    let mut response = Response::new(Bytes::new());
    for (name, value) in [
        ("content-type", content_type),
        ("grpc-status", code),
        ("grpc-message", reason),
    ] {
        response.headers_mut().insert(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
    }
    response
}
