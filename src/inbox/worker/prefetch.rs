//! How far ahead a worker claims.
//!
//! Claiming only for free slots costs a round trip for every few jobs. Claiming more than the
//! handlers will soon finish keeps work from other workers.

use std::time::Duration;

/// A longer claim saves no more time, and a crash would leave more waiting for a lease.
const MAX_PREFETCH: usize = 8192;

/// A delivery that has waited in a worker for this long was claimed by mistake, and is handed back.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Prefetch {
    /// A moving average of the time that a handler takes.
    job_time: Duration,
    /// The time that the last claim took.
    claim_time: Duration,
    /// Grows with each job that ends, so that a few quick ones cannot set off a huge claim.
    ceiling: usize,
}

impl Prefetch {
    pub(super) fn job_took(&mut self, time: Duration) {
        self.job_time = match self.ceiling {
            0 => time,
            _ => self.job_time - self.job_time / 8 + time / 8,
        };
        self.ceiling = MAX_PREFETCH.min(self.ceiling + 16);
    }

    pub(super) fn claim_took(&mut self, time: Duration) {
        self.claim_time = time;
    }

    /// Starts measuring afresh, after the handlers have turned out slower than they were.
    pub(super) fn reset(&mut self) {
        self.ceiling = 0;
    }

    /// What counts as soon. The next claim begins when half of the last is left, and this leaves
    /// it twice the time that it needs.
    pub(super) fn horizon(&self) -> Duration {
        (self.claim_time.saturating_mul(4)).clamp(Duration::from_millis(20), MAX_WAIT / 2)
    }

    /// The jobs that `concurrency` handlers will finish within the horizon.
    pub(super) fn count(&self, concurrency: usize) -> usize {
        let jobs =
            self.horizon().as_nanos() * concurrency as u128 / self.job_time.as_nanos().max(1);
        jobs.min(self.ceiling as u128) as usize
    }
}
