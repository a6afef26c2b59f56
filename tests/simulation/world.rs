//! Plays a plan out: the clock, the network, the processes and their handlers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use tower_webhook::{
    delivery::Claim,
    inbox::backend::{Claimed, NextState, UpdateRequest, Updated},
};

use crate::{
    history::{Event as Noted, History, Id},
    plan::{ACTIVE, Fault, FaultKind, Handler, Operator, Plan, QUIET, between, ms, one_in, pick},
    scheduler::{Call, Command, Ending, Start},
    store::{Store, id_of},
    worker::Worker,
};

const CALL_TIMEOUT: Duration = ms(2000);
const DEADLINE: Duration = ms(8000);
const GRACE: Duration = ms(1000);

/// What the manual promises for a pause, and for a tenant beside a busy one.
const PROMPTLY: Duration = ms(2000);

/// Ample for every handler to run alone, over the slowest link.
const TIME_TO_DRAIN: Duration = Duration::from_mins(30);

struct World {
    plan: Plan,
    rng: Rng,
    now: Duration,
    /// By their time, and then in the order of their scheduling.
    events: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    store: Store,
    processes: Vec<Process>,
    history: History,
    /// The faults so far that may have left a claim behind, and when the last will have ended.
    disruptions: u32,
    calm_from: Duration,
    /// How often the poison message has killed a process, since an operator last revived it.
    poisonings: u32,
    committed: BTreeSet<Id>,
}

#[derive(Default)]
struct Process {
    /// Counts its starts. It has no workers while it is down.
    life: u32,
    workers: Vec<Worker>,
    frozen_until: Duration,
    cut_off_until: Duration,
    flaky_until: Duration,
}

/// A worker in one life of its process.
#[derive(Clone, Copy)]
struct Address {
    process: usize,
    life: u32,
    worker: usize,
}

enum Event {
    Arrival(Id),
    Fault(Fault),
    Operator(Operator),
    /// Once the faults are over, the operator deals with what is dead or waits for hours.
    CleanUp,
    Boot(usize),
    /// A call reaches the store. Its reply is sent after this time, or never.
    Call(Address, Call, Duration, Option<Duration>),
    To(Address, Message),
}

enum Message {
    Wake,
    Arrived,
    Claimed(Option<Vec<Claimed>>, Duration),
    Updated(UpdateRequest, Option<Updated>, Duration),
    /// The job has its body, and its handler is about to start.
    Ready(Claim),
    Finished(Claim),
    Cancelled(Claim),
    Stop,
    GraceEnded,
    Exit,
}

pub(crate) fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(Plan::new(&mut rng), rng);
    let mut drained_at = None;
    // In the end every worker must notice that there is nothing left.
    while drained_at.is_none_or(|drained_at| !world.is_idle_since(drained_at)) {
        let ((now, _), event) = world.events.pop_first().unwrap();
        assert!(
            now < TIME_TO_DRAIN,
            "it never drained; left: {:?}",
            world.store.rows.keys()
        );
        world.now = now;
        world.handle(event);
        if now > ACTIVE && world.store.rows.is_empty() {
            drained_at.get_or_insert(now);
        }
    }
    world.history.assert_nothing_is_lost();
}

impl World {
    fn new(plan: Plan, rng: Rng) -> Self {
        let boots = (0..plan.processes).map(|process| (ms(0), Event::Boot(process)));
        let arrivals = plan
            .deliveries
            .iter()
            .enumerate()
            .map(|(id, it)| (it.arrives_at, Event::Arrival(id)));
        let faults = plan
            .faults
            .iter()
            .map(|&(at, fault)| (at, Event::Fault(fault)));
        let commands = plan
            .commands
            .iter()
            .map(|&(at, command)| (at, Event::Operator(command)));
        let events = boots
            .chain(arrivals)
            .chain(faults)
            .chain(commands)
            .chain([(ACTIVE, Event::CleanUp)]);
        let events: BTreeMap<_, _> = events
            .zip(0..)
            .map(|((at, event), number)| ((at, number), event))
            .collect();
        let mut store = Store::default();
        store.gives_successors = plan.gives_successors;
        Self {
            rng,
            now: ms(0),
            scheduled: events.len() as u64,
            events,
            store,
            processes: (0..plan.processes).map(|_| Process::default()).collect(),
            history: History::default(),
            disruptions: 0,
            calm_from: ms(0),
            poisonings: 0,
            committed: BTreeSet::new(),
            plan,
        }
    }

