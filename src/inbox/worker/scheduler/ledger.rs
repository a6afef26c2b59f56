//! Every delivery that a worker holds, from its claim until its outcome is stored, and the updates
//! that the store is owed for them.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use crate::{
    delivery::Claim,
    inbox::backend::{Claimed, NextState, Update, UpdateStatus},
};

/// This keeps one call well within the store's timeout.
const MAX_UPDATES_PER_CALL: usize = 256;
const MAX_CALLS: usize = 4;

#[derive(Default)]
pub(super) struct Ledger {
    held: BTreeMap<Claim, Held>,
    /// The claims whose updates go in the next call.
    outbox: VecDeque<Claim>,
    calls_in_flight: usize,
    unrecorded: usize,
}

/// How a job ended.
pub(crate) enum Ending {
    /// The attempt counts, with this result and this error.
    Attempted(NextState, Option<String>),
    /// It never started, or was cancelled through no fault of its own.
    Interrupted,
}

/// What follows from the store's reply to an update.
pub(super) enum Reply {
    Nothing,
    /// Its start is stored.
    Run(Box<Claimed>),
    /// It must not start, or go on.
    GiveUp,
    /// It has ended, and it or the next with its order key may be due.
    MayBeDue,
}

struct Held {
    stage: Stage,
    /// The counts as they were claimed.
    attempts: u32,
    crashes: u32,
    is_ordered: bool,
    has_started: bool,
    /// When the lease was last requested, so that it expires here no later than in the store.
    leased_at: Duration,
    last_renewal_failed: bool,
    /// Whether an update is in the outbox or in a call. A claim has one at a time.
    is_updating: bool,
}

enum Stage {
    /// It has waited for a slot since this time.
    Waiting(Duration),
    /// Its start is being stored.
    Starting(Box<Claimed>),
    Running,
    Cancelled,
    Ended(Update),
}

