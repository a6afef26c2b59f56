use std::{error::Error, fmt, pin::Pin, time::Duration};

/// What a store's methods return: `Box::pin(async move { … })`.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Why a store could not do what was asked. It holds no password and no body, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What a [`StoreError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, too slow or full, or it refused the call.
    Unavailable,
    /// The URL is malformed, or names a store whose feature is off.
    InvalidUrl,
    /// The text is not a [`DeliveryKey`](crate::delivery::DeliveryKey).
    InvalidKey,
    /// The database is set up to lose commits in a crash.
    NotDurable,
    /// The database has no tables of this crate, or holds data that it did not write.
    UnknownFormat,
    /// A later release wrote the tables.
    NewerFormat,
    /// The claim's lease ran out, so the delivery may be someone else's by now.
    LeaseLost,
}

impl StoreError {
    /// An error for a store of your own. `message` is logged, so keep secrets out of it.
    pub fn new(kind: StoreErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// Keeps only the cause's message: a driver's `Debug` output can quote a whole row.
    pub(crate) fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(StoreErrorKind::Unavailable, cause)
    }

    /// What the error is about.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    pub(crate) fn log(&self, action: &'static str) {
        tracing::error!(target: "tower_webhook", error = ?self.message, "cannot {action}");
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for StoreError {}

/// Gives up on a store call after `limit`. The call may still take effect.
pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
        Err(StoreError::unavailable(format_args!(
            "the store did not answer within {limit:?}"
        )))
    })
}
