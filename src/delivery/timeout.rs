//! Time limits on calls to a store.

use std::{pin::pin, time::Duration};

use super::StoreError;

/// Well below the 10 to 15 s that most senders wait, and well above a commit.
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(2);

const STEPS: u32 = 8;

/// Gives up on a store call after `limit`. The call may still take effect.
///
/// The limit is waited out in steps. While handlers block the runtime's threads the call cannot
/// make progress, and such a stall then costs it one step instead of all its time.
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
