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
pub struct ResponseFuture<T>(Pin<Box<dyn Future<Output = T> + Send>>);

impl<T> ResponseFuture<T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Box::pin(future))
    }
}

impl<T> Future for ResponseFuture<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for ResponseFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
