//! One bound on the unverified bytes that a layer and its clones hold.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// What each request may hold outside the budget, so that a flood cannot refuse an ordinary
/// delivery. Standard Webhooks asks senders to stay under 20 KB.
const FREE_BYTES: usize = 64 * 1024;

#[derive(Clone, Default)]
pub(super) struct Budget {
    used: Arc<AtomicUsize>,
}

/// One request's share of a budget, which returns to it on drop.
#[derive(Default)]
pub(super) struct Reservation(Option<(Budget, usize)>);

impl Reservation {
    /// Grows to cover a body of `len` bytes, if all requests together then stay within `limit`.
    #[inline]
    pub(super) fn cover(&mut self, len: usize, budget: &Budget, limit: usize) -> bool {
        if len <= FREE_BYTES {
            return true;
        }
        let (budget, held) = self.0.get_or_insert_with(|| (budget.clone(), 0));
        let more = (len - FREE_BYTES).saturating_sub(*held);
        let add = |used: usize| used.checked_add(more).filter(|&total| total <= limit);
        let fits = budget
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_ok();
        if fits {
            *held += more;
        }
        fits
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if let Some((budget, held)) = &self.0 {
            budget.used.fetch_sub(*held, Ordering::Relaxed);
        }
    }
}
