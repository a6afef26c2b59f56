//! Decides what a worker claims, starts, cancels and writes to its store.
//!
//! It is a state machine with no I/O and no clock. Events and the time go in, and
//! [`Scheduler::next_call`] and [`Scheduler::next_command`] say what to do. `tests/simulation` drives
//! it in virtual time, so it uses nothing of the crate that is not public.

mod demand;
mod ledger;
mod process;
mod queue;
mod slots;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use self::{
    demand::Demand,
    ledger::{Ledger, Reply},
    process::Quarantine,
    queue::{Queue, tenant_of},
    slots::{Shortage, Slots},
};
pub(super) use self::{ledger::Ending, process::Process};
use crate::{
    delivery::Claim,
    inbox::{
        JobOutcome,
        backend::{ClaimRequest, Claimed, NextState, UpdateRequest, UpdateStatus, Updated},
    },
};

/// The most deliveries that have started and whose outcomes are not stored: what a crash repeats.
const MAX_UNRECORDED: usize = 1024;

/// A claimed delivery starts within this time or is released, for another worker or for a pause.
const MAX_WAIT: Duration = Duration::from_secs(1);

const MAX_SUCCESSOR_BYTES: usize = 2 * 1024 * 1024;

/// The store counts the first crashes against all that the process had claimed. From this count on,
/// a start is stored as a crash in advance, so only deliveries that were running are blamed.
const CRASHES_TO_STORE_STARTS: u32 = 2;
/// A *suspect* was running when its process died. It runs alone, so the next crash is its own. Until
/// its last try, other jobs wait for it for at most a lease, and it for them. Two suspects never run together.
const CRASHES_TO_SUSPECT: u32 = 3;
/// A suspect that has crashed three times alone is a poison message.
const CRASHES_TO_DIE: u32 = 6;

#[derive(Clone)]
pub(super) struct Config {
    pub(super) namespace: String,
    pub(super) concurrency: usize,
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
    pub(super) keep_content: Duration,
}

/// A call to make to the store. Its result goes to [`Scheduler::claimed`] or [`Scheduler::updated`].
pub(super) enum Call {
    Claim(ClaimRequest),
    Update(UpdateRequest),
}

pub(super) enum Command {
    /// Run the handler, if [`Scheduler::may_start`] still agrees. [`Scheduler::ended`] must follow.
    Start(Box<Start>),
    Cancel(Claim, JobOutcome),
}

pub(super) struct Start {
    pub(super) claimed: Claimed,
    /// It is to be reported as dead, without running.
    pub(super) is_poison: bool,
}

/// Each `now`, and each other moment, is the time since the worker started.
pub(super) struct Scheduler {
    config: Config,
    process: Arc<Process>,
    ledger: Ledger,
    queue: Queue,
    suspects: VecDeque<Claimed>,
    /// Keeps other handlers from starting while this worker has suspects.
    quarantine: Option<Quarantine>,
    /// When the suspect stops waiting for other jobs, or they for it.
    quarantine_ends: Duration,
    /// The suspect that has started, until the store has recorded how it ended.
    running_alone: Option<Claim>,
    slots: Slots,
    demand: Demand,
    commands: VecDeque<Command>,
    next_tick: Duration,
    last_update_failed: bool,
    is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Start,
    Wait,
    Release,
}

impl Scheduler {
    pub(super) fn new(config: Config, process: Arc<Process>) -> Self {
        Self {
            slots: Slots::new(config.concurrency),
            config,
            process,
            ledger: Ledger::default(),
            queue: Queue::default(),
            suspects: VecDeque::new(),
            quarantine: None,
            quarantine_ends: Duration::ZERO,
            running_alone: None,
            demand: Demand::new(),
            commands: VecDeque::new(),
            next_tick: Duration::ZERO,
            last_update_failed: false,
            is_stopping: false,
        }
    }

    /// A delivery has been stored.
    pub(super) fn arrived(&mut self) {
        self.demand.expect_work();
    }

