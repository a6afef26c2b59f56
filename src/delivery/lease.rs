//! Runs a handler for only as long as its claim holds.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    DeliveryKey,
    error::{StoreError, StoreFuture, within},
};

/// The right to handle one delivery, until a lease runs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The delivery.
    pub key: DeliveryKey,
    /// Random, so that a store can tell this claim from a later one on the same delivery.
    pub token: [u8; 16],
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::unavailable)?;
    Ok(bytes)
}

/// Well below the 10 to 15 s that most senders wait, and well above a commit.
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease: Duration,
    pub(crate) deadline: Duration,
    pub(crate) retention: Duration,
    pub(crate) store_timeout: Duration,
}

/// Why a handler gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interruption {
    Panic,
    Deadline,
    LeaseLost,
}

impl Interruption {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Panic => "handler_panicked",
            Self::Deadline => "handler_timeout",
            Self::LeaseLost => "lease_lost",
        }
    }
}

impl Timing {
    pub(crate) fn with_deadline(deadline: Duration) -> Self {
        Self {
            lease: Duration::from_secs(30),
            deadline,
            // Standard Webhooks' retry schedule runs for 76 hours, and Stripe's for 3 days.
            retention: Duration::from_secs(7 * 24 * 60 * 60),
            store_timeout: STORE_TIMEOUT,
        }
    }

    /// Runs `handler` until it ends, the deadline passes or `lost` resolves.
    ///
    /// It gets a task of its own, so that neither its panic nor its blocking ends the renewals.
    pub(crate) async fn supervise<T: Send + 'static>(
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
    pub(crate) async fn record_again<T, F>(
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
                match within(self.store_timeout, record()).await {
                    Ok(recorded) => return recorded,
                    Err(error) => error.log(action),
                }
            }
        };
        timeout(self.lease, tries).await.ok()
    }

    /// Renews a lease that was asked for at `asked`, and resolves when it is lost.
    ///
    /// A lease counts from before the store was asked, so it ends here no later than it does there.
    pub(crate) async fn renew_until_lost<'a>(
        &self,
        mut asked: Instant,
        renew: impl Fn() -> StoreFuture<'a, bool>,
    ) {
        loop {
            let renewal = async {
                sleep((self.lease / 3).saturating_sub(asked.elapsed())).await;
                loop {
                    let asked = Instant::now();
                    match within(self.store_timeout, renew()).await {
                        Ok(held) => return held.then_some(asked),
                        Err(error) => error.log("renew a lease"),
                    }
                    sleep(self.lease / 30).await;
                }
            };
            match timeout(self.lease.saturating_sub(asked.elapsed()), renewal).await {
                Ok(Some(renewed)) => asked = renewed,
                Ok(None) | Err(_) => return,
            }
        }
    }
}
