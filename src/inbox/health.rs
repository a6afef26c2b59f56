//! Whether an inbox can take deliveries, and whether anything is handling them.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::time::Instant;

use crate::delivery::StoreError;

/// The result of [`Inbox::health`](super::Inbox::health).
///
/// ```
/// # use std::sync::Arc;
/// # use tower_webhook::inbox::Inbox;
/// # #[cfg(feature = "sqlite")]
/// # use tower_webhook::store::SqlStore;
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let inbox = Inbox::new(Arc::new(SqlStore::connect(&url).await?), "forms");
///
/// let health = inbox.health().await;
/// assert_eq!(health.store, Ok(()));
/// // No worker has been started.
/// assert!(!health.worker_is_alive && !health.is_ok());
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// `Ok` if the store responded in time and is writable.
    pub store: Result<(), StoreError>,
    /// Whether a worker that was made from this inbox, or a clone of it, is running and not stuck.
    pub worker_is_alive: bool,
}

impl Health {
    /// Returns `true` if the store answers and a worker is alive. A process that runs no worker
    /// should look at [`store`](Self::store) alone.
    pub fn is_ok(&self) -> bool {
        self.store.is_ok() && self.worker_is_alive
    }
}

/// The heartbeats of an inbox's workers.
#[derive(Default)]
pub(super) struct Heartbeats(Mutex<Vec<Weak<Heartbeat>>>);

/// The time of a worker's last beat, and how long a beat is valid. A worker that stops drops it.
pub(super) struct Heartbeat(Mutex<Instant>, Duration);

impl Heartbeats {
    pub(super) fn add(&self, valid_for: Duration) -> Arc<Heartbeat> {
        let heartbeat = Arc::new(Heartbeat(Mutex::new(Instant::now()), valid_for));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|heartbeat| heartbeat.strong_count() > 0);
        all.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    pub(super) fn any_is_alive(&self) -> bool {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter_map(Weak::upgrade).any(|heartbeat| {
            let last = heartbeat.0.lock().unwrap_or_else(PoisonError::into_inner);
            last.elapsed() < heartbeat.1
        })
    }
}

impl Heartbeat {
    pub(super) fn beat(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }
}
