//! What a database's error means for the call that got it, and for an operator.

use crate::delivery::{StoreError, error::StoreErrorKind};

pub(crate) const USE_THE_PRIMARY: &str =
    "connect to the primary, as a role whose default_transaction_read_only is off";

const FREE_SPACE: &str = "if the database's disk is full, free some space on it or enlarge it; even finishing a \
    delivery needs a little, and all goes on by itself once there is room";

#[derive(Clone, Copy)]
#[cfg_attr(
    not(feature = "postgres"),
    expect(dead_code, reason = "a file has no connection to break")
)]
pub(crate) enum ErrorClass {
    /// The connection is dead. A new one may work.
    Connection,
    /// The server takes no writes. After a failover, a new connection may reach the new primary.
    ReadOnly,
    /// The default isolation has been raised since the start.
    Isolation,
    Full,
    InvalidData,
    /// An operator must do this.
    Misconfigured(&'static str),
    Other,
}

impl ErrorClass {
    /// Converts `error` to a `StoreError` that says how to fix it, if that is known.
    pub(super) fn explain(self, error: sqlx::Error) -> StoreError {
        let (kind, message) = match self {
            Self::Misconfigured(remedy) => {
                (StoreErrorKind::Misconfigured, format!("{error}: {remedy}"))
            }
            Self::ReadOnly => (
                StoreErrorKind::Misconfigured,
                format!("{error}: {USE_THE_PRIMARY}"),
            ),
            Self::Full => (
                StoreErrorKind::Unavailable,
                format!("{error}: {FREE_SPACE}"),
            ),
            Self::InvalidData => (StoreErrorKind::InvalidData, error.to_string()),
            // This is how sqlx reports a server that refuses connections, or never answers one.
            _ if matches!(error, sqlx::Error::PoolTimedOut) => (
                StoreErrorKind::Unavailable,
                "cannot connect to the database: it is down or unreachable".to_owned(),
            ),
            _ => (StoreErrorKind::Unavailable, error.to_string()),
        };
        StoreError::new(kind, message).with_source(error)
    }
}
