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
    /// A verified delivery that waits for the inner service. It is never evicted.
    Verified,
}

#[derive(Clone)]
pub(super) struct Budget {
    pub(super) limit: usize,
    ledger: Arc<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// Bytes in use, by class. They are written under the lock, and are atomic so that a request
    /// that never waits can read them without it.
    totals: [AtomicUsize; 4],
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// By class, then by ticket. Tickets increase, so the request that has waited longest comes
    /// first.
    claims: [BTreeMap<u64, (usize, Waker)>; 4],
    last_ticket: u64,
}

/// The bytes that one request has reserved. They are released on drop.
#[derive(Default)]
pub(super) struct Reservation(Option<(Arc<Ledger>, Class, u64)>);

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        let ledger = Arc::default();
        Self { limit, ledger }
    }

    /// Returns `true` if `bytes` fit beside the requests that cannot be evicted. One request alone
    /// always fits. Only an unverified body is refused for bodies that are being hashed.
    #[inline]
    pub(super) fn has_room(&self, class: Class, bytes: usize) -> bool {
        let mut kept = self.ledger.total(Class::Verified);
        if matches!(class, Class::Upload | Class::Hashing) {
            kept += self.ledger.total(Class::Hashing);
        }
        kept == 0 || kept.saturating_add(bytes) <= self.limit
    }

    /// Reserves `bytes`, and evicts other requests to make room. `waker` is woken if this
    /// reservation is evicted in turn.
    pub(super) fn claim(&self, class: Class, bytes: usize, waker: &Waker) -> Reservation {
        let (ledger, mut evicted) = (&self.ledger, Vec::new());
        let mut queues = ledger.lock();
        while ledger.sum().saturating_add(bytes) > self.limit {
            let heads = ledger.total(Class::Head) + if class == Class::Head { bytes } else { 0 };
            // Heads are evicted first only while they use over a quarter of the budget.
            let order = match heads > self.limit / 4 {
                true => [Class::Head, Class::Upload],
                false => [Class::Upload, Class::Head],
            };
            let oldest = |it: Class| Some((it, *queues.claims[it as usize].keys().next()?));
            let Some((loser, ticket)) = order.into_iter().find_map(oldest) else {
                break;
            };
            evicted.extend(ledger.remove(&mut queues, loser, ticket));
        }
        queues.last_ticket += 1;
        let ticket = queues.last_ticket;
        queues.claims[class as usize].insert(ticket, (bytes, waker.clone()));
        ledger.totals[class as usize].fetch_add(bytes, Relaxed);
        drop(queues);
        evicted.into_iter().for_each(Waker::wake);
        Reservation(Some((ledger.clone(), class, ticket)))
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
        budget: &Budget,
        class: Class,
        bytes: usize,
        waker: &Waker,
    ) -> bool {
        if let Some((ledger, held_as, ticket)) = &self.0 {
            match ledger.lock().claims[*held_as as usize].get_mut(ticket) {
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
        let has_room = budget.has_room(class, bytes);
        if has_room {
            *self = budget.claim(class, bytes, waker);
        }
        has_room
    }

    #[inline]
    pub(super) fn release(&mut self) {
        if let Some((ledger, class, ticket)) = self.0.take() {
            // A waker may own its task, so it is dropped only once the lock is free.
            let _waker = ledger.remove(&mut ledger.lock(), class, ticket);
        }
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

impl Ledger {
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
        let (bytes, waker) = queues.claims[class as usize].remove(&ticket)?;
        self.totals[class as usize].fetch_sub(bytes, Relaxed);
        Some(waker)
    }
}
