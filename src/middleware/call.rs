//! Readies a service and calls it, once a request has earned that.
//!
//! Readying it any earlier would let one stalled, unsigned upload hold an inner concurrency limit's
//! permit. tower's `Oneshot` does the same job, but its feature brings several crates.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::Request;
use pin_project_lite::pin_project;
use tower::Service;

use super::body::BufferedBody;

pin_project! {
    /// Runs `First` to get a request, then gives that to a service.
    pub(super) struct Call<First, S>
    where
        S: Service<Request<BufferedBody>>,
    {
        service: S,
        #[pin]
        stage: Stage<First, S::Future>,
    }
}

pin_project! {
    #[project = StageProjection]
    enum Stage<First, F> {
        Preparing { #[pin] first: First },
        Readying { request: Option<Request<BufferedBody>> },
        Calling { #[pin] future: F },
    }
}

impl<First, S, Early> Call<First, S>
where
    First: Future<Output = Result<Request<BufferedBody>, Early>>,
    S: Service<Request<BufferedBody>>,
{
    #[inline]
    pub(super) fn new(first: First, service: S) -> Self {
        Self {
            service,
            stage: Stage::Preparing { first },
        }
    }
}

impl<First, S, Early> Future for Call<First, S>
where
    First: Future<Output = Result<Request<BufferedBody>, Early>>,
    S: Service<Request<BufferedBody>>,
{
    /// The service's outcome, or what `First` gave instead of a request.
    type Output = Result<Result<S::Response, S::Error>, Early>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let request = match this.stage.as_mut().project() {
            StageProjection::Preparing { first } => Some(ready!(first.poll(cx))?),
            StageProjection::Readying { request } => request.take(),
            StageProjection::Calling { .. } => None,
        };
        if let Some(request) = request {
            match this.service.poll_ready(cx) {
                Poll::Ready(Ok(())) => this.stage.set(Stage::Calling {
                    future: this.service.call(request),
                }),
                Poll::Ready(Err(error)) => return Poll::Ready(Ok(Err(error))),
                Poll::Pending => {
                    this.stage.set(Stage::Readying {
                        request: Some(request),
                    });
                    return Poll::Pending;
                }
            }
        }
        match this.stage.project() {
            StageProjection::Calling { future } => future.poll(cx).map(Ok),
            _ => panic!("polled after completion"),
        }
    }
}
