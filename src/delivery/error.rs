//! The errors of any store.

use std::{error::Error, fmt, pin::Pin};

use super::throttle;

/// What a store's methods return: `Box::pin(async move { … })`.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Why a store could not do what was asked. It holds no password and no body, so it is safe to log.
///
/// ```
/// use tower_webhook::store::{StoreError, StoreErrorKind};
///
/// let error = StoreError::new(StoreErrorKind::Unavailable, "the disk is full");
/// assert_eq!(error.kind(), StoreErrorKind::Unavailable);
/// assert_eq!(error.to_string(), "the disk is full");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What a [`StoreError`] is about. That type has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, too slow or full, or it refused the call.
    Unavailable,
    /// The URL is malformed, or names a store whose feature is off.
    InvalidUrl,
    /// The store is set up so that it cannot work: it is read-only, a password or a right is
    /// missing, or a pooler is too old. The message names the remedy.
    Misconfigured,
    /// The store works, but refused what one of the call's deliveries holds. The inbox then splits
    /// the batch, so that the others are stored.
    InvalidData,
    /// The database is set up to lose commits in a crash.
    NotDurable,
    /// The database has no tables of this crate, or holds data that it did not write.
    UnknownFormat,
    /// A later release wrote the tables.
    NewerFormat,
    /// The claim has ended: the delivery is done, or another worker has taken it.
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

impl Error for StoreError {}
