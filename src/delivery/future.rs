//! The future of dedupe and the inbox.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

/// The future of the dedupe service and of the inbox.
///
/// It hides its box, since a `dyn` in a service's type keeps a server's task from proving `Send`
/// behind tower's `Buffer`.
#[must_use = "a future does nothing until it is awaited"]
pub struct AnswerFuture<T>(Pin<Box<dyn Future<Output = T> + Send>>);

impl<T> AnswerFuture<T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Box::pin(future))
    }
}

impl<T> Future for AnswerFuture<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for AnswerFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerFuture").finish_non_exhaustive()
    }
}
