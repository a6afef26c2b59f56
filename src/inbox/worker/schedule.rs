//! Every delivery that a worker holds, from its claim until its outcome is recorded.
//!
//! This is the worker's only shared state. It decides what to claim and what to start, and does no
//! I/O itself.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};

use super::{
    lanes::{Lanes, Tenant, tenant_of},
    prefetch::{MAX_WAIT, Prefetch},
};
use crate::{
    delivery::Claim,
    inbox::{
        JobOutcome,
        backend::{ClaimRequest, Claimed, Update},
        job::CommitProgress,
    },
};

/// The most bytes that may wait for a slot before another claim is made.
const MAX_WAITING_BYTES: usize = 16 * 1024 * 1024;

pub(super) struct Schedule {
    concurrency: usize,
    lanes: Lanes,
    prefetch: Prefetch,
    held: HashMap<Claim, Held>,
    unrecorded: Outcomes,
    /// The suspect that is running, or whose outcome is not recorded yet.
    suspect: Option<Claim>,
    /// The round-robin cursor: the tenant that the last claim served last.
    last_tenant: String,
    /// Whether anything may have come due since the last claim began.
    maybe_due: bool,
    /// The tenants that the last claim left out.
    skipped: Vec<String>,
    is_claiming: bool,
    is_stopping: bool,
}

/// A claimed delivery, whether it is waiting, running or finished but not recorded.
struct Held {
    /// When the lease was last requested, so that it expires here no later than in the store.
    leased_at: Instant,
    /// Set while the handler runs.
    stop: Option<oneshot::Sender<JobOutcome>>,
    commit: Arc<CommitProgress>,
    /// Its end may let the next delivery with its order key run.
    is_ordered: bool,
    is_lost: bool,
}

/// A job that has been given a slot.
pub(super) struct Started {
    pub(super) tenant: Tenant,
    pub(super) claimed: Claimed,
    /// Says why the handler must stop.
    pub(super) stopped: oneshot::Receiver<JobOutcome>,
}

/// What to tell the store about a job.
pub(super) enum Disposition {
    Done(Claim),
    /// Its handler never started.
    Released(Claim),
    Failed(Update),
}

#[derive(Default)]
pub(super) struct Outcomes {
    pub(super) done: Vec<Claim>,
    pub(super) released: Vec<Claim>,
    pub(super) failed: Vec<Update>,
}

