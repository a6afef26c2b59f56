//! Connects a [`Scheduler`] to the clock, the store and the handlers' tasks.

use std::{
    collections::HashMap,
    mem::DropGuard,
    pin::pin,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep_until, timeout},
};
use tracing::Span;

use super::{
    attempt::Attempts,
    maintenance,
    scheduler::{Call, Command, Process, Scheduler, Start},
    settings::Settings,
};
use crate::{
    delivery::{
        Claim, StoreError,
        error::StoreErrorKind,
        timeout::{transfer_time, with_timeout},
    },
    inbox::{
        JobOutcome,
        backend::{UpdateRequest, UpdateStatus, Updated},
        health::Heartbeat,
        service::Config,
    },
};

/// The time after the grace period for the last outcomes to reach the store.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// For a call's timeout, since what it reads is not known until it returns.
const ASSUMED_DELIVERY_SIZE: usize = 256 * 1024;

static PROCESS: LazyLock<Arc<Process>> = LazyLock::new(Arc::default);

/// One run of a worker, from its start to the end of its shutdown.
pub(super) struct Driver {
    inbox: Arc<Config>,
    settings: Arc<Settings>,
    attempts: Attempts,
    heartbeat: Arc<Heartbeat>,
    started: Instant,
    state: Mutex<State>,
    /// Wakes the loop that calls the store.
    changed: Notify,
}

struct State {
    scheduler: Scheduler,
    /// Tells each running job's task why it must stop.
    cancels: HashMap<Claim, oneshot::Sender<JobOutcome>>,
}

/// Runs a worker until `shutdown` resolves or `is_finished` holds, and then shuts it down.
pub(super) async fn run(
    inbox: Arc<Config>,
    settings: Settings,
    shutdown: impl Future<Output = ()>,
    is_finished: fn(&Scheduler) -> bool,
) {
    let settings = Arc::new(settings);
    let scheduler = Scheduler::new(settings.scheduler.clone(), PROCESS.clone());
    let driver = Arc::new(Driver {
        attempts: Attempts::new(inbox.clone(), settings.clone(), Span::current()),
        heartbeat: inbox.heartbeats.add(),
        inbox,
        settings,
        started: Instant::now(),
        state: Mutex::new(State {
            scheduler,
            cancels: HashMap::new(),
        }),
        changed: Notify::new(),
    });
    // If this future is dropped, the handlers stop too.
    let driver = DropGuard::new(driver, |driver| {
        driver.heartbeat.stop();
        driver.handle(|state, _| {
            state.scheduler.stop();
            state.scheduler.cancel_all();
        });
    });
    let (inbox, settings) = (&driver.inbox, &driver.settings);
    let work = async {
        let mut calls = FuturesUnordered::new();
        let call = |call| driver.call(call);
        tokio::select! {
            biased;
            () = shutdown => {}
            () = driver.drive(&mut calls, call, is_finished) => {}
        }
        // Timeouts are ignored: whatever is left is claimed again once its lease expires.
        driver.handle(|state, _| state.scheduler.stop());
        let finish = driver.drive(&mut calls, call, Scheduler::holds_nothing);
        let _ = timeout(settings.shutdown_grace, finish).await;
        driver.handle(|state, _| state.scheduler.cancel_all());
        let flush = async {
            driver.drive(&mut calls, call, Scheduler::is_at_rest).await;
            maintenance::prune(inbox, settings).await;
        };
        let _ = timeout(FLUSH_TIMEOUT, flush).await;
    };
    tokio::select! {
        biased;
        () = work => {}
        never = maintenance::run(inbox, settings, driver.attempts.metrics()) => never,
    }
}

