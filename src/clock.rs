//! The wall clock and the monotonic clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

cfg_select! {
    // The standard library's clocks panic on `wasm32-unknown-unknown`.
    all(feature = "wasm", target_family = "wasm") => { use web_time as time; }
    _ => { use std::time; }
}

pub(crate) use time::Instant;

pub(crate) fn now() -> SystemTime {
    UNIX_EPOCH + time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The time since the Unix epoch, to within a few milliseconds. A clock that is set before 1970
/// reads as zero.
#[inline]
pub(crate) fn roughly_since_epoch() -> Duration {
    cfg_select! {
        // The precise clock would take a tenth of a small delivery's check.
        target_os = "linux" => {
            let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
            now.try_into().unwrap_or_default()
        }
        _ => time::UNIX_EPOCH.elapsed().unwrap_or_default(),
    }
}