    fn is_idle_since(&self, time: Duration) -> bool {
        let mut workers = self.processes.iter().flat_map(|process| &process.workers);
        workers.all(|worker| worker.idle_at >= time)
    }

    fn after(&mut self, delay: Duration, event: Event) {
        self.scheduled += 1;
        self.events
            .insert((self.now + delay, self.scheduled), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival(id) => {
                let planned = self.plan.deliveries[id];
                self.store.enqueue(id, planned);
                self.history.add(Noted::Acknowledged {
                    id,
                    order_key: planned.order_key,
                });
                let process = self.rng.usize(..self.processes.len());
                self.tell(process, planned.namespace, ms(0), Message::Arrived);
            }
            Event::Fault(fault) => self.inflict(fault),
            Event::Operator(command) => self.operate(command),
            Event::CleanUp => {
                for (id, is_dead) in
                    Vec::from_iter(self.store.rows.iter().map(|(&id, row)| (id, row.is_dead)))
                {
                    self.operate(if is_dead {
                        Operator::Skip(id)
                    } else {
                        Operator::Retry(id)
                    });
                }
                self.after(ms(2000), Event::CleanUp);
            }
            Event::Boot(index) => {
                let shared = Arc::default();
                let workers = (0..self.plan.namespaces)
                    .map(|namespace| Worker::new(&self.plan, namespace, &shared));
                self.processes[index].workers = workers.collect();
                self.tell_all(index, ms(0), || Message::Arrived);
            }
            Event::Call(from, call, asked_at, reply_after) => {
                self.serve(from, call, asked_at, reply_after)
            }
            Event::To(to, message) => {
                let process = &self.processes[to.process];
                if process.life != to.life || process.workers.is_empty() {
                    return;
                }
                if self.now < process.frozen_until {
                    // After a thaw, whatever was due happens in any order.
                    let delay =
                        process.frozen_until - self.now + between(&mut self.rng, ms(0), ms(1));
                    return self.after(delay, Event::To(to, message));
                }
                self.receive(to, message);
            }
        }
    }

    fn tell(&mut self, process: usize, worker: usize, delay: Duration, message: Message) {
        let life = self.processes[process].life;
        self.after(
            delay,
            Event::To(
                Address {
                    process,
                    life,
                    worker,
                },
                message,
            ),
        );
    }

    fn tell_all(&mut self, process: usize, delay: Duration, message: fn() -> Message) {
        for worker in 0..self.plan.namespaces {
            self.tell(process, worker, delay, message());
        }
    }

    fn worker(&mut self, at: Address) -> &mut Worker {
        &mut self.processes[at.process].workers[at.worker]
    }

    fn inflict(
        &mut self,
        Fault {
            process: index,
            kind,
            lasts,
        }: Fault,
    ) {
        self.disrupt(lasts);
        let (process, until) = (&mut self.processes[index], self.now + lasts);
        match kind {
            FaultKind::Kill => self.kill(index),
            FaultKind::Deploy if process.workers.is_empty() => {}
            FaultKind::Deploy => {
                self.tell_all(index, ms(0), || Message::Stop);
                self.tell_all(index, GRACE, || Message::GraceEnded);
                self.tell(index, 0, GRACE + CALL_TIMEOUT, Message::Exit);
            }
            FaultKind::Freeze => process.frozen_until = until.max(process.frozen_until),
            FaultKind::Outage => process.cut_off_until = until.max(process.cut_off_until),
            FaultKind::Flaky => process.flaky_until = until.max(process.flaky_until),
        }
    }

    /// Notes a fault that may let leases expire, once for each lease that it spans.
    fn disrupt(&mut self, lasts: Duration) {
        self.disruptions += 1 + lasts.div_duration_f64(self.plan.lease) as u32;
        self.calm_from = self
            .calm_from
            .max(self.now + lasts + self.plan.lease + 2 * CALL_TIMEOUT);
    }

