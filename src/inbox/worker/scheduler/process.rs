//! Lets a suspect run alone among all the workers of a process, which a crash ends together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

/// A worker has the [`Quarantine`].
const TAKEN: usize = 1 << (usize::BITS - 1);
/// Only that worker gets permits.
const CLOSED: usize = TAKEN >> 1;

/// The number of running handlers, with the bits above.
#[derive(Default)]
pub(crate) struct Process(AtomicUsize);

/// Counts one running handler.
pub(super) struct Permit(Arc<Process>);

/// The right to run a suspect, which one worker has at a time. It closes the process to other jobs.
pub(super) struct Quarantine(Arc<Process>);

impl Process {
    pub(super) fn is_closed(&self) -> bool {
        self.0.load(SeqCst) & CLOSED != 0
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.0.load(SeqCst) & !(TAKEN | CLOSED) == 0
    }

    pub(super) fn quarantine(self: &Arc<Self>) -> Option<Quarantine> {
        let take = |state| (state & TAKEN == 0).then_some(state | TAKEN | CLOSED);
        let taken = self.0.try_update(SeqCst, SeqCst, take);
        taken.ok().map(|_| Quarantine(self.clone()))
    }

    pub(super) fn permit(self: &Arc<Self>, quarantine: Option<&Quarantine>) -> Option<Permit> {
        let add = |state| (quarantine.is_some() || state & CLOSED == 0).then_some(state + 1);
        let added = self.0.try_update(SeqCst, SeqCst, add);
        added.ok().map(|_| Permit(self.clone()))
    }
}

impl Quarantine {
    /// Lets other jobs start again, but no other suspect.
    pub(super) fn open(&self) {
        self.0.0.fetch_and(!CLOSED, SeqCst);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

impl Drop for Quarantine {
    fn drop(&mut self) {
        self.0.0.fetch_and(!(TAKEN | CLOSED), SeqCst);
    }
}
