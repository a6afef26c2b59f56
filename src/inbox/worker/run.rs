//! One run of a worker, from its start to the end of its shutdown.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout},
};
use tracing::Span;

use super::{
    metrics::WorkerMetrics,
    schedule::{Schedule, Started},
    settings::Settings,
};
use crate::inbox::{Inbox, service::Config};

/// The time after the grace period for the last outcomes to reach the store.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Bytes of the large bodies that a worker reads as their jobs start: three of GitHub's largest.
pub(super) const LARGE_BODY_BUDGET: u32 = 80 * 1024 * 1024;

/// What a running worker's loops and job tasks share.
pub(super) struct Run {
    pub(super) inbox: Arc<Config>,
    pub(super) settings: Settings,
    pub(super) metrics: WorkerMetrics,
    /// The parent of each job's span. Without it, a job would be a child of the one that ended.
    pub(super) span: Span,
    /// One permit for each byte of [`LARGE_BODY_BUDGET`].
    pub(super) large_bodies: Semaphore,
    schedule: Mutex<Schedule>,
    /// Wakes the loop that claims.
    pub(super) schedule_changed: Notify,
    /// Wakes the loop that records.
    pub(super) outcomes_ready: Notify,
    /// Wakes [`Run::wait_for`].
    pub(super) store_answered: Notify,
}

/// Stops the handlers when the worker's future is dropped.
struct StopOnDrop<'a>(&'a Run);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        let mut schedule = self.0.schedule();
        schedule.stop_starting();
        schedule.stop_handlers();
    }
}

impl Run {
    pub(super) fn new(inbox: Inbox, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            metrics: WorkerMetrics::new(&inbox.config.intake.namespace),
            inbox: inbox.config,
            span: Span::current(),
            large_bodies: Semaphore::new(LARGE_BODY_BUDGET as usize),
            schedule: Mutex::new(Schedule::new(settings.concurrency)),
            settings,
            schedule_changed: Notify::new(),
            outcomes_ready: Notify::new(),
            store_answered: Notify::new(),
        })
    }

    /// Runs the loops until `shutdown` resolves and the worker has shut down. The loops are then
    /// dropped, so no call to the store can delay the shutdown.
    pub(super) async fn until(self: &Arc<Self>, shutdown: impl Future<Output = ()>) {
        let _guard = StopOnDrop(self);
        let loops = async {
            tokio::join!(
                self.claim_forever(),
                self.record_forever(),
                self.renew_forever(),
                self.prune_forever(),
                self.measure_backlog_forever(),
            )
        };
        tokio::select! {
            biased;
            () = async { shutdown.await; self.shut_down().await } => {}
            _ = loops => {}
        }
    }

    async fn shut_down(self: &Arc<Self>) {
        self.update_schedule(Schedule::stop_starting);
        // Timeouts are ignored: whatever is left is claimed again once its lease expires.
        let _ = timeout(
            self.settings.shutdown_grace,
            self.wait_for(Schedule::holds_nothing),
        )
        .await;
        self.update_schedule(Schedule::stop_handlers);
        let flush = async {
            self.wait_for(Schedule::has_ended).await;
            self.prune().await;
        };
        let _ = timeout(FLUSH_TIMEOUT, flush).await;
    }

    pub(super) async fn wait_for(&self, holds: fn(&Schedule) -> bool) {
        while !holds(&self.schedule()) {
            self.store_answered.notified().await;
        }
    }

    /// Applies `change`, then starts the jobs that can start and wakes the loops that have work.
    pub(super) fn update_schedule(self: &Arc<Self>, change: impl FnOnce(&mut Schedule)) {
        let (started, has_outcomes) = {
            let (mut schedule, now) = (self.schedule(), Instant::now());
            change(&mut schedule);
            let started: Vec<Started> = std::iter::from_fn(|| schedule.start_next(now)).collect();
            (started, schedule.has_outcomes())
        };
        for job in started {
            self.spawn(job);
        }
        if has_outcomes {
            self.outcomes_ready.notify_one();
        }
        self.schedule_changed.notify_one();
    }

    pub(super) fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