impl Driver {
    /// Makes the scheduler's calls, and tells it of arrivals and the time, until `is_finished` holds.
    async fn drive<F: Future<Output = ()>>(
        self: &Arc<Self>,
        calls: &mut FuturesUnordered<F>,
        call: impl Fn(Call) -> F,
        is_finished: fn(&Scheduler) -> bool,
    ) {
        let mut timer = pin!(sleep_until(self.started));
        while !is_finished(&self.state().scheduler) {
            self.heartbeat.beat();
            let wake_at = self.started
                + self.step(|State { scheduler, .. }, now| {
                    calls.extend(std::iter::from_fn(|| scheduler.next_call(now)).map(&call));
                    scheduler.wake_at(now)
                });
            if wake_at != timer.deadline() {
                timer.as_mut().reset(wake_at);
            }
            tokio::select! {
                Some(()) = calls.next() => {}
                () = self.changed.notified() => {}
                () = self.inbox.arrived.notified() => self.state().scheduler.arrived(),
                () = &mut timer => {}
            }
            // A store that answers at once must not keep other tasks from running.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn call(self: &Arc<Self>, call: Call) {
        let asked_at = self.started.elapsed();
        match call {
            Call::Claim(request) => {
                let limit = self.time_limit(request.limit, request.max_bytes);
                let found = with_timeout(limit, self.inbox.store.claim(&request)).await;
                let found = self.observe("claim deliveries", found);
                self.attempts
                    .log_suspects(found.as_deref().unwrap_or_default());
                self.step(|state, now| state.scheduler.claimed(found, asked_at, now));
            }
            Call::Update(request) => {
                let updated = self.observe("update deliveries", self.update(&request).await);
                self.attempts
                    .log_suspects(updated.as_ref().map_or(&[], |it| &it.successors));
                self.step(|state, now| state.scheduler.updated(&request, updated, asked_at, now));
            }
        }
    }

    /// If the store rejects the content of an update, the others are sent one by one. That claim
    /// counts as lost, and is left for its lease to expire.
    async fn update(&self, request: &UpdateRequest) -> Result<Updated, StoreError> {
        let send = async |request: &UpdateRequest| {
            let limit = self.time_limit(request.updates.len(), request.max_bytes);
            match with_timeout(limit, self.inbox.store.update(request)).await {
                Err(error) if error.kind() == StoreErrorKind::InvalidData => {
                    error.log("update a delivery");
                    Ok(None)
                }
                result => result.map(Some),
            }
        };
        if let Some(updated) = send(request).await? {
            return Ok(updated);
        }
        let mut all = Updated::default();
        for update in &request.updates {
            let alone = UpdateRequest {
                lease: request.lease,
                ..UpdateRequest::new(&request.namespace, vec![update.clone()])
            };
            let statuses = send(&alone).await?.map(|updated| updated.statuses);
            all.statuses
                .extend(statuses.unwrap_or_else(|| vec![UpdateStatus::Lost]));
        }
        Ok(all)
    }

    fn time_limit(&self, deliveries: usize, max_bytes: usize) -> Duration {
        let bytes = deliveries
            .saturating_mul(ASSUMED_DELIVERY_SIZE)
            .min(max_bytes);
        self.inbox
            .store_timeout
            .saturating_add(transfer_time(bytes))
    }

    /// Shows a call's error in the log and in the inbox's health.
    fn observe<T>(&self, action: &'static str, result: Result<T, StoreError>) -> Option<T> {
        self.heartbeat.set_error(result.as_ref().err());
        result.inspect_err(|error| error.log(action)).ok()
    }

    /// Applies an event from outside the loop that calls the store, and wakes that loop.
    fn handle(self: &Arc<Self>, event: impl FnOnce(&mut State, Duration)) {
        self.step(event);
        self.changed.notify_one();
    }

    /// Applies `event`, and then starts and cancels jobs as the scheduler says.
    fn step<T>(self: &Arc<Self>, event: impl FnOnce(&mut State, Duration) -> T) -> T {
        let mut starts = Vec::new();
        let result = {
            let mut state = self.state();
            let now = self.started.elapsed();
            let result = event(&mut state, now);
            while let Some(command) = state.scheduler.next_command(now) {
                match command {
                    Command::Start(start) => {
                        let (cancel, cancelled) = oneshot::channel();
                        state.cancels.insert(start.claimed.job.claim, cancel);
                        starts.push((start, cancelled));
                    }
                    Command::Cancel(claim, why) => {
                        // The handler may have ended already.
                        let _ = state.cancels.remove(&claim).map(|cancel| cancel.send(why));
                    }
                }
            }
            result
        };
        for (start, cancelled) in starts {
            self.clone().spawn_job(start, cancelled);
        }
        result
    }

    fn spawn_job(self: Arc<Self>, start: Box<Start>, cancelled: oneshot::Receiver<JobOutcome>) {
        let claim = start.claimed.job.claim;
        tokio::spawn(async move {
            let may_start = || {
                self.state()
                    .scheduler
                    .may_start(claim, self.started.elapsed())
            };
            let ending = self.attempts.run(start, may_start, cancelled).await;
            self.handle(|state, now| {
                state.cancels.remove(&claim);
                state.scheduler.ended(claim, ending, now);
            });
        });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
