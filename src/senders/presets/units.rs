//! The units and rules of thumb behind the presets' limits.

use std::time::Duration;

pub(super) const MIB: usize = 1024 * 1024;

pub(super) const fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

pub(super) const fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

/// A tolerance for a sender whose retries may carry the first attempt's time. The last one must
/// still pass after the earlier attempts' timeouts, and with some clock skew.
pub(super) const fn covering_retries(retry_period: Duration) -> Duration {
    retry_period.saturating_add(minutes(5))
}
