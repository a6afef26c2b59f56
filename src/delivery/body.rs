//! The body of the responses of dedupe and the inbox.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::middleware::BufferedBody;

/// The response body of dedupe and the inbox: the handler's body, or one that the crate built.
///
/// Unlike [`ResponseBody`](crate::middleware::ResponseBody), it can hold trailers, which is where
/// gRPC reports success.
///
/// ```
/// use http_body_util::BodyExt;
/// use tower_webhook::delivery::AnswerBody;
///
/// # futures_executor::block_on(async {
/// let body: AnswerBody = AnswerBody::default();
/// assert!(body.collect().await.unwrap().to_bytes().is_empty());
/// # });
/// ```
pub struct AnswerBody<B: Body = BufferedBody> {
    /// Frames that are in memory. They go out first.
    pub(crate) buffered: VecDeque<Result<Frame<Bytes>, B::Error>>,
    /// The part of the handler's body that has not been read yet.
    pub(crate) rest: Option<Pin<Box<B>>>,
}

impl<B: Body> AnswerBody<B> {
    pub(crate) fn from_bytes(bytes: Bytes) -> Self {
        let mut body = Self::default();
        body.buffered
            .extend((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))));
        body
    }
}

// Only `rest` is ever pinned, and it is boxed.
impl<B: Body> Unpin for AnswerBody<B> {}

impl<B: Body> Default for AnswerBody<B> {
    fn default() -> Self {
        Self {
            buffered: VecDeque::new(),
            rest: None,
        }
    }
}

impl<B: Body<Data = Bytes>> Body for AnswerBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match (self.buffered.pop_front(), &mut self.rest) {
            (None, Some(rest)) => rest.as_mut().poll_frame(cx),
            (frame, _) => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.rest {
            Some(rest) if self.buffered.is_empty() => rest.size_hint(),
            Some(_) => SizeHint::new(),
            // With an exact length, a server would stop before the trailers or the error.
            None => (self.buffered.iter())
                .map(|frame| Some(frame.as_ref().ok()?.data_ref()?.len() as u64))
                .sum::<Option<u64>>()
                .map_or_else(SizeHint::new, SizeHint::with_exact),
        }
    }
}

impl<B: Body> fmt::Debug for AnswerBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerBody").finish_non_exhaustive()
    }
}
