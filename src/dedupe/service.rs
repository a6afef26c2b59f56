//! The service that claims a delivery, runs the handler and records how it ended.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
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
        Claim, DeliveryKey, ResponseFuture,
        claim::random_bytes,
        intake::{Received, verified},
        responder::{Responder, store_unavailable},
        timeout::with_timeout,
    },
    middleware::BufferedBody,
};

/// The service that [`DedupeLayer`](super::DedupeLayer) wraps around a handler.
///
/// A rejection is a response, never an error. The service is always ready: a clone of the inner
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
    type Future = ResponseFuture<Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (config, mut inner) = (self.config.clone(), self.inner.clone());
        let (head, body) = request.into_parts();
        let responder = Responder::new(&head);
        ResponseFuture::new(async move {
            let handled = async move {
                let Received {
                    mut head,
                    body,
                    key,
                    reservation,
                } = config.intake.receive(head, body).await?;
                let retention = config
                    .timing
                    .retention_for(verified(&head)?.repeats_within());
                if let Some(key) = key {
                    head.extensions.insert(key);
                }
                let handler = async move {
                    let _reservation = reservation;
                    poll_fn(|cx| inner.poll_ready(cx)).await?;
                    let response = inner.call(Request::from_parts(head, body.into())).await?;
                    Ok(Outcome::of(response).await)
                };
                run_admitted(&config, key, retention, handler).await
            };
            // hyper drops a service's future when the client disconnects. Without a task of its own,
            // a handler slower than the sender's timeout would be cancelled on every attempt.
            let handled = tokio::spawn(handled.in_current_span()).await;
            match handled.unwrap_or_else(|_| Err(Interruption::Panic.into())) {
                Ok(Some(result)) => {
                    result.map(|outcome| outcome.response.unwrap_or_else(|it| responder.reject(it)))
                }
                Ok(None) => Ok(responder.acknowledge_duplicate()),
                Err(rejection) => Ok(responder.reject(rejection)),
            }
        })
    }
}

/// The handler's result, or `None` for a delivery that was done already.
type Handled<R, E> = Result<Option<Result<Outcome<R>, E>>, Rejection>;

/// Runs the handler, unless the layer is draining or at its concurrency.
async fn run_admitted<R: Body<Error: Send> + Send + 'static, E: Send + 'static>(
    config: &Config,
    key: Option<DeliveryKey>,
    retention: Duration,
    handler: impl Future<Output = Result<Outcome<R>, E>> + Send + 'static,
) -> Handled<R, E> {
    // Counted before the check, so that a drain either waits for this delivery or refuses it.
    let _tracked = config.tasks.token();
    if config.tasks.is_closed() {
        return Err(Rejection::new(
            Reason::ShuttingDown,
            "the layer is draining",
        ));
    }
    let Ok(_slot) = config.slots.try_acquire() else {
        return Err(Rejection::new(
            Reason::Overloaded,
            "dedupe is at its concurrency",
        ));
    };
    match key {
        Some(key) => run_claimed(config, key, retention, handler).await,
        None => Ok(Some(
            config
                .timing
                .supervise(handler, std::future::pending())
                .await?,
        )),
    }
}

/// Claims the delivery, runs the handler under the lease, and then completes or releases the claim.
async fn run_claimed<R: Body<Error: Send> + Send + 'static, E: Send + 'static>(
    config: &Config,
    key: DeliveryKey,
    retention: Duration,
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
        true => (store.complete(claim, retention), "complete a delivery"),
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
                        .retry_write(action, || store.complete(claim, retention))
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
