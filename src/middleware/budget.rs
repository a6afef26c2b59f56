//! The memory budget: one limit on the memory of all requests that wait in a layer and its clones.
//!
//! When it is reached, the unverified request that has waited longest is evicted. Refusing the
//! newcomer instead would let a few stalled uploads shut every sender out.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::Waker,
};

use http::request::Parts;

/// The bytes of a request's path, query and headers.
#[inline]
pub(crate) fn head_len(Parts { uri, headers, .. }: &Parts) -> usize {
    let lines = headers
        .iter()
        .map(|(name, line)| name.as_str().len() + line.len());
    uri.path_and_query().map_or(0, |it| it.as_str().len()) + lines.sum::<usize>()
}

/// The queue that a waiting request is in. Heads and uploads have separate queues, so that a flood
/// of one kind does not evict the other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// Headers with little or no body, which cost an attacker next to nothing to send.
    Head,
    /// An unverified body that is still arriving, or that waits for its keys.
    Upload,
    /// A complete body that waits only for CPU time. It is never evicted.
    Hashing,
    /// A verified delivery that the inner service has not read yet. It is never evicted.
    Verified,
}

#[derive(Default)]
pub(super) struct Budget {
    pub(super) limit: usize,
    /// Bytes in use, by class. They are written under the lock, and are atomic so that a request
    /// that never waits can read them without it.
    totals: [AtomicUsize; 4],
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// By class, then by ticket. Tickets increase, so the request that has waited longest comes
    /// first.
    waiting: [BTreeMap<u64, (usize, Waker)>; 4],
    last_ticket: u64,
}

/// The bytes that one request has reserved. They are released on drop.
#[derive(Default)]
pub(super) struct Reservation(Option<(Arc<Budget>, Class, u64)>);

impl Budget {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            ..Self::default()
        })
    }

    /// Returns `true` if `bytes` fit beside the requests that cannot be evicted. One request alone
    /// always fits. Only an unverified body is refused for bodies that are being hashed.
    #[inline]
    pub(super) fn has_room(&self, class: Class, bytes: impl FnOnce() -> usize) -> bool {
        let mut kept = self.total(Class::Verified);
        if matches!(class, Class::Upload | Class::Hashing) {
            kept += self.total(Class::Hashing);
        }
        kept == 0 || kept.saturating_add(bytes()) <= self.limit
    }

    /// Reserves `bytes`, and evicts other requests to make room. `waker` is woken if this
    /// reservation is evicted in turn.
    pub(super) fn reserve(
        self: &Arc<Self>,
        class: Class,
        bytes: usize,
        waker: &Waker,
    ) -> Reservation {
        let (mut queues, mut evicted) = (self.lock(), Vec::new());
        while self.sum().saturating_add(bytes) > self.limit {
            let heads = self.total(Class::Head) + if class == Class::Head { bytes } else { 0 };
            // Heads are evicted first only while they use over a quarter of the budget.
            let order = match heads > self.limit / 4 {
                true => [Class::Head, Class::Upload],
                false => [Class::Upload, Class::Head],
            };
            let oldest = |it: Class| Some((it, *queues.waiting[it as usize].keys().next()?));
            let Some((loser, ticket)) = order.into_iter().find_map(oldest) else {
                break;
            };
            evicted.extend(self.remove(&mut queues, loser, ticket));
        }
        queues.last_ticket += 1;
        let ticket = queues.last_ticket;
        queues.waiting[class as usize].insert(ticket, (bytes, waker.clone()));
        self.totals[class as usize].fetch_add(bytes, Relaxed);
        drop(queues);
        evicted.into_iter().for_each(Waker::wake);
        Reservation(Some((self.clone(), class, ticket)))
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn total(&self, class: Class) -> usize {
        self.totals[class as usize].load(Relaxed)
    }

    fn sum(&self) -> usize {
        self.totals.iter().map(|total| total.load(Relaxed)).sum()
    }

    fn remove(&self, queues: &mut Queues, class: Class, ticket: u64) -> Option<Waker> {
        let (bytes, waker) = queues.waiting[class as usize].remove(&ticket)?;
        self.totals[class as usize].fetch_sub(bytes, Relaxed);
        Some(waker)
    }
}

impl Reservation {
    #[inline]
    pub(super) fn class(&self) -> Option<Class> {
        self.0.as_ref().map(|(_, class, _)| *class)
    }

    /// Reserves `bytes` for a waiting request, or updates its reservation. Returns `false` if it
    /// was evicted or there is no room.
    pub(super) fn hold(
        &mut self,
        budget: &Arc<Budget>,
        class: Class,
        bytes: usize,
        waker: &Waker,
    ) -> bool {
        if let Some((_, held_as, ticket)) = &self.0 {
            match budget.lock().waiting[*held_as as usize].get_mut(ticket) {
                Some((held, known)) if (*held_as, *held) == (class, bytes) => {
                    known.clone_from(waker);
                    return true;
                }
                // The buffer has doubled, which a client that only trickles bytes cannot fake. The
                // request moves to the back of the eviction queue.
                Some(_) => {}
                None => return false,
            }
        }
        self.release();
        let has_room = budget.has_room(class, || bytes);
        if has_room {
            *self = budget.reserve(class, bytes, waker);
        }
        has_room
    }

    #[inline]
    pub(super) fn release(&mut self) {
        if let Some((budget, class, ticket)) = self.0.take() {
            // A waker may own its task, so it is dropped only once the lock is free.
            let _waker = budget.remove(&mut budget.lock(), class, ticket);
        }
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
