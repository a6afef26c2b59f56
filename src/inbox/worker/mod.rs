//! Runs a handler on stored deliveries.
//!
//! A running worker is a few loops around one [`Schedule`](schedule::Schedule), which knows every
//! delivery that the worker holds. They claim deliveries, renew their leases, record how they ended
//! and prune the store. Each handler runs in a task of its own.

mod attempt;
mod claims;
mod lanes;
mod maintenance;
#[cfg_attr(not(feature = "metrics"), path = "no_metrics.rs")]
mod metrics;
mod outcomes;
mod prefetch;
mod retry;
mod run;
mod schedule;
mod settings;

use std::{fmt, sync::Arc, time::Duration};

use self::settings::Settings;
use super::{Inbox, Job, JobError, JobReport};

/// Runs a handler on the deliveries that an [`Inbox`] has stored, at least once each.
///
/// Any number of workers may share a namespace, in any number of processes. Tenants take turns, and
/// no order is promised unless the inbox has an [order key](Inbox::order_by).
///
/// ```
/// use tower_webhook::inbox::{Inbox, Job, JobError, Worker};
///
/// async fn work(inbox: &Inbox, shutdown: impl Future<Output = ()>) {
///     let worker = Worker::new(inbox, |job: Job| async move {
///         let text = str::from_utf8(&job.delivery.body).map_err(JobError::permanent)?;
///         tokio::fs::write(job.delivery.key.to_string(), text).await?;
///         Ok(())
///     });
///     worker.concurrency(4).run(shutdown).await;
/// }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    inbox: Inbox,
    settings: Settings,
}

impl Worker {
    /// A worker for the store and namespace of `inbox`, which need not be served by this process.
    pub fn new<F>(inbox: &Inbox, handler: impl Fn(Job) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        Self {
            inbox: inbox.clone(),
            settings: Settings::new(Box::new(move |job| Box::pin(handler(job)))),
        }
    }

    /// The handlers that may run at once. The default is 8, and it is never less than 1.
    ///
    /// An eighth of them, rounded up, is kept for tenants that have none running, so that one whose
    /// handlers hang cannot take all. Deliveries without a tenant may use every one.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.settings.concurrency = handlers.clamp(1, 1 << 24);
        self
    }

    /// The attempts after which a delivery is dead. The default is 25, and it is never less than 1.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.retries.max_attempts = attempts.max(1);
        self
    }

    /// The wait after a failure starts at `first` and doubles up to `longest`. Jitter shortens each
    /// by up to half, so that retries spread out. The defaults are 1 s and 6 hours.
    pub fn backoff(mut self, initial: Duration, max: Duration) -> Self {
        self.settings.retries.initial_backoff = initial;
        self.settings.retries.max_backoff = max;
        self
    }

    /// The time for one attempt; past it the handler is stopped and has failed. The default is 15
    /// minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.settings.deadline = deadline;
        self
    }

    /// How long a delivery stays blocked after its worker dies. The default is 30 s, and a lease is
    /// renewed after each third of it.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long after its arrival a done delivery is remembered, so that a repeat is skipped. The
    /// default is 7 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// Keeps the content of a done delivery for this long, so that it can be replayed after a bug
    /// fix. By default it is erased as the delivery completes.
    pub fn keep_content(mut self, duration: Duration) -> Self {
        self.settings.keep_content = duration;
        self
    }

    /// How often an idle worker looks for retries and for what other processes have stored. The
    /// default is 500 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = interval;
        self
    }

    /// How long running handlers get to finish at shutdown. The default is 20 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.shutdown_grace = grace;
        self
    }

    /// Calls `callback` as each attempt ends, in the job's span and before the store is told. It
    /// holds the handler's slot, so it should be quick.
    ///
    /// ```
    /// use tower_webhook::inbox::Worker;
    ///
    /// fn with_alerts(worker: Worker) -> Worker {
    ///     worker.on_outcome(|report| {
    ///         if let (true, Some(error)) = (report.is_dead, report.error) {
    ///             // Or `sentry::capture_error(error.source())`.
    ///             eprintln!("{} is dead: {:?}", report.delivery.key, error.to_string());
    ///         }
    ///     })
    /// }
    /// ```
    pub fn on_outcome(mut self, callback: impl Fn(&JobReport<'_>) + Send + Sync + 'static) -> Self {
        self.settings.on_outcome = Some(Arc::new(callback));
        self
    }

    /// Works until `shutdown` resolves, and then waits for the running handlers. One that outlasts
    /// the [grace](Self::shutdown_grace) is stopped. Its delivery, like any that had not started, is
    /// due again at once and loses no attempt.
    ///
    /// It returns at most 2 s after the grace, whatever the store does. Until then a failing store
    /// is logged and tried again. If this future is dropped, the handlers stop and their deliveries
    /// wait for their leases to run out.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        run::Run::new(self.inbox, self.settings)
            .until(shutdown)
            .await;
    }

    /// Works until nothing is running and the store says that nothing more is due, which suits a
    /// test. A retry that is not due yet is left pending.
    pub async fn run_until_idle(self) {
        let run = run::Run::new(self.inbox, self.settings);
        run.until(run.wait_for(schedule::Schedule::is_idle)).await;
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("inbox", &self.inbox)
            .field("concurrency", &self.settings.concurrency)
            .field("retries", &self.settings.retries)
            .finish_non_exhaustive()
    }
}
