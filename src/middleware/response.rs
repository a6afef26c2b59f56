//! Builds the HTTP or gRPC response to a refused request, for the layer, dedupe and the inbox.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version, header,
    request::Parts,
};

use crate::signature::{Rejection, handshake::plain_text, profile::Profile};

const GRPC: &str = "application/grpc";
pub(crate) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// Whether a request is plain HTTP, gRPC or gRPC-Web, which decides the form of a rejection.
#[derive(Clone, Copy)]
pub(crate) struct Protocol {
    /// The request's gRPC content type, if it has one.
    pub(crate) grpc: Option<&'static str>,
    /// Whether it is a real gRPC call, which is refused with HTTP 200. The content type is not
    /// enough, since any other client would take the 200 for success.
    is_grpc_call: bool,
}

impl Protocol {
    pub(crate) fn of(request: &Parts) -> Self {
        let grpc = grpc_content_type(&request.headers);
        let is_grpc_call = grpc == Some(GRPC)
            && request.version >= Version::HTTP_2
            && request.method == Method::POST
            && request
                .headers
                .get(header::TE)
                .is_some_and(|te| te == "trailers");
        Self { grpc, is_grpc_call }
    }
}

/// The body is exactly the reason, because senders show it in their delivery logs.
#[cold]
pub(crate) fn rejection_response(
    protocol: Protocol,
    scheme: Option<&Profile>,
    rejection: Rejection,
) -> Response<Bytes> {
    let (status, reason) = (rejection.status(), rejection.reason().as_str());
    let is_empty = protocol.is_grpc_call || scheme.is_some_and(|it| it.omits_reason);
    let mut response = plain_text(if is_empty { "" } else { reason });
    match protocol.is_grpc_call {
        // Go's client reads a gRPC status only from a 200.
        true => drop(
            response
                .headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC)),
        ),
        false => *response.status_mut() = status,
    }
    // gRPC-Web's clients read these beside the real status.
    if protocol.grpc.is_some() {
        let headers = response.headers_mut();
        headers.insert(GRPC_STATUS, grpc_status(status).into());
        headers.insert(GRPC_MESSAGE, HeaderValue::from_static(reason));
    }
    response.extensions_mut().insert(rejection);
    with_retry_after(response, scheme)
}

pub(super) fn with_retry_after(
    mut response: Response<Bytes>,
    scheme: Option<&Profile>,
) -> Response<Bytes> {
    if response.status() == StatusCode::SERVICE_UNAVAILABLE
        && let Some(wait) = scheme.and_then(|it| it.retry_after)
    {
        let retry_after = response.headers_mut().entry(header::RETRY_AFTER);
        retry_after.or_insert(wait.as_secs().into());
    }
    response
}

/// Returns the gRPC or gRPC-Web content type in `headers`, without its suffix and parameters.
pub(crate) fn grpc_content_type(headers: &HeaderMap) -> Option<&'static str> {
    let sent = headers.get(header::CONTENT_TYPE)?.as_bytes();
    let media_type = sent.split(|byte| b"+;".contains(byte)).next()?.trim_ascii();
    [GRPC, "application/grpc-web", "application/grpc-web-text"]
        .into_iter()
        .find(|known| media_type.eq_ignore_ascii_case(known.as_bytes()))
}

fn grpc_status(status: StatusCode) -> u16 {
    const DEADLINE_EXCEEDED: u16 = 4;
    const RESOURCE_EXHAUSTED: u16 = 8;
    const UNAVAILABLE: u16 = 14;
    const UNAUTHENTICATED: u16 = 16;
    match status {
        StatusCode::REQUEST_TIMEOUT => DEADLINE_EXCEEDED,
        StatusCode::PAYLOAD_TOO_LARGE => RESOURCE_EXHAUSTED,
        _ if status.is_server_error() => UNAVAILABLE,
        _ => UNAUTHENTICATED,
    }
}
