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

/// A dedupe store for one process. It forgets everything at a restart.
///
/// When it is full it forgets the delivery that finished first, and logs a warning the first time.
/// It never forgets a running one: if all are running, a claim fails.
pub struct MemoryStore {
    started: Instant,
    records: Mutex<Records>,
}

/// Nanoseconds since the store was made: half the size of an `Instant`, and it cannot overflow.
type Time = u64;

#[derive(Default)]
struct Records {
    capacity: usize,
    running: HashMap<DeliveryKey, ([u8; 16], Time)>,
    done: HashMap<DeliveryKey, Time>,
    /// What was put in `done`, oldest first. A forgotten key stays here, and counts as held.
    finished: VecDeque<(DeliveryKey, Time)>,
    has_warned: bool,
}

impl MemoryStore {
    /// A store that holds up to `deliveries`, and at least 1. Memory is taken as they arrive, up to
    /// 400 bytes for each. The default is 1,000,000.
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
    /// Removes the claim if it holds, and gives whether it did.
    fn end(&mut self, claim: Claim, now: Time) -> bool {
        let holds = |&(token, expiry): &_| token == claim.token && expiry > now;
        self.running.get(&claim.key).is_some_and(holds) && self.running.remove(&claim.key).is_some()
    }

    fn is_full(&self) -> bool {
        self.running.len() + self.finished.len() >= self.capacity
    }

    fn make_room(&mut self, now: Time) -> Result<(), StoreError> {
        // Two for each claim outpaces the arrivals, without a pause for a sweep.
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
    fn claim(&self, Claim { key, token }: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        self.with(move |records, now| {
            if records.done.get(&key).is_some_and(|&expiry| expiry > now) {
                return Ok(ClaimOutcome::Done);
            }
            match records.running.get(&key) {
                Some(&(_, expiry)) if expiry > now => return Ok(ClaimOutcome::Running),
                Some(_) => {}
                None => records.make_room(now)?,
            }
            records.running.insert(key, (token, after(now, lease)));
            Ok(ClaimOutcome::Granted)
        })
    }

    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool> {
        self.with(move |records, now| {
            let held = records.end(claim, now);
            if held {
                records
                    .running
                    .insert(claim.key, (claim.token, after(now, lease)));
            }
            Ok(held)
        })
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        self.with(move |records, now| {
            let held = records.end(claim, now);
            if held {
                let expiry = after(now, retention);
                records.done.insert(claim.key, expiry);
                records.finished.push_back((claim.key, expiry));
            }
            Ok(held)
        })
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        self.with(move |records, now| Ok(records.end(claim, now)))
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
