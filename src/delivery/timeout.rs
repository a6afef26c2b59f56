//! Timeouts for calls to a store.

use std::{pin::pin, time::Duration};

use super::StoreError;

/// Well below the 10 to 15 s that most senders wait, and well above a commit.
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(2);

const STEPS: u32 = 8;

/// The time allowed for `bytes` to travel to or from the store: enough for a link of 8 Mbit/s.
#[cfg(feature = "inbox")]
pub(crate) fn transfer_time(bytes: usize) -> Duration {
    Duration::from_micros(bytes as u64)
}

/// Fails a store call after `limit`. The call may still take effect.
///
/// The limit is split into several timers. While handlers block the runtime's threads the call
/// cannot make progress, and such a stall then uses up one timer instead of the whole limit.
pub(crate) async fn with_timeout<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let mut call = pin!(call);
    for _ in 0..STEPS {
        if let Ok(result) = tokio::time::timeout(limit / STEPS, &mut call).await {
            return result;
        }
    }
    Err(StoreError::unavailable(format_args!(
        "the store did not answer within {limit:?}"
    )))
}
