//! The keys of the deliveries that are running in this process.
//!
//! The store knows them too, but only while their leases are renewed. Handlers that block the
//! runtime's threads stop the renewals, and a retry would then run beside the first attempt.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::delivery::DeliveryKey;

#[derive(Debug, Default)]
pub(super) struct RunningKeys(Mutex<HashSet<DeliveryKey>>);

/// Marks its key as running until it is dropped.
pub(super) struct RunningGuard<'a>(&'a RunningKeys, DeliveryKey);

impl RunningKeys {
    /// Returns `None` if `key` is running already.
    pub(super) fn enter(&self, key: DeliveryKey) -> Option<RunningGuard<'_>> {
        let is_new = self.lock().insert(key);
        is_new.then(|| RunningGuard(self, key))
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<DeliveryKey>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for RunningGuard<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}
