//! The responses that dedupe and the inbox build themselves: acknowledgements and refusals, in HTTP
//! or gRPC to match the request.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header, request::Parts};
use http_body::{Body, Frame};

use super::{AnswerBody, StoreError, throttle};
use crate::{
    Reason, Rejection, Verified,
    middleware::{
        metrics::mark_duplicate,
        response::{GRPC_STATUS, Protocol, refusal, refuse},
    },
};

/// A unary call must get one message, and an empty one is valid as any protobuf type.
const EMPTY_GRPC_MESSAGE: &[u8] = &[0; 5];
const GRPC_WEB_OK_TRAILERS: &[u8] = b"\x80\0\0\0\x0fgrpc-status:0\r\n";

/// What is needed to respond to a request after the request itself has been consumed.
pub(crate) struct Responder {
    protocol: Protocol,
    verified: Option<Verified>,
}

/// Logs a store's error, and returns a 503 that does not reveal it to the sender.
pub(crate) fn store_unavailable(error: StoreError) -> Rejection {
    error.log("record a delivery");
    Rejection::new(
        Reason::StoreUnavailable,
        "the store could not record the delivery",
    )
}

impl Responder {
    pub(crate) fn new(request: &Parts) -> Self {
        Self {
            protocol: Protocol::of(request),
            verified: request.extensions.get().cloned(),
        }
    }

    pub(crate) fn refuse<B: Body>(&self, rejection: Rejection) -> Response<AnswerBody<B>> {
        let scheme = self
            .verified
            .as_ref()
            .map(|verified| &*verified.origin.profile);
        let (reason, status) = (rejection.reason().as_str(), rejection.status());
        if !status.is_server_error() {
            return refuse(self.protocol, scheme, rejection).map(AnswerBody::from_bytes);
        }
        // Rate-limited, since in an outage every delivery is refused and every sender retries.
        if let Some(suppressed) = throttle::may_log(reason) {
            let (scheme, status) = (scheme.map(|scheme| &*scheme.id), status.as_u16());
            tracing::warn!(target: "tower_webhook", reason, scheme, status, suppressed, "webhook refused: {rejection}");
        }
        refusal(self.protocol, scheme, rejection).map(AnswerBody::from_bytes)
    }

    pub(crate) fn acknowledge_duplicate<B: Body>(&self) -> Response<AnswerBody<B>> {
        let mut response = self.acknowledge();
        mark_duplicate(&mut response);
        response
    }

    /// The success response for a delivery that no handler has seen: a duplicate, or one that the
    /// inbox stored.
    pub(crate) fn acknowledge<B: Body>(&self) -> Response<AnswerBody<B>> {
        let Some(content_type) = self.protocol.grpc else {
            let response = self.verified.as_ref().map(Verified::acknowledgement);
            return response.unwrap_or_default().map(AnswerBody::from_bytes);
        };
        let web = [EMPTY_GRPC_MESSAGE, GRPC_WEB_OK_TRAILERS].concat();
        let mut response = Response::new(match content_type {
            "application/grpc-web" => AnswerBody::from_bytes(web.into()),
            "application/grpc-web-text" => {
                AnswerBody::from_bytes(BASE64_STANDARD.encode(web).into())
            }
            _ => {
                let mut body = AnswerBody::from_bytes(Bytes::from_static(EMPTY_GRPC_MESSAGE));
                let trailers = HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from(0))]);
                body.buffered.push_back(Ok(Frame::trailers(trailers)));
                body
            }
        });
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}