    fn kill(&mut self, index: usize) {
        let process = &mut self.processes[index];
        if process.workers.is_empty() {
            return;
        }
        process.workers.clear();
        process.life += 1;
        self.history.add(Noted::Stalled {
            process: index as u32,
        });
        let downtime = between(&mut self.rng, ms(10), ms(1000));
        self.after(downtime, Event::Boot(index));
    }

    fn operate(&mut self, command: Operator) {
        match command {
            Operator::Pause(namespace, tenant, lasts) => {
                self.store
                    .pauses
                    .push((namespace, tenant, self.now, self.now + lasts))
            }
            Operator::Retry(id) => {
                if self.store.retry(id, self.now)
                    && self.plan.deliveries[id].handler == Handler::KillsItsProcess
                {
                    self.poisonings = 0;
                    // Until it is a suspect again, it can strike beside a suspect that takes long.
                    self.disruptions += 3;
                }
            }
            Operator::Skip(id) => {
                if self.store.skip(id, self.now) {
                    self.history.add(Noted::SetAside { id });
                    self.check_takeovers();
                }
            }
        }
    }

    fn send(&mut self, from: Address, call: Call) {
        let (process, one_way) = (&self.processes[from.process], self.plan.round_trip / 2);
        let (is_cut_off, is_flaky) = (
            self.now < process.cut_off_until,
            self.now < process.flaky_until,
        );
        let slow = between(&mut self.rng, one_way, CALL_TIMEOUT / 2);
        let (lands_after, reply_after) = match self.rng.u8(..5) {
            _ if is_cut_off => (None, None),
            0 if is_flaky => (None, None),
            1 if is_flaky => (
                Some(pick(&mut self.rng, &[one_way, CALL_TIMEOUT + slow])),
                None,
            ),
            2 | 3 if is_flaky => (Some(slow), Some(slow)),
            _ => (
                Some(one_way),
                Some(between(&mut self.rng, one_way / 2, one_way)),
            ),
        };
        if reply_after.is_none() {
            let failure = match &call {
                Call::Claim(_) => Message::Claimed(None, self.now),
                Call::Update(request) => Message::Updated(request.clone(), None, self.now),
            };
            let fails_after = pick(&mut self.rng, &[one_way, CALL_TIMEOUT]);
            self.after(fails_after, Event::To(from, failure));
        }
        if let Some(delay) = lands_after {
            self.after(delay, Event::Call(from, call, self.now, reply_after));
        }
    }

    fn serve(
        &mut self,
        from: Address,
        call: Call,
        asked_at: Duration,
        reply_after: Option<Duration>,
    ) {
        let (reply, lag) = match call {
            Call::Claim(request) => (
                Message::Claimed(Some(self.store.claim(&request, self.now)), asked_at),
                ms(0),
            ),
            Call::Update(request) => {
                let updated = self.store.update(&request, self.now);
                for id in request.updates.iter().map(|update| id_of(update.claim)) {
                    if !self.plan.dead_blocks_key
                        && self.store.rows.get(&id).is_some_and(|row| row.is_dead)
                    {
                        self.history.add(Noted::SetAside { id });
                    }
                }
                (
                    Message::Updated(request, Some(updated), asked_at),
                    self.plan.update_lag,
                )
            }
        };
        self.check_takeovers();
        if let Some(delay) = reply_after {
            self.after(delay + lag, Event::To(from, reply));
        }
    }

    /// Only a fault may cost a running handler its lease. Unless its process froze, or its lease is too
    /// short for two calls to time out, the handler must have been cancelled by then.
    fn check_takeovers(&mut self) {
        for claim in std::mem::take(&mut self.store.taken) {
            let runs_it = |process: &Process| {
                process
                    .workers
                    .iter()
                    .any(|worker| worker.jobs.contains_key(&claim))
            };
            if let Some(process) = self.processes.iter().position(runs_it) {
                assert!(
                    self.now < self.calm_from,
                    "{} lost its lease with no fault",
                    id_of(claim)
                );
                let Process { frozen_until, .. } = self.processes[process];
                let has_frozen =
                    !frozen_until.is_zero() && self.now < frozen_until + self.plan.lease;
                assert!(
                    has_frozen || self.plan.lease < 3 * CALL_TIMEOUT,
                    "{} ran on after its lease",
                    id_of(claim)
                );
                self.history.add(Noted::Stalled {
                    process: process as u32,
                });
            }
        }
    }

