//! Adaptive prefetch: how many deliveries a worker claims beyond its free slots.
//!
//! Claiming only for free slots costs a round trip for every few jobs. Claiming more than the
//! handlers will soon finish keeps work from other workers.

use std::time::Duration;

/// A larger claim saves no more time, and a crash would leave more deliveries waiting for their
/// leases to expire.
const MAX_PREFETCH: usize = 8192;

/// A prefetched delivery that has not started after this long is released for other workers.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Prefetch {
    /// A moving average of the time that a handler takes.
    job_time: Duration,
    /// The time that the last claim took.
    claim_time: Duration,
    /// Slow start: the cap grows with each finished job, so that a few quick ones cannot trigger a
    /// huge claim.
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

    /// Returns how much work to prefetch, as a time. The next claim begins when half of the last is
    /// left, so four claim times leave it twice the time that it needs.
    pub(super) fn horizon(&self) -> Duration {
        (self.claim_time.saturating_mul(4)).clamp(Duration::from_millis(20), MAX_WAIT / 2)
    }

    /// Returns the number of jobs that `concurrency` handlers will finish within the horizon.
    pub(super) fn count(&self, concurrency: usize) -> usize {
        let jobs =
            self.horizon().as_nanos() * concurrency as u128 / self.job_time.as_nanos().max(1);
        jobs.min(self.ceiling as u128) as usize
    }
}
