//! The wall clock and the monotonic clock. On `wasm32-unknown-unknown` the standard library's
//! clocks panic, so the feature `wasm` uses JavaScript's.

#[cfg(not(feature = "wasm"))]
use std::time;
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use time::Instant;
#[cfg(feature = "wasm")]
use web_time as time;

/// The time since the Unix epoch. A clock that is set before 1970 reads as zero.
#[inline]
pub(crate) fn since_epoch() -> std::time::Duration {
    time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(crate) fn now() -> SystemTime {
    UNIX_EPOCH + since_epoch()
}
