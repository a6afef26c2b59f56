//! The request body that the inner service receives, and the layer's response body.

use std::{
    collections::VecDeque,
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
    /// The body of a response from the layer, dedupe or the inbox: the inner service's, or their
    /// own, such as a rejection's.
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
    pub struct ResponseBody<B = BufferedBody> {
        // These go out first.
        pub(crate) frames: VecDeque<Frame<Bytes>>,
        #[pin]
        pub(crate) rest: Option<B>,
    }
}

impl<B> ResponseBody<B> {
    #[inline]
    pub(crate) fn inner(body: B) -> Self {
        let (frames, rest) = (VecDeque::new(), Some(body));
        Self { frames, rest }
    }

    pub(crate) fn own(bytes: Bytes) -> Self {
        let frames = VecDeque::from_iter((!bytes.is_empty()).then(|| Frame::data(bytes)));
        Self { frames, rest: None }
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
        let this = self.project();
        match (this.frames.pop_front(), this.rest.as_pin_mut()) {
            (None, Some(rest)) => rest.poll_frame(cx),
            (frame, _) => Poll::Ready(frame.map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.rest {
            Some(rest) if self.frames.is_empty() => rest.size_hint(),
            Some(_) => SizeHint::new(),
            // With an exact length, a server would stop before the trailers.
            None => (self.frames.iter())
                .map(|frame| Some(frame.data_ref()?.len() as u64))
                .sum::<Option<u64>>()
                .map_or_else(SizeHint::new, SizeHint::with_exact),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