impl Schedule {
    pub(super) fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            lanes: Lanes::new(concurrency),
            prefetch: Prefetch::default(),
            held: HashMap::new(),
            unrecorded: Outcomes::default(),
            suspect: None,
            last_tenant: String::new(),
            maybe_due: true,
            skipped: Vec::new(),
            is_claiming: false,
            is_stopping: false,
        }
    }

    pub(super) fn mark_maybe_due(&mut self) {
        self.maybe_due = true;
    }

    /// Returns the claim to make now, if any. [`end_claim`](Self::end_claim) must follow it.
    pub(super) fn begin_claim(&mut self, namespace: &str, lease: Duration) -> Option<ClaimRequest> {
        if self.is_stopping || (!self.maybe_due && self.skipped.is_empty()) {
            return None;
        }
        let ahead = self.prefetch.count(self.concurrency);
        // Without prefetch, a tenant at its limit has no use for more deliveries.
        let stuck_after = if ahead == 0 {
            Duration::ZERO
        } else {
            self.prefetch.horizon()
        };
        let load = self.lanes.load(stuck_after, Instant::now());
        let may_find_work = self.maybe_due
            || self
                .skipped
                .iter()
                .any(|tenant| !load.stuck.contains(tenant));
        let is_running_low = load.jobs <= ahead / 2 && load.bytes <= MAX_WAITING_BYTES;
        // A store that is slow to record must not let finished work pile up for a crash to repeat.
        let room = (2 * self.concurrency + 4 * ahead).saturating_sub(self.unrecorded_len());
        let limit = (self.lanes.free() + ahead)
            .saturating_sub(load.jobs)
            .min(room);
        if !may_find_work || !is_running_low || limit == 0 {
            return None;
        }
        (self.maybe_due, self.is_claiming) = (false, true);
        self.skipped.clone_from(&load.stuck);
        Some(ClaimRequest {
            after_tenant: self.last_tenant.clone(),
            skip_tenants: load.stuck,
            held: self.held.keys().copied().collect(),
            ..ClaimRequest::new(namespace, limit, lease)
        })
    }

    /// Adds the deliveries from a claim that began at `requested_at`.
    pub(super) fn end_claim(&mut self, requested_at: Instant, claimed: Vec<Claimed>) {
        let now = Instant::now();
        self.is_claiming = false;
        self.maybe_due |= !claimed.is_empty();
        self.prefetch.claim_took(now - requested_at);
        // Advance the cursor. Names that sort at or before it were served after the wrap-around,
        // and so last.
        let tenants = claimed.iter().map(tenant_of);
        if let Some(last) = tenants.max_by_key(|&tenant| (tenant <= &*self.last_tenant, tenant)) {
            self.last_tenant = last.to_owned();
        }
        for claimed in claimed {
            let held = Held {
                leased_at: requested_at,
                stop: None,
                commit: claimed.job.commit.clone(),
                is_ordered: claimed.job.delivery.order_key.is_some(),
                is_lost: false,
            };
            self.held.insert(claimed.job.claim, held);
            self.lanes.push(claimed, now);
        }
        if self.is_stopping {
            self.stop_starting();
        }
    }

    /// Returns the next job to start, if there is one and a slot for it.
    pub(super) fn start_next(&mut self, now: Instant) -> Option<Started> {
        loop {
            let suspect = self
                .suspect
                .is_none()
                .then(|| self.lanes.start_suspect(now))
                .flatten();
            if let Some((_, claimed)) = &suspect {
                self.suspect = Some(claimed.job.claim);
            }
            let (tenant, claimed) = suspect.or_else(|| self.lanes.start(now))?;
            match self.held.get_mut(&claimed.job.claim) {
                Some(held) if !held.is_lost => {
                    let (stop, stopped) = oneshot::channel();
                    held.stop = Some(stop);
                    return Some(Started {
                        tenant,
                        claimed,
                        stopped,
                    });
                }
                _ => self.finish(&tenant, Disposition::Released(claimed.job.claim), None),
            }
        }
    }

    /// Frees a job's slot. `ran_for` is `None` if its handler never started.
    pub(super) fn finish(
        &mut self,
        tenant: &str,
        disposition: Disposition,
        ran_for: Option<Duration>,
    ) {
        self.lanes.finish(tenant);
        if let Some(time) = ran_for {
            self.prefetch.job_took(time);
        }
        match disposition {
            Disposition::Done(claim) => self.unrecorded.done.push(claim),
            Disposition::Released(claim) => self.unrecorded.released.push(claim),
            Disposition::Failed(update) => self.unrecorded.failed.push(update),
        }
    }

    pub(super) fn take_outcomes(&mut self) -> Outcomes {
        std::mem::take(&mut self.unrecorded)
    }

    /// Removes deliveries whose outcomes are recorded. `are_pending` says that they may be due
    /// again.
    pub(super) fn forget(&mut self, claims: impl Iterator<Item = Claim>, are_pending: bool) {
        for claim in claims {
            let is_ordered = self.held.remove(&claim).is_some_and(|held| held.is_ordered);
            self.maybe_due |= is_ordered || are_pending;
            self.suspect.take_if(|suspect| *suspect == claim);
        }
    }

    /// Once any lease is a third used, returns all that are a quarter used, so that they share one
    /// renewal.
    pub(super) fn due_for_renewal(&self, lease: Duration) -> Vec<Claim> {
        let now = Instant::now();
        let older_than = |age| {
            let is_due = move |held: &Held| !held.is_lost && now - held.leased_at >= age;
            self.held
                .iter()
                .filter(move |(_, held)| is_due(held))
                .map(|(&claim, _)| claim)
        };
        match older_than(lease / 3).next() {
            Some(_) => older_than(lease / 4).collect(),
            None => Vec::new(),
        }
    }

    pub(super) fn renewed(&mut self, claims: &[Claim], requested_at: Instant) {
        for claim in claims {
            if let Some(held) = self.held.get_mut(claim) {
                held.leased_at = requested_at;
            }
        }
    }

    /// Stops the handlers of claims that have ended in the store.
    pub(super) fn mark_lost(&mut self, claims: &[Claim]) {
        for claim in claims {
            if let Some(held) = self
                .held
                .get_mut(claim)
                .filter(|held| !held.commit.has_begun())
            {
                held.mark_lost();
            }
        }
    }

    /// Stops the handlers whose leases have run out, since another worker may be running them.
    pub(super) fn mark_expired_lost(&mut self, lease: Duration) {
        let is_expired =
            |held: &&mut Held| held.leased_at.elapsed() >= lease && !held.commit.has_succeeded();
        self.held
            .values_mut()
            .filter(is_expired)
            .for_each(Held::mark_lost);
    }

    /// Releases what has waited too long for a slot, so that another worker can run it.
    pub(super) fn release_stale(&mut self) {
        let stale = self.lanes.take_stale(MAX_WAIT);
        if !stale.is_empty() {
            self.prefetch.reset();
            self.release(stale);
        }
    }

    /// Releases every delivery that has not started, and any that a claim still returns.
    pub(super) fn stop_starting(&mut self) {
        self.is_stopping = true;
        let waiting = self.lanes.take_all();
        self.release(waiting);
    }

    pub(super) fn stop_handlers(&mut self) {
        for held in self.held.values_mut() {
            held.stop(JobOutcome::ShutDown);
        }
    }

    pub(super) fn has_outcomes(&self) -> bool {
        let Outcomes {
            done,
            released,
            failed,
        } = &self.unrecorded;
        !(done.is_empty() && released.is_empty() && failed.is_empty())
    }

    pub(super) fn holds_nothing(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.holds_nothing() && !self.is_claiming
    }

    pub(super) fn is_idle(&self) -> bool {
        self.has_ended() && !self.maybe_due && self.skipped.is_empty()
    }

    fn release(&mut self, unstarted: Vec<Claimed>) {
        let claims = unstarted.into_iter().map(|claimed| claimed.job.claim);
        self.unrecorded.released.extend(claims);
    }

    /// The number of finished jobs whose outcomes wait for the next write.
    fn unrecorded_len(&self) -> usize {
        self.unrecorded.done.len() + self.unrecorded.failed.len()
    }
}

impl Held {
    fn mark_lost(&mut self) {
        self.is_lost = true;
        self.stop(JobOutcome::LeaseLost);
    }

    fn stop(&mut self, why: JobOutcome) {
        if let Some(stop) = self.stop.take() {
            // The handler may have ended already.
            let _ = stop.send(why);
        }
    }
}
