//! Bounds the memory of the verified bodies that a dedupe layer or an inbox holds.
//!
//! A captured delivery can be replayed any number of times, so verification alone bounds nothing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Large bodies may fill half of it, which holds five of GitHub's largest deliveries.
pub(crate) const DEFAULT_BUDGET: usize = 256 * MIB;

/// Charged for a request's task and bookkeeping, so that empty ones are bounded too.
const OVERHEAD: usize = 4 * KIB;

#[derive(Debug)]
pub(crate) struct Budget {
    total: usize,
    used: AtomicUsize,
}

/// One delivery's part of a budget. Dropping it frees that part.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(total: usize) -> Arc<Self> {
        let used = AtomicUsize::new(0);
        Arc::new(Self { total, used })
    }

    pub(crate) fn reservation(self: &Arc<Self>) -> Reservation {
        let budget = self.clone();
        Reservation { budget, bytes: 0 }
    }

    /// Larger bodies must leave more free, so that they cannot crowd out smaller ones.
    fn ceiling_for(&self, len: usize) -> usize {
        if len > MIB {
            self.total / 2
        } else if len > 64 * KIB {
            self.total / 4 * 3
        } else {
            self.total
        }
    }
}

impl Reservation {
    /// Grows the reservation to cover a request of `len` bytes. Returns `false` if the budget has
    /// no room.
    pub(crate) fn grow_to(&mut self, len: usize) -> bool {
        let ceiling = self.budget.ceiling_for(len);
        // The cap lets a body that is larger than the budget pass, one at a time.
        let wanted = len.saturating_add(OVERHEAD).min(ceiling - ceiling / 4);
        let more = wanted.saturating_sub(self.bytes);
        let add = |used: usize| used.checked_add(more).filter(|&used| used <= ceiling);
        let fits = more == 0 || self.budget.used.try_update(Relaxed, Relaxed, add).is_ok();
        if fits {
            self.bytes += more;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
