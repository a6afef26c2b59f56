//! The responses that dedupe and the inbox build themselves: acknowledgements and rejections, in HTTP
//! or gRPC to match the request.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header, request::Parts};
use http_body::Frame;

use super::{StoreError, throttle};
use crate::{
    Reason, Rejection, Verified,
    middleware::{
        ResponseBody,
        report::{Duplicate, Subject},
        response::{GRPC_STATUS, Protocol, rejection_response},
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

    pub(crate) fn reject<B>(&self, rejection: Rejection) -> Response<ResponseBody<B>> {
        let verified = self.verified.as_ref();
        let profile = verified.map(Verified::profile);
        // Rate-limited, since in an outage every delivery is rejected and every sender retries.
        let may_log = match rejection.status().is_server_error() {
            true => throttle::may_log(rejection.reason().as_str()).map(Some),
            false => Some(None),
        };
        if let Some(suppressed) = may_log {
            let subject = Subject {
                layer: verified.and_then(|it| it.layer.as_ref()),
                scheme: profile.map(|it| &it.id),
                tenant: verified.and_then(Verified::tenant),
                id: verified.and_then(Verified::id).map(str::as_bytes),
                hidden_cause: None,
            };
            subject.log_rejection(&rejection, suppressed);
        }
        rejection_response(self.protocol, profile, rejection).map(ResponseBody::own)
    }

    pub(crate) fn acknowledge_duplicate<B>(&self) -> Response<ResponseBody<B>> {
        let mut response = self.acknowledge();
        response.extensions_mut().insert(Duplicate);
        response
    }

    /// The success response for a delivery that no handler has seen: a duplicate, or one that the
    /// inbox stored.
    pub(crate) fn acknowledge<B>(&self) -> Response<ResponseBody<B>> {
        let Some(content_type) = self.protocol.grpc else {
            let response = self.verified.as_ref().map(Verified::acknowledgement);
            return response.unwrap_or_default().map(ResponseBody::own);
        };
        let web = [EMPTY_GRPC_MESSAGE, GRPC_WEB_OK_TRAILERS].concat();
        let mut response = Response::new(match content_type {
            "application/grpc-web" => ResponseBody::own(web.into()),
            "application/grpc-web-text" => ResponseBody::own(BASE64_STANDARD.encode(web).into()),
            _ => {
                let mut body = ResponseBody::own(Bytes::from_static(EMPTY_GRPC_MESSAGE));
                let trailers = HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from(0))]);
                body.frames.push_back(Frame::trailers(trailers));
                body
            }
        });
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}
