//! Renews a running handler's lease, and cancels the handler at its deadline or when the lease is
//! lost.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::delivery::{
    StoreError, StoreFuture,
    claim::{DEFAULT_LEASE, DEFAULT_RETENTION},
    timeout::{STORE_TIMEOUT, with_timeout},
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) lease: Duration,
    pub(super) deadline: Duration,
    pub(super) retention: Option<Duration>,
    pub(super) store_timeout: Duration,
}

/// Why a handler returned no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interruption {
    Panic,
    Deadline,
    LeaseLost,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            lease: DEFAULT_LEASE,
            deadline: Duration::from_mins(1),
            retention: None,
            store_timeout: STORE_TIMEOUT,
        }
    }
}

impl Timing {
    /// The retention of a delivery that its sender may repeat within this time.
    pub(super) fn retention_for(&self, repeats_within: Duration) -> Duration {
        self.retention
            .unwrap_or(DEFAULT_RETENTION.max(repeats_within))
    }

    /// Runs `handler` until it ends, the deadline passes or `lost` resolves.
    ///
    /// The handler gets a task of its own, so that the renewals go on if it panics or blocks.
    pub(super) async fn supervise<T: Send + 'static>(
        &self,
        handler: impl Future<Output = T> + Send + 'static,
        lost: impl Future<Output = ()>,
    ) -> Result<T, Interruption> {
        let task = AbortOnDropHandle::new(tokio::spawn(handler.in_current_span()));
        tokio::select! {
            biased;
            outcome = task => outcome.map_err(|_| Interruption::Panic),
            () = lost => Err(Interruption::LeaseLost),
            () = sleep(self.deadline) => Err(Interruption::Deadline),
        }
    }

    /// Retries a failed write for as long as the lease may last. Otherwise a short stall of the
    /// store would run a finished handler again.
    pub(super) async fn retry_write<T, F>(
        &self,
        action: &'static str,
        record: impl Fn() -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let tries = async {
            loop {
                sleep(self.lease / 30).await;
                match with_timeout(self.store_timeout, record()).await {
                    Ok(recorded) => return recorded,
                    Err(error) => error.log(action),
                }
            }
        };
        timeout(self.lease, tries).await.ok()
    }

    /// Keeps renewing a lease. Resolves when another claim has taken the delivery, or may have
    /// because the lease has expired and the store does not answer.
    ///
    /// The lease is counted from `requested_at`, before the store saw the request, so it expires
    /// here no later than it does there.
    pub(super) async fn renew_until_lost<'a>(
        &self,
        mut requested_at: Instant,
        renew: impl Fn() -> StoreFuture<'a, bool>,
    ) {
        loop {
            sleep((self.lease / 3).saturating_sub(requested_at.elapsed())).await;
            let now = Instant::now();
            match with_timeout(self.store_timeout, renew()).await {
                Ok(true) => requested_at = now,
                Ok(false) => return,
                Err(error) => {
                    error.log("renew a lease");
                    if requested_at.elapsed() >= self.lease {
                        return;
                    }
                    sleep(self.lease / 30).await;
                }
            }
        }
    }
}
