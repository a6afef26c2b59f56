//! Durations as the stores keep them.

use std::time::Duration;

/// A thousand years: effectively forever, and far from overflowing a store's clock.
const MAX_MILLIS: i64 = 1000 * 365 * 24 * 60 * 60 * 1000;

pub(super) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).map_or(MAX_MILLIS, |millis| millis.min(MAX_MILLIS))
}