    /// Takes the result of a claim that was requested at `asked_at`, or `None` if it failed.
    pub(super) fn claimed(
        &mut self,
        found: Option<Vec<Claimed>>,
        asked_at: Duration,
        now: Duration,
    ) {
        let Some(found) = found else {
            return self.demand.claim_failed(now + self.tick_interval());
        };
        let next_poll = now.saturating_add(self.config.poll_interval);
        self.demand
            .claim_returned(&found, now - asked_at, next_poll);
        self.hold(found, asked_at, now);
    }

    /// Takes the result of an update call, or `None` if it failed.
    pub(super) fn updated(
        &mut self,
        request: &UpdateRequest,
        result: Option<Updated>,
        asked_at: Duration,
        now: Duration,
    ) {
        self.ledger.call_returned();
        self.last_update_failed = result.is_none();
        let result = result.unwrap_or_default();
        let mut may_be_due = 0;
        for (index, update) in request.updates.iter().enumerate() {
            let status = result
                .statuses
                .get(index)
                .unwrap_or(&UpdateStatus::Deferred);
            if self.running_alone == Some(update.claim) && update.ends_claim() {
                self.end_quarantine(*status);
            }
            match self.ledger.reply(update, *status, asked_at) {
                Reply::Run(claimed) => self.run(*claimed),
                Reply::GiveUp => self.cancel(update.claim, JobOutcome::LeaseLost),
                Reply::MayBeDue => may_be_due += 1,
                Reply::Nothing => {}
            }
        }
        if may_be_due > result.successors.len() {
            self.demand.expect_work();
        }
        self.hold(result.successors, asked_at, now);
    }

    /// Whether a handler may start at this very moment. Much time can pass after the command, if a
    /// body is slow to read or the process freezes.
    pub(super) fn may_start(&self, claim: Claim, now: Duration) -> bool {
        self.ledger.is_running(claim) && self.ledger.lease_age(claim, now) < self.config.lease
    }

    /// Frees what a delivery holds in this process, and queues the update that ends its claim.
    pub(super) fn ended(&mut self, claim: Claim, ending: Ending, now: Duration) {
        if let Some(started_at) = self.slots.give_back(claim) {
            let has_run = matches!(ending, Ending::Attempted(..));
            self.demand.slot_freed(has_run.then_some(started_at), now);
        }
        self.ledger.end(claim, ending);
    }

