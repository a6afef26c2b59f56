//! Runs one claimed delivery and records how it ended.

use std::{pin::Pin, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Failure, InboxStore, Job, JobError, batch::Batcher, policy::RetryPolicy};
use crate::delivery::{Claim, error::within, lease::Timing};

/// Characters kept of a handler's error.
const MAX_ERROR_LEN: usize = 1024;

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
    /// `asked` is when the claim was asked for.
    pub(super) async fn run(self: Arc<Self>, job: Job, asked: Instant) {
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
        let (reason, error) = match self.stop.run_until_cancelled(supervised).await {
            Some(Ok(Ok(()))) => {
                let completed = self.completions.write(claim).await;
                return completed.unwrap_or_else(|error| error.log("complete a delivery"));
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
            error: &one_line(&error.cause.to_string()),
            attempts: attempt,
            retry_after: wait.filter(|_| !error.permanent),
        };
        self.fail(claim, reason, failure).await;
    }

    async fn fail(&self, claim: Claim, reason: &'static str, failure: Failure<'_>) {
        let recorded = within(self.timing.store_timeout, self.store.fail(claim, failure)).await;
        match (recorded, failure.retry_after) {
            (Ok(true), Some(wait)) => {
                tracing::warn!(target: "tower_webhook", reason, ?wait, "attempt failed")
            }
            (Ok(true), None) => {
                tracing::error!(target: "tower_webhook", reason, "delivery is dead")
            }
            (Ok(false), _) => {
                tracing::warn!(target: "tower_webhook", reason, "attempt failed after its claim ended")
            }
            (Err(error), _) => error.log("record a failed attempt"),
        }
    }
}

/// PostgreSQL refuses NUL in text, and a terminal obeys other control characters.
fn one_line(text: &str) -> String {
    text.chars()
        .take(MAX_ERROR_LEN)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
