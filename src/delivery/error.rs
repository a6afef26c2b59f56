//! The errors of any store.

use std::{error::Error, fmt, panic::AssertUnwindSafe, pin::Pin, sync::Arc};

use super::throttle;

/// The future that a store's methods return: `Box::pin(async move { … })`.
///
/// ```
/// use tower_webhook::store::StoreFuture;
///
/// fn ping() -> StoreFuture<'static, ()> {
///     Box::pin(async move { Ok(()) })
/// }
/// assert_eq!(futures_executor::block_on(ping()), Ok(()));
/// ```
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// An error from a store. It holds no password and no body, so it is safe to log.
///
/// Its [`source`](Error::source) is the driver's own error, whose `Debug` output may quote a row.
///
/// ```
/// use tower_webhook::store::{StoreError, StoreErrorKind};
///
/// let error = StoreError::new(StoreErrorKind::Unavailable, "the disk is full");
/// assert_eq!(error.kind(), StoreErrorKind::Unavailable);
/// assert_eq!(error.to_string(), "the disk is full");
/// ```
#[derive(Clone)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
    source: Option<Arc<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>>,
}

/// The category of a [`StoreError`].
///
/// ```
/// use tower_webhook::store::{StoreError, StoreErrorKind};
///
/// /// At start-up, wait for a database that is down, but not for one that needs an operator.
/// fn is_transient(error: &StoreError) -> bool {
///     error.kind() == StoreErrorKind::Unavailable
/// }
///
/// assert!(is_transient(&StoreError::new(StoreErrorKind::Unavailable, "connection refused")));
/// assert!(!is_transient(&StoreError::new(StoreErrorKind::Misconfigured, "wrong password")));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, too slow or full, or it refused the call.
    Unavailable,
    /// The URL is malformed, or names a store whose feature is off.
    InvalidUrl,
    /// The store is read-only, a password or a privilege is missing, or a pooler is too old. The
    /// message says how to fix it.
    Misconfigured,
    /// The database is set up to lose commits in a crash.
    NotDurable,
    /// The database has no tables of this crate, or holds data that it did not write.
    UnknownFormat,
    /// A later release wrote the tables.
    NewerFormat,
    /// The claim has ended: the delivery is done, or another worker has taken it.
    LeaseLost,
    /// The store works, but rejected the content of one of the call's deliveries. The inbox then
    /// splits the batch, so that the others are stored.
    InvalidData,
}

impl StoreError {
    /// Creates an error, for a store of your own. `message` is logged, so keep secrets out of it.
    pub fn new(kind: StoreErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            source: None,
        }
    }

    /// Adds the error that caused it.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    pub(crate) fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(StoreErrorKind::Unavailable, cause)
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn caused_by(cause: impl Error + Send + Sync + 'static) -> Self {
        Self::unavailable(&cause).with_source(cause)
    }

    /// Returns the error's category.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// Logs "cannot {action}", rate-limited for each action.
    pub(crate) fn log(&self, action: &'static str) {
        if let Some(suppressed) = throttle::may_log(action) {
            tracing::error!(target: "tower_webhook", error = ?self.message, suppressed, "cannot {action}");
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreError")
            .field("kind", &self.kind)
            .field("message", &self.message)
            .finish_non_exhaustive()
    }
}

impl PartialEq for StoreError {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

impl Eq for StoreError {}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}
