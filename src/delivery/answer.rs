//! The answers that go out without a handler's, in the protocol that the request spoke.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use http_body::{Body, Frame};

use super::{AnswerBody, StoreError};
use crate::{
    middleware::response::{grpc_content_type, refusal},
    scheme::hooks::plain_text,
};

pub(crate) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// A unary call must get one message, and an empty one is valid as any protobuf type.
const EMPTY_GRPC_MESSAGE: &[u8] = &[0; 5];
const GRPC_WEB_OK_TRAILERS: &[u8] = b"\x80\0\0\0\x0fgrpc-status:0\r\n";

/// Answers one request. It keeps the only header that decides how.
pub(crate) struct Responder(HeaderMap);

/// Why a delivery was not taken.
#[derive(Clone, Copy)]
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) &'static str);

impl Refusal {
    /// Always 503: several senders never retry a 4xx.
    pub(crate) fn retry_later(reason: &'static str) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        error.log("record a delivery");
        Self::retry_later("store_unavailable")
    }
}

impl Responder {
    pub(crate) fn new(request: &HeaderMap) -> Self {
        let grpc = grpc_content_type(request).map(HeaderValue::from_static);
        Self(
            grpc.map(|grpc| (header::CONTENT_TYPE, grpc))
                .into_iter()
                .collect(),
        )
    }

    pub(crate) fn refuse<B: Body>(
        &self,
        Refusal(status, reason): Refusal,
    ) -> Response<AnswerBody<B>> {
        tracing::warn!(target: "tower_webhook", reason, status = status.as_u16(), "delivery not taken");
        refusal(&self.0, status, reason).map(AnswerBody::own)
    }

    /// A success with no content. Some senders show a body to their users, or parse it.
    pub(crate) fn acknowledge<B: Body>(&self) -> Response<AnswerBody<B>> {
        let Some(content_type) = grpc_content_type(&self.0) else {
            return plain_text(Bytes::new()).map(AnswerBody::own);
        };
        let web = [EMPTY_GRPC_MESSAGE, GRPC_WEB_OK_TRAILERS].concat();
        let mut response = Response::new(match content_type {
            "application/grpc-web" => AnswerBody::own(web.into()),
            "application/grpc-web-text" => AnswerBody::own(BASE64_STANDARD.encode(web).into()),
            _ => {
                let mut body = AnswerBody::own(Bytes::from_static(EMPTY_GRPC_MESSAGE));
                let trailers = HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from(0))]);
                body.ready.push_back(Ok(Frame::trailers(trailers)));
                body
            }
        });
        *response.headers_mut() = self.0.clone();
        response
    }
}
