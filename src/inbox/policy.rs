//! When a failed delivery is tried again.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    pub(super) max_attempts: u32,
    pub(super) first_wait: Duration,
    pub(super) longest_wait: Duration,
}

impl RetryPolicy {
    /// The wait after a failed `attempt`, or `None` if it was the last.
    ///
    /// `jitter` takes off up to half, so that what failed together does not come back together.
    pub(super) fn wait_after(&self, attempt: u32, jitter: u8) -> Option<Duration> {
        let doubled = self
            .first_wait
            .saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1)));
        let wait = doubled.min(self.longest_wait);
        (attempt < self.max_attempts).then(|| wait - wait / 512 * u32::from(jitter))
    }

    /// The attempts from which a delivery whose worker died is suspected of having killed it. One
    /// death is usually a deploy or a lost machine.
    pub(super) fn suspect_from(&self) -> u32 {
        self.max_attempts.saturating_sub(1).clamp(1, 2)
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 25,
            first_wait: Duration::from_secs(1),
            longest_wait: Duration::from_secs(6 * 60 * 60),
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
                (1..).map_while(|attempt| RetryPolicy::default().wait_after(attempt, jitter));
            waits.sum::<Duration>().as_secs() / 3600
        };
        assert_eq!((hours(u8::MAX), hours(0)), (31, 63));
    }

    #[test]
    fn no_setting_overflows() {
        let policy = RetryPolicy {
            max_attempts: u32::MAX,
            first_wait: Duration::MAX,
            longest_wait: Duration::MAX,
        };
        assert!(policy.wait_after(u32::MAX - 1, u8::MAX) > Some(Duration::MAX / 2));
    }
}