    /// Claims nothing more, and releases what has not started.
    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
        for suspect in self.suspects.drain(..) {
            self.ledger.end(suspect.job.claim, Ending::Interrupted);
        }
        self.release_queued(Duration::MAX);
    }

    pub(super) fn cancel_all(&mut self) {
        for claim in self.ledger.claims() {
            self.cancel(claim, JobOutcome::ShutDown);
        }
    }

    pub(super) fn holds_nothing(&self) -> bool {
        self.ledger.is_empty()
    }

    /// Whether it holds nothing, and no claim is on its way either.
    pub(super) fn is_at_rest(&self) -> bool {
        self.holds_nothing() && !self.demand.is_claiming()
    }

    /// Whether it is at rest, and the last claim showed that nothing is due.
    pub(super) fn is_idle(&self) -> bool {
        self.is_at_rest() && !self.demand.expects_work()
    }

    /// When to ask for calls and commands again, if no event comes first.
    pub(super) fn wake_at(&self, now: Duration) -> Duration {
        match self.demand.next_poll() {
            next_poll if next_poll > now => next_poll.min(self.next_tick),
            _ => self.next_tick,
        }
    }

    pub(super) fn next_call(&mut self, now: Duration) -> Option<Call> {
        if now >= self.next_tick {
            self.tick(now);
        }
        self.demand.advance_to(now);
        let Some(updates) = self.ledger.next_updates() else {
            return self.claim_request(now).map(Call::Claim);
        };
        // Successors must not take the room that other deliveries in the store are waiting for.
        let takes_successors =
            self.may_claim() && (!self.demand.expects_work() || self.room(now).0 > 0);
        Some(Call::Update(UpdateRequest {
            namespace: self.config.namespace.clone(),
            updates,
            lease: self.config.lease,
            max_bytes: usize::from(takes_successors) * MAX_SUCCESSOR_BYTES,
        }))
    }

    pub(super) fn next_command(&mut self, now: Duration) -> Option<Command> {
        if self.suspects.is_empty() && self.running_alone.is_none() {
            self.quarantine = None;
        } else if self.quarantine.is_none() {
            self.quarantine = self.process.quarantine();
            self.quarantine_ends = now.saturating_add(self.config.lease);
        }
        while self.commands.is_empty()
            && let Some((claimed, admission)) = self.take_next(now)
        {
            match admission {
                Admission::Start => self.start(claimed, now),
                _ => self.ledger.end(claimed.job.claim, Ending::Interrupted),
            }
        }
        self.commands.pop_front()
    }

    /// The one rule for starting a job. It gets all that it needs at once, or nothing.
    fn admission(&self, claimed: &Claimed, now: Duration) -> Admission {
        let claim = claimed.job.claim;
        let Some(claimed_at) = self.ledger.waiting_since(claim) else {
            return Admission::Release;
        };
        let has_lease = self.ledger.lease_age(claim, now) < self.config.lease / 3 * 2;
        let may_repeat = self.ledger.unrecorded() < MAX_UNRECORDED.max(self.config.concurrency);
        // A suspect is never stale, since storing its start checks for a pause.
        let (is_stale, has_process) = match is_suspect(claimed) {
            true => (
                false,
                self.quarantine.is_some()
                    && self.running_alone.is_none()
                    && (self.process.is_quiet()
                        || now >= self.quarantine_ends && !is_last_try(claimed)),
            ),
            false => (now >= claimed_at + MAX_WAIT, !self.process.is_closed()),
        };
        match self.slots.shortage(claimed) {
            _ if is_stale => Admission::Release,
            // Smaller deliveries must not queue behind it.
            Some(Shortage::Memory) => Admission::Release,
            None if has_lease && may_repeat && has_process => Admission::Start,
            _ => Admission::Wait,
        }
    }

    /// Takes the first suspect, or else a delivery of the tenant with the fewest handlers running,
    /// unless it must wait.
    fn take_next(&mut self, now: Duration) -> Option<(Claimed, Admission)> {
        if self.slots.free() == 0 {
            return None;
        }
        let admitted =
            |claimed| Some(self.admission(claimed, now)).filter(|it| *it != Admission::Wait);
        if let Some(admission) = self.suspects.front().and_then(admitted) {
            return Some((self.suspects.pop_front()?, admission));
        }
        let mut best = None;
        for (place, claimed) in self.queue.firsts().enumerate() {
            let running = self.slots.running(tenant_of(claimed));
            if best.is_none_or(|(fewest, _, _)| running < fewest)
                && let Some(admission) = admitted(claimed)
            {
                best = Some((running, place, admission));
                if running == 0 {
                    break;
                }
            }
        }
        let (_, place, admission) = best?;
        Some((self.queue.pop(place)?, admission))
    }

    fn start(&mut self, claimed: Claimed, now: Duration) {
        let claim = claimed.job.claim;
        // Another worker may have closed the process since the admission.
        let Some(permit) = self.process.permit(self.quarantine.as_ref()) else {
            return self.ledger.end(claim, Ending::Interrupted);
        };
        self.slots.take(&claimed, permit, now);
        if is_suspect(&claimed) {
            self.running_alone = Some(claim);
            self.quarantine_ends = match is_last_try(&claimed) {
                true => Duration::MAX,
                false => now.saturating_add(self.config.lease),
            };
        }
        self.ledger.start(claim);
        match claimed.crashes {
            CRASHES_TO_STORE_STARTS..CRASHES_TO_DIE => self.ledger.store_start(claimed),
            _ => self.run(claimed),
        }
    }

    /// Until a suspect's outcome is stored, a crash would still count against it. So the next suspect
    /// waits for that, but other jobs do not.
    fn end_quarantine(&mut self, outcome: UpdateStatus) {
        match (outcome, &self.quarantine) {
            (UpdateStatus::Deferred, Some(quarantine)) => quarantine.open(),
            _ => (self.running_alone, self.quarantine) = (None, None),
        }
    }

    fn run(&mut self, claimed: Claimed) {
        self.commands.push_back(Command::Start(Box::new(Start {
            is_poison: claimed.crashes >= CRASHES_TO_DIE,
            claimed,
        })));
    }

    fn hold(&mut self, found: Vec<Claimed>, asked_at: Duration, now: Duration) {
        for claimed in found {
            self.ledger.add(&claimed, asked_at, now);
            if claimed.is_committed {
                let keep_content = self.config.keep_content;
                let done = Ending::Attempted(NextState::Done { keep_content }, None);
                self.ledger.end(claimed.job.claim, done);
            } else if self.is_stopping {
                self.ledger.end(claimed.job.claim, Ending::Interrupted);
            } else if is_suspect(&claimed) {
                self.suspects.push_back(claimed);
            } else {
                self.queue.push(claimed);
            }
        }
    }

    fn cancel(&mut self, claim: Claim, why: JobOutcome) {
        if self.ledger.cancel(claim) {
            self.commands.push_back(Command::Cancel(claim, why));
        } else if self.ledger.is_unstarted(claim) {
            self.slots.give_back(claim);
            self.ledger.end(claim, Ending::Interrupted);
        }
    }

    /// Releases the queued deliveries that were claimed by `deadline`.
    fn release_queued(&mut self, deadline: Duration) {
        self.queue.retain(|claim| {
            let is_kept = self
                .ledger
                .waiting_since(claim)
                .is_some_and(|since| since > deadline);
            if !is_kept {
                self.ledger.end(claim, Ending::Interrupted);
            }
            is_kept
        });
    }

    /// Does what follows from the passing of time.
    fn tick(&mut self, now: Duration) {
        self.next_tick = now + self.tick_interval();
        // The admission rule sees a stale delivery only when a slot is free.
        if let Some(deadline) = now.checked_sub(MAX_WAIT) {
            self.release_queued(deadline);
        }
        if let Some(quarantine) = &self.quarantine
            && self.running_alone.is_some()
            && now >= self.quarantine_ends
        {
            quarantine.open();
        }
        // A handler must have stopped before the lease ends, and the next tick may be too late.
        let margin = 2 * self.tick_interval();
        for claim in self.ledger.check_leases(self.config.lease, margin, now) {
            self.cancel(claim, JobOutcome::LeaseLost);
        }
    }

    /// The time between checks of the leases, and before a failed call is made again.
    fn tick_interval(&self) -> Duration {
        (self.config.lease / 30).clamp(Duration::from_millis(1), Duration::from_millis(250))
    }

    fn may_claim(&self) -> bool {
        !self.is_stopping
            && !self.last_update_failed
            && !self.process.is_closed()
            && !self.queue.is_full()
    }

    /// Returns how many deliveries to claim now, and the tenants to leave out.
    fn room(&self, now: Duration) -> (usize, Vec<String>) {
        let ahead = self.demand.ahead();
        // What waits for a tenant whose handlers hang must not keep others from being claimed.
        let stalled = self.slots.stalled_tenants(&self.queue, now);
        let stuck: usize = stalled.iter().map(|tenant| self.queue.len_of(tenant)).sum();
        let is_running_low = self.queue.len() - stuck <= ahead / 2;
        (
            usize::from(is_running_low) * (self.slots.free() + ahead),
            stalled,
        )
    }

    fn claim_request(&mut self, now: Duration) -> Option<ClaimRequest> {
        if !self.demand.is_claim_due(now) || !self.may_claim() {
            return None;
        }
        let (limit @ 1.., skip_tenants) = self.room(now) else {
            return None;
        };
        Some(self.demand.begin_claim(ClaimRequest {
            max_size: self.slots.max_size(),
            skip_tenants,
            held: self.ledger.claims(),
            ..ClaimRequest::new(&self.config.namespace, limit, self.config.lease)
        }))
    }
}

pub(super) fn is_suspect(claimed: &Claimed) -> bool {
    (CRASHES_TO_SUSPECT..CRASHES_TO_DIE).contains(&claimed.crashes)
}

/// One more crash would kill it, so that crash must be its own.
fn is_last_try(claimed: &Claimed) -> bool {
    claimed.crashes + 1 == CRASHES_TO_DIE
}
