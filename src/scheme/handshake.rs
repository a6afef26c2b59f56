//! Handshakes: the requests with which a sender checks an endpoint, and the responses to them.

use std::{fmt, future::ready, pin::Pin};

use bytes::Bytes;
use http::{HeaderValue, Response, header};

use super::{
    Head, Sender,
    rejection::{Reason, Rejection},
};
use crate::limits::MAX_HANDSHAKE_LEN;

/// A fully buffered request, verified or not, that [`Sender::handshake`] may answer.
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
///     // Echoes a ping, but only a verified one.
///     fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
///         request.verified()?;
///         request.body().strip_prefix(b"ping ").map(HandshakeResponse::echo)
///     }
///     // …
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # use {http_body_util::BodyExt, tower::{Layer, ServiceExt}};
/// # let handler = tower::service_fn(async |_| http::Response::builder().body(String::new()));
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["secret"])?;
/// let service = VerifyWebhookLayer::new(verifier).layer(handler);
/// let ping = http::Request::post("/").header("authorization", "secret");
/// let response = service.oneshot(ping.body(String::from("ping 42"))?).await?;
/// assert_eq!(response.into_body().collect().await?.to_bytes(), "42");
/// # Ok(()) }
/// ```
pub struct Handshake<'a, S: Sender + ?Sized> {
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
    pub(crate) verified: Option<(&'a S::Pending, &'a S::Key)>,
    /// The key that verified the request, if it came from the newest entry in the list of keys.
    pub(crate) newest_match: Option<&'a S::Key>,
    pub(crate) keys: &'a [S::Key],
}

impl<'a, S: Sender + ?Sized> Handshake<'a, S> {
    /// The request's head.
    pub fn head(&self) -> &'a Head<'a> {
        self.head
    }

    /// The request's body.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Returns what was parsed from the request and the key that matched, or `None` if the request
    /// was not verified.
    pub fn verified(&self) -> Option<(&'a S::Pending, &'a S::Key)> {
        self.verified
    }

    /// Returns the keys, newest first. For an unverified request, keys that come from a lookup are
    /// left out, since the response would reveal which tenants exist.
    pub fn keys(&self) -> impl Iterator<Item = &'a S::Key> + use<'a, S> {
        // If one secret expands to several keys, the one that matched is the one that the sender
        // uses.
        self.newest_match.into_iter().chain(self.keys)
    }
}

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
pub struct HandshakeResponse(pub(crate) HandshakeFuture);

pub(crate) type HandshakeFuture =
    Pin<Box<dyn Future<Output = Result<Response<Bytes>, Rejection>> + Send>>;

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

impl<S: Sender + ?Sized> fmt::Debug for Handshake<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handshake").finish_non_exhaustive()
    }
}

impl fmt::Debug for HandshakeResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}
