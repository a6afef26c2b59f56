//! A dedupe store in the memory of one process.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    fmt,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreError, StoreFuture},
};

/// An in-memory dedupe store, for one process. It forgets everything at a restart.
///
/// When it is full it evicts the delivery that finished first, and logs a warning the first time.
/// It never evicts a running one: if all are running, a claim fails.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::dedupe::{ClaimOutcome, DedupeStore};
/// use tower_webhook::{delivery::{Claim, DeliveryKey}, store::MemoryStore};
///
/// # futures_executor::block_on(async {
/// let (store, minute) = (MemoryStore::with_capacity(1), Duration::from_mins(1));
/// let [first, second] = ["1", "2"].map(|id| Claim::new(DeliveryKey::new("forms", None, id), [0; 16]));
///
/// assert_eq!(store.claim(first, minute).await, Ok(ClaimOutcome::Granted));
/// assert!(store.claim(second, minute).await.is_err());
/// assert_eq!(store.complete(first, minute).await, Ok(true));
/// assert_eq!(store.claim(second, minute).await, Ok(ClaimOutcome::Granted));
/// # });
/// ```
pub struct MemoryStore {
    started: Instant,
    records: Mutex<Records>,
}

/// Nanoseconds since the store was made: half the size of an `Instant`, and it cannot overflow.
type Time = u64;

#[derive(Default)]
struct Records {
    capacity: usize,
    /// The fencing token and the end of the lease.
    running: HashMap<DeliveryKey, ([u8; 16], Time)>,
    /// The end of the retention.
    done: HashMap<DeliveryKey, Time>,
    /// The eviction order of `done`, oldest first. A forgotten key stays here, and counts towards
    /// the capacity.
    finished: VecDeque<(DeliveryKey, Time)>,
    has_warned: bool,
}

impl MemoryStore {
    /// Creates a store that holds up to `deliveries`, and at least 1. It allocates as they arrive,
    /// up to 400 bytes for each. The default is 1,000,000.
    pub fn with_capacity(deliveries: usize) -> Self {
        Self {
            started: Instant::now(),
            records: Mutex::new(Records {
                capacity: deliveries.max(1),
                ..Records::default()
            }),
        }
    }

    fn with<'a, T: Send + 'a>(
        &'a self,
        change: impl FnOnce(&mut Records, Time) -> Result<T, StoreError> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move {
            let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
            change(&mut records, after(0, self.started.elapsed()))
        })
    }
}

fn after(time: Time, duration: Duration) -> Time {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(Time::MAX))
}

impl Records {
    /// Marks the key as running under `claim` until `expiry`, if it is available to that claim.
    fn take(&mut self, claim: Claim, now: Time, expiry: Time) -> Result<ClaimOutcome, StoreError> {
        let Claim { key, token } = claim;
        if self.done.get(&key).is_some_and(|&expiry| expiry > now) {
            return Ok(ClaimOutcome::Done);
        }
        match self.running.get(&key) {
            Some(&(holder, expiry)) if holder != token && expiry > now => {
                return Ok(ClaimOutcome::Running);
            }
            Some(_) => {}
            None => self.make_room(now)?,
        }
        self.running.insert(key, (token, expiry));
        Ok(ClaimOutcome::Granted)
    }

    fn is_full(&self) -> bool {
        self.running.len() + self.finished.len() >= self.capacity
    }

    fn make_room(&mut self, now: Time) -> Result<(), StoreError> {
        // Evicting up to two entries for each claim outpaces arrivals, so no full sweep is needed.
        for _ in 0..2 {
            let is_full = self.is_full();
            let oldest = self.finished.front().copied();
            let Some((key, expiry)) = oldest.filter(|(_, expiry)| is_full || *expiry <= now) else {
                break;
            };
            self.finished.pop_front();
            if let Entry::Occupied(done) = self.done.entry(key)
                && *done.get() == expiry
            {
                done.remove();
                if expiry > now && !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!(
                        target: "tower_webhook",
                        capacity = self.capacity,
                        "the memory store is full, so it forgets its oldest deliveries early"
                    );
                }
            }
        }
        if self.is_full() {
            self.running.retain(|_, (_, expiry)| *expiry > now);
        }
        if self.is_full() {
            let capacity = self.capacity;
            return Err(StoreError::unavailable(format_args!(
                "all {capacity} deliveries in the memory store are running"
            )));
        }
        Ok(())
    }
}

impl DedupeStore for MemoryStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        self.with(move |records, now| records.take(claim, now, after(now, lease)))
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        self.with(move |records, now| {
            let expiry = after(now, retention);
            let is_available = records.take(claim, now, expiry)? == ClaimOutcome::Granted;
            if is_available {
                records.running.remove(&claim.key);
                records.done.insert(claim.key, expiry);
                records.finished.push_back((claim.key, expiry));
            }
            Ok(is_available)
        })
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        self.with(move |records, _| {
            let held = records.running.get(&claim.key);
            let is_held = held.is_some_and(|&(holder, _)| holder == claim.token);
            Ok(is_held && records.running.remove(&claim.key).is_some())
        })
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        self.with(move |records, now| {
            Ok(records.done.remove(&key).is_some_and(|expiry| expiry > now))
        })
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::with_capacity(1_000_000)
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
