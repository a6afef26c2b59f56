//! The service that claims a delivery, runs the handler and records how it ended.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tokio::time::Instant;
use tower::Service;
use tracing::Instrument;

use super::{
    ClaimOutcome,
    config::Config,
    lease::Interruption,
    outcome::{HeldBody, Outcome},
};
use crate::{
    Reason, Rejection,
    delivery::{
        AnswerFuture, Claim, DeliveryKey,
        answer::{Responder, store_unavailable},
        claim::random_bytes,
        intake::Received,
        timeout::with_timeout,
    },
    middleware::BufferedBody,
};

/// The service that [`DedupeLayer`](super::DedupeLayer) wraps around a handler.
///
/// A refusal is a response, never an error. The service is always ready: a clone of the inner
/// service is polled for readiness only once a delivery is claimed.
///
/// ```
/// use std::{convert::Infallible, sync::Arc};
/// use http::{Request, Response};
/// use tower::{Layer, ServiceExt, service_fn};
/// use tower_webhook::{dedupe::{Dedupe, DedupeLayer}, store::MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let handler = service_fn(|_| async { Ok::<_, Infallible>(Response::new(String::new())) });
/// let service: Dedupe<_> = DedupeLayer::new(Arc::new(MemoryStore::default()), "forms").layer(handler);
///
/// // Without `VerifyWebhookLayer` around it, it fails closed.
/// let response = service.oneshot(Request::new(String::new())).await?;
/// assert_eq!(response.status(), 500);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Dedupe<S> {
    pub(super) inner: S,
    pub(super) config: Arc<Config>,
}

impl<S> Dedupe<S> {
    /// Returns a reference to the inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Returns a mutable reference to the inner service. Each request gets a clone of it.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Consumes `self`, and returns the inner service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S, B, R> Service<Request<B>> for Dedupe<S>
where
    S: Service<Request<BufferedBody>, Response = Response<R>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    B: Body<Data: Send> + Send + 'static,
    R: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    type Response = Response<HeldBody<R>>;
    type Error = S::Error;
    type Future = AnswerFuture<Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (config, mut inner) = (self.config.clone(), self.inner.clone());
        let (head, body) = request.into_parts();
        let responder = Responder::new(&head);
        AnswerFuture::new(async move {
            let handled = async {
                let Received {
                    mut head,
                    body,
                    key,
                    reservation,
                } = config.intake.receive(head, body).await?;
                if let Some(key) = key {
                    head.extensions.insert(key);
                }
                let handler = async move {
                    let _reservation = reservation;
                    poll_fn(|cx| inner.poll_ready(cx)).await?;
                    let response = inner.call(Request::from_parts(head, body.into())).await?;
                    Ok(Outcome::of(response).await)
                };
                run_detached(config, key, handler).await
            };
            match handled.await {
                Ok(Some(result)) => {
                    result.map(|outcome| outcome.response.unwrap_or_else(|it| responder.refuse(it)))
                }
                Ok(None) => Ok(responder.acknowledge_duplicate()),
                Err(refusal) => Ok(responder.refuse(refusal)),
            }
        })
    }
}

/// The handler's result, or `None` for a delivery that was done already.
type Handled<R, E> = Result<Option<Result<Outcome<R>, E>>, Rejection>;

/// Runs the handler in a task of its own.
///
/// hyper drops a service's future when the client disconnects, so a handler slower than the
/// sender's timeout would otherwise be cancelled on every attempt.
async fn run_detached<R: Body<Error: Send> + Send + 'static, E: Send + 'static>(
    config: Arc<Config>,
    key: Option<DeliveryKey>,
    handler: impl Future<Output = Result<Outcome<R>, E>> + Send + 'static,
) -> Handled<R, E> {
    // Counted before the check, so that a drain either waits for this delivery or refuses it.
    let tracked = config.tasks.token();
    if config.tasks.is_closed() {
        return Err(Rejection::new(
            Reason::ShuttingDown,
            "the layer is draining",
        ));
    }
    let Ok(slot) = config.slots.clone().try_acquire_owned() else {
        return Err(Rejection::new(
            Reason::Overloaded,
            "dedupe is at its concurrency",
        ));
    };
    let task = async move {
        let _held = (tracked, slot);
        match key {
            Some(key) => run_claimed(&config, key, handler).await,
            None => Ok(Some(
                config
                    .timing
                    .supervise(handler, std::future::pending())
                    .await?,
            )),
        }
    };
    tokio::spawn(task.in_current_span())
        .await
        .map_err(|_| Interruption::Panic)?
}

/// Claims the delivery, runs the handler under the lease, and then completes or releases the claim.
async fn run_claimed<R: Body<Error: Send> + Send + 'static, E: Send + 'static>(
    config: &Config,
    key: DeliveryKey,
    handler: impl Future<Output = Result<Outcome<R>, E>> + Send + 'static,
) -> Handled<R, E> {
    let Config { store, timing, .. } = config;
    let Some(_running) = config.running.enter(key) else {
        return Err(Rejection::new(
            Reason::InProgress,
            "another request is running it",
        ));
    };
    let (claim, requested_at) = (
        Claim {
            key,
            token: random_bytes().map_err(store_unavailable)?,
        },
        Instant::now(),
    );
    match with_timeout(timing.store_timeout, store.claim(claim, timing.lease))
        .await
        .map_err(store_unavailable)?
    {
        ClaimOutcome::Granted => {}
        ClaimOutcome::Running => {
            return Err(Rejection::new(
                Reason::InProgress,
                "another request holds the claim",
            ));
        }
        ClaimOutcome::Done => {
            tracing::debug!(target: "tower_webhook", %key, "duplicate skipped");
            return Ok(None);
        }
    }
    let lost = timing.renew_until_lost(requested_at, || store.renew(claim, timing.lease));
    let result = timing.supervise(handler, lost).await;
    let succeeded = matches!(
        result,
        Ok(Ok(Outcome {
            succeeded: true,
            ..
        }))
    );
    let (call, action) = match succeeded {
        true => (
            store.complete(claim, timing.retention),
            "complete a delivery",
        ),
        false => (store.release(claim), "release a delivery"),
    };
    // The handler's response is sent even if the store fails, since its side effects have happened.
    match with_timeout(timing.store_timeout, call).await {
        Ok(true) => {}
        Ok(false) => {
            tracing::warn!(target: "tower_webhook", %key, "cannot {action}: another claim has taken it")
        }
        Err(error) => {
            error.log(action);
            if succeeded {
                let (store, timing) = (store.clone(), *timing);
                let complete = async move {
                    timing
                        .retry_write(action, || store.complete(claim, timing.retention))
                        .await
                };
                config.tasks.spawn(complete.in_current_span());
            }
        }
    }
    Ok(Some(result?))
}

impl From<Interruption> for Rejection {
    fn from(interruption: Interruption) -> Self {
        let reason = match interruption {
            Interruption::Panic => Reason::HandlerPanicked,
            Interruption::Deadline => Reason::HandlerTimeout,
            Interruption::LeaseLost => Reason::LeaseLost,
        };
        Self::new(reason, "the handler did not finish")
    }
}
