//! The response to a handshake: a request with which a sender checks an endpoint.

use std::{fmt, future::ready};

use bytes::Bytes;
use http::{HeaderValue, Response, header};

use super::{BoxFuture, Reason, Rejection};
use crate::limits::MAX_HANDSHAKE_LEN;

/// The response that the layer sends to a handshake, in place of calling the handler.
///
/// ```
/// # use tower_webhook::{scheme::*, *};
/// # struct Acme;
/// impl Sender for Acme {
/// #   type Key = Vec<u8>;
/// #   type Pending = ();
/// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
/// #   fn read_head(&self, _: &Head<'_>) -> Result<(), Rejection> { Ok(()) }
/// #   async fn check(&self, _: &(), key: &Vec<u8>, head: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> {
/// #       Match::equal(key, head.header(&http::header::AUTHORIZATION)?)
/// #   }
/// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
///     // This sender checks an endpoint with an unsigned GET, and expects a 204.
///     fn may_be_handshake(&self, head: &Head<'_>) -> bool {
///         head.method() == http::Method::GET
///     }
///
///     fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
///         self.may_be_handshake(request.head()).then(|| {
///             let mut response = http::Response::default();
///             *response.status_mut() = http::StatusCode::NO_CONTENT;
///             HandshakeResponse::new(response)
///         })
///     }
///     // …
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # use {http_body_util::BodyExt, tower::{Layer, ServiceExt}};
/// # let handler = tower::service_fn(async |_| http::Response::builder().body(String::new()));
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["secret"])?;
/// let service = VerifyWebhookLayer::new(verifier).layer(handler);
/// let response = service.oneshot(http::Request::get("/").body(String::new())?).await?;
/// assert_eq!(response.status(), 204);
/// # Ok(()) }
/// ```
pub struct HandshakeResponse(pub(crate) BoxFuture<'static, Result<Response<Bytes>, Rejection>>);

impl HandshakeResponse {
    /// Answers with `response`.
    pub fn new(response: Response<Bytes>) -> Self {
        Self::from_future(ready(Ok(response)))
    }

    /// Answers 200 with `text` as `text/plain` and `nosniff`, so that no browser renders it. Text
    /// past the [limit](MAX_HANDSHAKE_LEN) is refused.
    pub fn echo(text: impl AsRef<[u8]>) -> Self {
        match text.as_ref() {
            text if text.len() > MAX_HANDSHAKE_LEN => Self::reject("the challenge is too long"),
            text => Self::new(plain_text(Bytes::copy_from_slice(text))),
        }
    }

    /// Refuses with `invalid_handshake`. `note` is logged.
    pub fn reject(note: &'static str) -> Self {
        Self::from_future(ready(Err(Rejection::new(Reason::InvalidHandshake, note))))
    }

    /// Answers once `future` resolves, such as a call back to the sender. The layer's deadline
    /// applies.
    pub fn from_future(
        future: impl Future<Output = Result<Response<Bytes>, Rejection>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(future))
    }
}

/// A 200 with `text/plain` and `nosniff`, so that no browser renders echoed text.
pub(crate) fn plain_text(text: impl Into<Bytes>) -> Response<Bytes> {
    const PLAIN_TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");
    const NO_SNIFFING: HeaderValue = HeaderValue::from_static("nosniff");
    let mut response = Response::new(text.into());
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, PLAIN_TEXT);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, NO_SNIFFING);
    response
}

impl fmt::Debug for HandshakeResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandshakeResponse").finish_non_exhaustive()
    }
}
