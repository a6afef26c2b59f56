//! The future of dedupe and the inbox.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

/// The response future of the dedupe service and of the inbox.
///
/// It is a newtype around a boxed future, because behind tower's `Buffer` a `dyn` in a service's
/// type keeps the compiler from proving that the server's task is `Send`.
///
/// The examples of [`Dedupe`] and [`Inbox`] await one.
///
#[cfg_attr(feature = "dedupe", doc = "[`Dedupe`]: crate::dedupe::Dedupe")]
#[cfg_attr(feature = "inbox", doc = "[`Inbox`]: crate::inbox::Inbox")]
#[cfg_attr(not(feature = "dedupe"), doc = "[`Dedupe`]: crate::manual::delivery")]
#[cfg_attr(not(feature = "inbox"), doc = "[`Inbox`]: crate::manual::inbox")]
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
