//! One bound on the memory of all the requests that wait in a layer and its clones.
//!
//! When it is reached, the unverified request that has waited longest is evicted. Refusing the
//! newcomer instead would let a few stalled uploads shut every sender out.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Waker,
};

#[derive(Clone, Default)]
pub(super) struct Budget(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// Bytes and wakers by ticket, so the longest wait comes first.
    unverified: BTreeMap<u64, (usize, Waker)>,
    unverified_bytes: usize,
    verified_bytes: usize,
    last_ticket: u64,
}

/// One request's share of a budget, which returns to it on drop.
#[derive(Default)]
pub(super) struct Share(Option<(Budget, Claim)>);

enum Claim {
    Unverified { ticket: u64 },
    Verified { bytes: usize },
}

impl Share {
    /// Counts an unverified request that waits with `bytes`. Returns `false` if it has been evicted,
    /// or if verified deliveries leave no room. An eviction wakes `waker`.
    pub(super) fn hold(
        &mut self,
        budget: &Budget,
        limit: usize,
        bytes: usize,
        waker: &Waker,
    ) -> bool {
        if let Some((_, Claim::Unverified { ticket })) = &self.0 {
            match budget.lock().unverified.get_mut(ticket) {
                Some((held, known)) if *held == bytes => {
                    known.clone_from(waker);
                    return true;
                }
                // A buffer grows by doubling. That is progress, which a trickle cannot fake, so
                // the wait starts anew.
                Some(_) => {}
                None => return false,
            }
        }
        self.claim(budget, limit, bytes, Some(waker))
    }

    /// Counts a verified delivery, which is never evicted. Returns `false` if there is no room.
    pub(super) fn hold_verified(&mut self, budget: &Budget, limit: usize, bytes: usize) -> bool {
        matches!(self.0, Some((_, Claim::Verified { .. })))
            || self.claim(budget, limit, bytes, None)
    }

    #[inline]
    pub(super) fn release(&mut self) {
        match self.0.take() {
            Some((budget, Claim::Unverified { ticket })) => {
                // A waker may own its task, so it is dropped only once the lock is free.
                let _waker = budget.lock().remove(ticket);
            }
            Some((budget, Claim::Verified { bytes })) => budget.lock().verified_bytes -= bytes,
            None => {}
        }
    }

    fn claim(
        &mut self,
        budget: &Budget,
        limit: usize,
        bytes: usize,
        waker: Option<&Waker>,
    ) -> bool {
        self.release();
        let mut ledger = budget.lock();
        // A request that is alone always fits, so no budget is too small for the cap.
        let room = match limit.checked_sub(ledger.verified_bytes.saturating_add(bytes)) {
            None if ledger.verified_bytes > 0 => return false,
            room => room.unwrap_or(0),
        };
        let mut evicted = Vec::new();
        while ledger.unverified_bytes > room
            && let Some(&oldest) = ledger.unverified.keys().next()
        {
            evicted.extend(ledger.remove(oldest));
        }
        self.0 = Some((budget.clone(), ledger.add(bytes, waker)));
        drop(ledger);
        evicted.into_iter().for_each(Waker::wake);
        true
    }
}

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

impl Budget {
    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    fn add(&mut self, bytes: usize, waker: Option<&Waker>) -> Claim {
        let Some(waker) = waker else {
            self.verified_bytes += bytes;
            return Claim::Verified { bytes };
        };
        self.last_ticket += 1;
        self.unverified
            .insert(self.last_ticket, (bytes, waker.clone()));
        self.unverified_bytes += bytes;
        Claim::Unverified {
            ticket: self.last_ticket,
        }
    }

    fn remove(&mut self, ticket: u64) -> Option<Waker> {
        let (bytes, waker) = self.unverified.remove(&ticket)?;
        self.unverified_bytes -= bytes;
        Some(waker)
    }
}