    fn receive(&mut self, at: Address, message: Message) {
        let now = self.now;
        let worker = self.worker(at);
        match message {
            Message::Wake if now < worker.wake_at => return,
            Message::Wake => {}
            Message::Arrived => worker.scheduler.arrived(),
            Message::Claimed(mut found, asked_at) => {
                worker.note_claimed(found.as_deref_mut().unwrap_or_default());
                worker.scheduler.claimed(found, asked_at, now);
            }
            Message::Updated(request, mut updated, asked_at) => {
                if let Some(updated) = &mut updated {
                    worker.note_updated(&request, updated);
                }
                worker.scheduler.updated(&request, updated, asked_at, now);
            }
            Message::Ready(claim) if worker.jobs.contains_key(&claim) => {
                self.start_handler(at, claim)
            }
            Message::Finished(claim) if worker.jobs.contains_key(&claim) => self.finish(at, claim),
            Message::Cancelled(claim) if worker.jobs.contains_key(&claim) => {
                self.end(at, claim, Ending::Interrupted)
            }
            Message::Ready(_) | Message::Finished(_) | Message::Cancelled(_) => return,
            Message::Stop => worker.scheduler.stop(),
            Message::GraceEnded => worker.scheduler.cancel_all(),
            Message::Exit => self.kill(at.process),
        }
        if self.processes[at.process].life == at.life {
            self.drive(at);
        }
    }

    /// Does what the real driver does after an event.
    fn drive(&mut self, at: Address) {
        let now = self.now;
        loop {
            if let Some(command) = self.worker(at).scheduler.next_command(now) {
                match command {
                    Command::Start(start) => self.start_job(at, *start),
                    Command::Cancel(claim, _) => {
                        self.after(ms(0), Event::To(at, Message::Cancelled(claim)))
                    }
                }
            } else if let Some(call) = self.worker(at).scheduler.next_call(now) {
                self.send(at, call);
            } else {
                break;
            }
        }
        let worker = self.worker(at);
        if worker.scheduler.is_idle() {
            worker.idle_at = now;
        }
        let wake_at = worker.scheduler.wake_at(now);
        if std::mem::replace(&mut worker.wake_at, wake_at) != wake_at {
            self.after(wake_at - now, Event::To(at, Message::Wake));
        }
    }

    fn start_job(
        &mut self,
        at: Address,
        Start {
            claimed, is_poison, ..
        }: Start,
    ) {
        let (claim, concurrency) = (claimed.job.claim, self.plan.concurrency);
        if is_poison {
            // It takes three deaths of a process that runs nothing else.
            let is_guilty = self.plan.deliveries[id_of(claim)].handler == Handler::KillsItsProcess;
            assert!(
                is_guilty || self.disruptions >= 3,
                "the innocent {} died",
                id_of(claim)
            );
            let (dead, now) = (
                NextState::Dead {
                    blocks_key: self.plan.dead_blocks_key,
                },
                self.now,
            );
            return self
                .worker(at)
                .scheduler
                .ended(claim, Ending::Attempted(dead, None), now);
        }
        let read_time = between(
            &mut self.rng,
            ms(0),
            if claimed.has_body { ms(1) } else { ms(300) },
        );
        self.check_quarantine(at, &claimed);
        let now = self.now;
        self.worker(at).add_job(claimed, concurrency, now);
        self.after(read_time, Event::To(at, Message::Ready(claim)));
    }

    /// A suspect runs beside another job only once one of them has taken long, and never beside another suspect
    /// or when one more crash would kill it.
    fn check_quarantine(&self, at: Address, starting: &Claimed) {
        // A start is stored first, which can take two calls.
        let long = self
            .plan
            .lease
            .saturating_sub(if self.now < self.calm_from {
                2 * CALL_TIMEOUT
            } else {
                2 * self.plan.round_trip + self.plan.update_lag * 2
            });
        let workers = &self.processes[at.process].workers;
        for job in workers.iter().flat_map(|worker| worker.jobs.values()) {
            match (starting.crashes >= 3, job.claimed.crashes >= 3) {
                (true, true) => panic!("two suspects run together"),
                (false, false) => {}
                _ => assert!(
                    self.now - job.started_at >= long
                        && starting.crashes.max(job.claimed.crashes) < 5,
                    "a suspect does not run alone"
                ),
            }
        }
    }

