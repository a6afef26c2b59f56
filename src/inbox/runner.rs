//! Runs one claimed delivery and records how it ended.

use std::{error::Error, iter, pin::Pin, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Failure, InboxStore, Job, JobError, batch::Batcher, policy::RetryPolicy};
use crate::delivery::{Claim, StoreError, error::within, lease::Timing};

/// Characters kept of a handler's error.
const MAX_ERROR_LEN: usize = 1024;
const MAX_CAUSES: usize = 16;

pub(super) type Handler =
    dyn Fn(Job) -> Pin<Box<dyn Future<Output = Result<(), JobError>> + Send>> + Send + Sync;

pub(super) struct Runner {
    pub(super) store: Arc<dyn InboxStore>,
    pub(super) handler: Arc<Handler>,
    pub(super) timing: Timing,
    pub(super) retries: RetryPolicy,
    pub(super) completions: Arc<Batcher<Claim>>,
    /// Cancelled when the time for a graceful shutdown is up.
    pub(super) stop: CancellationToken,
}

impl Runner {
    /// `asked` is when the claim was asked for. `slot` is dropped as the handler ends.
    pub(super) async fn run(self: Arc<Self>, job: Job, asked: Instant, slot: impl Send) {
        let Job { claim, attempt, .. } = job;
        let uncounted = |error, retry_after| Failure {
            error,
            attempts: attempt.saturating_sub(1),
            retry_after,
        };
        if attempt > self.retries.max_attempts {
            let reason = "attempts_used_up";
            return self.fail(claim, reason, uncounted(reason, None)).await;
        }

        let handler = self.handler.clone();
        let lost = self
            .timing
            .renew_until_lost(asked, || self.store.renew(claim, self.timing.lease));
        let supervised = self
            .timing
            .supervise(async move { handler(job).await }, lost);
        let outcome = self.stop.run_until_cancelled(supervised).await;
        drop(slot);
        let (reason, error) = match outcome {
            Some(Ok(Ok(()))) => {
                self.record("complete a delivery", || self.completions.write(claim))
                    .await;
                return;
            }
            Some(Ok(Err(error))) => ("handler_failed", error),
            Some(Err(interruption)) => (interruption.as_str(), interruption.as_str().into()),
            None => {
                let reason = "shutting_down";
                return self
                    .fail(claim, reason, uncounted(reason, Some(Duration::ZERO)))
                    .await;
            }
        };
        // The token is random, so it serves as the jitter.
        let wait = self.retries.wait_after(attempt, claim.token[0]);
        let failure = Failure {
            error: &one_line(&*error.cause),
            attempts: attempt,
            retry_after: wait.filter(|_| !error.permanent),
        };
        self.fail(claim, reason, failure).await;
    }

    async fn fail(&self, claim: Claim, reason: &'static str, failure: Failure<'_>) {
        let fail = || within(self.timing.store_timeout, self.store.fail(claim, failure));
        let recorded = self.record("record a failed attempt", fail).await;
        match (recorded, failure.retry_after) {
            (Some(true), Some(wait)) => {
                tracing::warn!(target: "tower_webhook", reason, ?wait, "attempt failed")
            }
            (Some(true), None) => {
                tracing::error!(target: "tower_webhook", reason, "delivery is dead")
            }
            (Some(false), _) => {
                tracing::warn!(target: "tower_webhook", reason, "attempt failed after its claim ended")
            }
            (None, _) => {}
        }
    }

    /// The first try is made even once the worker has been told to stop.
    async fn record<T, F>(&self, action: &'static str, record: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        match record().await {
            Ok(recorded) => return Some(recorded),
            Err(error) => error.log(action),
        }
        self.stop
            .run_until_cancelled(self.timing.record_again(action, record))
            .await?
    }
}

/// An error and its causes. PostgreSQL refuses NUL in text, and a terminal obeys other control
/// characters.
fn one_line(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in iter::successors(error.source(), |&cause| cause.source()).take(MAX_CAUSES) {
        let cause = cause.to_string();
        // Many errors repeat their cause themselves.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text.chars()
        .take(MAX_ERROR_LEN)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
