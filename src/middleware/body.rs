//! The request body that the inner service receives, and the layer's response body.

use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::{Arc, OnceLock, Weak},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::budget::Reservation;

/// The request body that an inner service gets: exactly the bytes that were verified, in memory.
///
/// It is one concrete type because a free type parameter could not be inferred, and a bound such as
/// `From<Bytes>` would exclude hyper and tonic.
///
/// ```
/// use tower_webhook::middleware::BufferedBody;
///
/// let body = BufferedBody::from(bytes::Bytes::from("{}"));
/// assert_eq!(body.into_bytes(), "{}");
/// ```
#[derive(Clone, Default)]
pub struct BufferedBody {
    bytes: Bytes,
    reservation: Option<Arc<OnceLock<Reservation>>>,
}

impl BufferedBody {
    /// The bytes that have not been read yet, without an `await` or a copy.
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// Returns a slot for a reservation of the memory budget, which is released when this body is
    /// read or dropped.
    #[inline]
    pub(super) fn reservation_slot(&mut self) -> Weak<OnceLock<Reservation>> {
        Arc::downgrade(self.reservation.insert(Arc::default()))
    }
}

impl From<Bytes> for BufferedBody {
    fn from(bytes: Bytes) -> Self {
        Self {
            bytes,
            reservation: None,
        }
    }
}

impl Body for BufferedBody {
    type Data = Bytes;
    type Error = Infallible;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let bytes = std::mem::take(&mut *self).bytes;
        Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.len() as u64)
    }
}

impl fmt::Debug for BufferedBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferedBody")
            .field("len", &self.bytes.len())
            .finish()
    }
}

pin_project! {
    /// The body of a layer's response: the inner service's, or the layer's own, such as a
    /// refusal's.
    ///
    /// It keeps the inner body's error type and is `Default` whatever that body is, as tower-http's
    /// Timeout and Cors require.
    ///
    /// ```
    /// use http::{Request, Response};
    /// use http_body_util::BodyExt;
    /// use tower::{Layer, ServiceExt, service_fn};
    /// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
    /// # let handler = service_fn(async |_| Response::builder().body(String::new()));
    /// let service = VerifyWebhookLayer::new(Verifier::new(Signer::generate_secret()?)?).layer(handler);
    ///
    /// let response = service.oneshot(Request::new(String::from("unsigned"))).await?;
    /// assert_eq!(response.into_body().collect().await?.to_bytes(), "missing_headers");
    /// # Ok(()) }
    /// ```
    pub struct ResponseBody<B> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Inner { #[pin] body: B },
        Own { #[pin] body: BufferedBody },
    }
}

impl<B> ResponseBody<B> {
    pub(crate) fn inner(body: B) -> Self {
        Self {
            kind: Kind::Inner { body },
        }
    }

    pub(crate) fn own(bytes: Bytes) -> Self {
        Self {
            kind: Kind::Own { body: bytes.into() },
        }
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::own(Bytes::new())
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().kind.project() {
            KindProjection::Inner { body } => body.poll_frame(cx),
            KindProjection::Own { body } => body.poll_frame(cx).map_err(|never| match never {}),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Inner { body } => body.is_end_stream(),
            Kind::Own { body } => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Inner { body } => body.size_hint(),
            Kind::Own { body } => body.size_hint(),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
