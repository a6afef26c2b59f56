//! The keys of the deliveries that are running in this process.
//!
//! The store knows them too, but only while their leases are renewed. Handlers that block the
//! runtime's threads stop the renewals, and a retry would then run beside the first attempt.

use std::{
    collections::HashSet,
    mem::DropGuard,
    sync::{Mutex, PoisonError},
};

use crate::delivery::DeliveryKey;

#[derive(Debug, Default)]
pub(super) struct RunningKeys(Mutex<HashSet<DeliveryKey>>);

impl RunningKeys {
    /// Marks `key` as running until the result is dropped. Returns `None` if it is running already.
    pub(super) fn enter(&self, key: DeliveryKey) -> Option<impl Sized> {
        let keys = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = keys().insert(key);
        is_new.then(|| DropGuard::new(key, move |key| _ = keys().remove(&key)))
    }
}
