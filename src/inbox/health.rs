//! Whether an inbox can take deliveries, and whether anything is handling them.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use tokio::time::Instant;

use super::Pause;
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
    /// `Ok` if the store responded in time and is writable, no worker's last call to it failed, and
    /// no delivery is held in memory for it.
    pub store: Result<(), StoreError>,
    /// Whether a worker that was made from this inbox, or a clone of it, is running and not stuck.
    pub worker_is_alive: bool,
    /// What an operator has paused. It does not count against [`is_ok`](Self::is_ok), since a
    /// restart would not lift it.
    pub pauses: Vec<Pause>,
}

impl Health {
    /// Returns `true` if the store answers and a worker is alive. A process that runs no worker
    /// should look at [`store`](Self::store) alone.
    pub fn is_ok(&self) -> bool {
        self.store.is_ok() && self.worker_is_alive
    }
}

/// A worker's loop runs several times a second, unless its thread is blocked.
const MAX_SILENCE: Duration = Duration::from_secs(12);

/// The heartbeats of an inbox's workers.
#[derive(Default)]
pub(super) struct Heartbeats(Mutex<Vec<Weak<Heartbeat>>>);

#[derive(Default)]
pub(super) struct Heartbeat {
    /// `None` once the worker has stopped.
    last: Mutex<Option<Instant>>,
    /// The error of the worker's last call. A full disk fails those calls, but passes a ping.
    error: Mutex<Option<StoreError>>,
}

impl Heartbeats {
    pub(super) fn add(&self) -> Arc<Heartbeat> {
        let (heartbeat, mut all) = (Arc::default(), lock(&self.0));
        all.retain(|heartbeat| heartbeat.strong_count() > 0);
        all.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    /// Returns, for each worker that is alive, how its last call to the store went.
    pub(super) fn of_live_workers(&self) -> Vec<Result<(), StoreError>> {
        let is_alive =
            |it: &Arc<Heartbeat>| lock(&it.last).is_some_and(|last| last.elapsed() < MAX_SILENCE);
        let all = lock(&self.0);
        let alive = all.iter().filter_map(Weak::upgrade).filter(is_alive);
        alive
            .map(|it| lock(&it.error).clone().map_or(Ok(()), Err))
            .collect()
    }
}

impl Heartbeat {
    pub(super) fn beat(&self) {
        *lock(&self.last) = Some(Instant::now());
    }

    pub(super) fn stop(&self) {
        *lock(&self.last) = None;
    }

    pub(super) fn set_error(&self, error: Option<&StoreError>) {
        *lock(&self.error) = error.cloned();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
