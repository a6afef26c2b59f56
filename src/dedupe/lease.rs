//! Runs a handler for only as long as its claim holds.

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
    pub(super) retention: Duration,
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
            deadline: Duration::from_secs(60),
            retention: DEFAULT_RETENTION,
            store_timeout: STORE_TIMEOUT,
        }
    }
}

impl Timing {
    /// Runs `handler` until it ends, the deadline passes or `lost` resolves.
    ///
    /// It gets a task of its own, so that neither its panic nor its blocking ends the renewals.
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

    /// Goes on trying to record an outcome that could not be recorded, for as long as its lease may
    /// hold. Otherwise a short stall of the store would run a finished handler again.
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

    /// Renews a lease that was asked for at `requested_at`. It resolves when another claim has taken the
    /// delivery, or may have: the lease has run out and the store does not answer.
    ///
    /// A lease counts from before the store was asked, so it ends here no later than it does there.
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