    fn start_handler(&mut self, at: Address, claim: Claim) {
        let (id, now) = (id_of(claim), self.now);
        let planned = self.plan.deliveries[id];
        let is_first = self.worker(at).jobs[&claim].claimed.job.attempt == 1;
        if planned.handler == Handler::UnreadableOnce && is_first {
            return self.end(
                at,
                claim,
                Ending::Attempted(NextState::Retry(ms(100)), None),
            );
        }
        if !self.worker(at).scheduler.may_start(claim, now) {
            return self.end(at, claim, Ending::Interrupted);
        }
        self.check_start(claim);
        self.worker(at).jobs.get_mut(&claim).unwrap().is_running = true;
        self.history.add(Noted::Started {
            id,
            process: at.process as u32,
        });
        let takes = match planned.handler {
            Handler::HangsOnce if is_first => DEADLINE,
            _ => planned.takes,
        };
        self.after(takes, Event::To(at, Message::Finished(claim)));
    }

    fn check_start(&self, claim: Claim) {
        let (id, now, plan) = (id_of(claim), self.now, &self.plan);
        let planned = &plan.deliveries[id];
        assert!(
            self.store.has_lease(claim, now),
            "{id} started without a lease"
        );
        assert!(
            !self.committed.contains(&id),
            "{id} ran again after its commit"
        );

        let is_prompt = plan.round_trip + plan.update_lag <= ms(50) && self.poisonings == 0;
        if let Some(since) = self
            .store
            .paused_since(planned, now)
            .filter(|&since| is_prompt && since >= self.calm_from)
        {
            assert!(
                now - since <= PROMPTLY,
                "{id} started {:?} into a pause",
                now - since
            );
        }
        let is_undisturbed = is_prompt && plan.faults.is_empty() && plan.commands.is_empty();
        if planned.tenant == QUIET && is_undisturbed && plan.has_one_hog && plan.concurrency > 1 {
            let waited = now - planned.arrives_at;
            assert!(
                waited <= PROMPTLY,
                "the quiet tenant's {id} waited {waited:?}"
            );
        }
    }

    fn finish(&mut self, at: Address, claim: Claim) {
        let id = id_of(claim);
        let is_first = self.worker(at).jobs[&claim].claimed.job.attempt == 1;
        let next = match self.plan.deliveries[id].handler {
            Handler::KillsItsProcess => {
                self.poisonings += 1;
                assert!(self.poisonings <= 6, "the poison message is still alive");
                return self.kill(at.process);
            }
            Handler::Hopeless => NextState::Dead {
                blocks_key: self.plan.dead_blocks_key,
            },
            Handler::HangsOnce if is_first => NextState::Retry(ms(100)),
            Handler::FailsOnce(backoff) if is_first => NextState::Retry(backoff),
            Handler::LocksItsRow(time) if is_first => {
                self.store.lock(claim, self.now + time);
                // A lock that outlasts the lease looks like a crash to the next worker.
                self.disruptions += u32::from(time >= self.plan.lease / 2);
                NextState::Retry(ms(100))
            }
            Handler::Commits => {
                if self.store.commit(claim) {
                    assert!(self.committed.insert(id), "{id} had two effects");
                    self.history.add(Noted::Ended {
                        id,
                        process: at.process as u32,
                        has_succeeded: true,
                    });
                }
                let is_dead = one_in(&mut self.rng, 2);
                if is_dead {
                    NextState::Dead {
                        blocks_key: self.plan.dead_blocks_key,
                    }
                } else {
                    NextState::Retry(ms(100))
                }
            }
            _ => NextState::Done {
                keep_content: ms(0),
            },
        };
        self.end(at, claim, Ending::Attempted(next, None));
    }

    fn end(&mut self, at: Address, claim: Claim, ending: Ending) {
        let (now, has_succeeded) = (
            self.now,
            matches!(ending, Ending::Attempted(NextState::Done { .. }, _)),
        );
        if self.worker(at).jobs.remove(&claim).unwrap().is_running {
            self.history.add(Noted::Ended {
                id: id_of(claim),
                process: at.process as u32,
                has_succeeded,
            });
        }
        self.worker(at).scheduler.ended(claim, ending, now);
    }
}
