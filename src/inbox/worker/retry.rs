//! The retry policy: exponential backoff with jitter, and when a delivery is dead.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    pub(super) max_attempts: u32,
    pub(super) initial_backoff: Duration,
    pub(super) max_backoff: Duration,
}

impl RetryPolicy {
    /// Returns the backoff after a failed `attempt`, or `None` if it was the last.
    ///
    /// `jitter` shortens it by up to half, so that deliveries that failed together are not retried
    /// together.
    pub(super) fn backoff_after(&self, attempt: u32, jitter: u8) -> Option<Duration> {
        let doubled = self
            .initial_backoff
            .saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1)));
        let wait = doubled.min(self.max_backoff);
        (attempt < self.max_attempts).then(|| wait - wait / 512 * u32::from(jitter))
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 25,
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_hours(6),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_waits_add_up_to_the_documented_hours() {
        let hours = |jitter| {
            let waits =
                (1..).map_while(|attempt| RetryPolicy::default().backoff_after(attempt, jitter));
            waits.sum::<Duration>().as_secs() / 3600
        };
        assert_eq!((hours(u8::MAX), hours(0)), (31, 63));
    }

    #[test]
    fn no_setting_overflows() {
        let policy = RetryPolicy {
            max_attempts: u32::MAX,
            initial_backoff: Duration::MAX,
            max_backoff: Duration::MAX,
        };
        assert!(policy.backoff_after(u32::MAX - 1, u8::MAX) > Some(Duration::MAX / 2));
    }
}