impl Ledger {
    pub(super) fn add(&mut self, claimed: &Claimed, asked_at: Duration, now: Duration) {
        let held = Held {
            stage: Stage::Waiting(now),
            attempts: claimed.job.attempt.saturating_sub(1),
            crashes: claimed.crashes,
            is_ordered: claimed.job.delivery.order_key.is_some(),
            has_started: false,
            leased_at: asked_at,
            last_renewal_failed: false,
            is_updating: false,
        };
        self.held.insert(claimed.job.claim, held);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn claims(&self) -> Vec<Claim> {
        self.held.keys().copied().collect()
    }

    /// The number of deliveries that have started, and whose outcomes are not stored yet.
    pub(super) fn unrecorded(&self) -> usize {
        self.unrecorded
    }

    pub(super) fn waiting_since(&self, claim: Claim) -> Option<Duration> {
        match self.stage(claim)? {
            Stage::Waiting(since) => Some(*since),
            _ => None,
        }
    }

    pub(super) fn is_unstarted(&self, claim: Claim) -> bool {
        matches!(
            self.stage(claim),
            Some(Stage::Waiting(_) | Stage::Starting(_))
        )
    }

    pub(super) fn is_running(&self, claim: Claim) -> bool {
        matches!(self.stage(claim), Some(Stage::Running))
    }

    pub(super) fn lease_age(&self, claim: Claim, now: Duration) -> Duration {
        let held = self.held.get(&claim);
        held.map_or(Duration::MAX, |held| now.saturating_sub(held.leased_at))
    }

    pub(super) fn start(&mut self, claim: Claim) {
        if let Some(held) = self.held.get_mut(&claim) {
            (held.stage, held.has_started) = (Stage::Running, true);
            self.unrecorded += 1;
        }
    }

    /// Makes a delivery that has just been given its slot wait for [`Reply::Run`].
    pub(super) fn store_start(&mut self, claimed: Claimed) {
        let claim = claimed.job.claim;
        if let Some(held) = self.held.get_mut(&claim) {
            held.stage = Stage::Starting(Box::new(claimed));
            held.queue_update(claim, &mut self.outbox);
        }
    }

    /// Returns `true` if its handler was running, and must be told to stop.
    pub(super) fn cancel(&mut self, claim: Claim) -> bool {
        let held = self.held.get_mut(&claim);
        let running = held.filter(|held| matches!(held.stage, Stage::Running));
        running.map(|held| held.stage = Stage::Cancelled).is_some()
    }

    /// Only the first ending of a claim counts.
    pub(super) fn end(&mut self, claim: Claim, ending: Ending) {
        let held = self.held.get_mut(&claim);
        let Some(held) = held.filter(|held| !matches!(held.stage, Stage::Ended(_))) else {
            return;
        };
        held.stage = Stage::Ended(match ending {
            Ending::Attempted(next, error) => Update {
                error,
                ..Update::new(claim, next, held.attempts.saturating_add(1))
            },
            Ending::Interrupted => Update {
                crashes: held.crashes,
                ..Update::new(claim, NextState::Retry(Duration::ZERO), held.attempts)
            },
        });
        held.queue_update(claim, &mut self.outbox);
    }

    /// Queues the renewals that are due, and the outcomes that were deferred. Returns the claims
    /// whose deliveries another worker may have within `margin`.
    ///
    /// The store is always asked first. After the process itself has stalled, an expired lease can
    /// usually still be renewed.
    pub(super) fn check_leases(
        &mut self,
        lease: Duration,
        margin: Duration,
        now: Duration,
    ) -> Vec<Claim> {
        let mut expired = Vec::new();
        for (&claim, held) in &mut self.held {
            let age = now.saturating_sub(held.leased_at);
            if age >= lease / 3 || matches!(held.stage, Stage::Ended(_)) {
                held.queue_update(claim, &mut self.outbox);
            }
            if age + margin >= lease && held.last_renewal_failed {
                expired.push(claim);
            }
        }
        expired
    }

    /// Returns the updates for a call, if one is due. What ends during one call shares the next,
    /// unless it fills a call of its own.
    pub(super) fn next_updates(&mut self) -> Option<Vec<Update>> {
        let len = self.outbox.len().min(MAX_UPDATES_PER_CALL);
        match (self.calls_in_flight, len) {
            (0, 1..) | (1..MAX_CALLS, MAX_UPDATES_PER_CALL) => self.calls_in_flight += 1,
            _ => return None,
        }
        let updates = self.outbox.drain(..len).filter_map(|claim| {
            let held = self.held.get(&claim)?;
            Some(match &held.stage {
                Stage::Ended(update) => update.clone(),
                Stage::Starting(_) => Update {
                    crashes: held.crashes + 1,
                    ..Update::new(claim, NextState::Start, held.attempts)
                },
                _ => Update::new(claim, NextState::Renew, held.attempts),
            })
        });
        Some(updates.collect())
    }

    pub(super) fn call_returned(&mut self) {
        self.calls_in_flight -= 1;
    }

    pub(super) fn reply(
        &mut self,
        update: &Update,
        status: UpdateStatus,
        asked_at: Duration,
    ) -> Reply {
        let Some(held) = self.held.get_mut(&update.claim) else {
            return Reply::Nothing;
        };
        held.is_updating = false;
        if update.ends_claim() {
            if status == UpdateStatus::Deferred {
                return Reply::Nothing;
            }
            let is_done = matches!(update.next, NextState::Done { .. });
            let may_be_due = held.is_ordered || !is_done;
            self.unrecorded -= usize::from(held.has_started);
            self.held.remove(&update.claim);
            return if may_be_due {
                Reply::MayBeDue
            } else {
                Reply::Nothing
            };
        }
        held.last_renewal_failed = status != UpdateStatus::Applied;
        if status == UpdateStatus::Applied {
            held.leased_at = asked_at;
        }
        match (&held.stage, update.next, status) {
            // It has moved on while the call was under way.
            (Stage::Ended(_), ..) | (Stage::Starting(_), NextState::Renew, _) => {
                held.queue_update(update.claim, &mut self.outbox);
                Reply::Nothing
            }
            (Stage::Starting(claimed), _, UpdateStatus::Applied) => {
                let run = Reply::Run(claimed.clone());
                held.stage = Stage::Running;
                run
            }
            (Stage::Starting(_), ..) | (.., UpdateStatus::Lost) => Reply::GiveUp,
            _ => Reply::Nothing,
        }
    }

    fn stage(&self, claim: Claim) -> Option<&Stage> {
        self.held.get(&claim).map(|held| &held.stage)
    }
}

impl Held {
    /// A renewal or a start goes ahead of the outcomes, which can wait.
    fn queue_update(&mut self, claim: Claim, outbox: &mut VecDeque<Claim>) {
        match (mem::replace(&mut self.is_updating, true), &self.stage) {
            (true, _) => {}
            (false, Stage::Ended(_)) => outbox.push_back(claim),
            (false, _) => outbox.push_front(claim),
        }
    }
}
