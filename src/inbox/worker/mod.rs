//! Runs a handler on stored deliveries.
//!
//! `scheduler` makes every decision, and `driver` connects it to tokio and the store. `attempt` runs
//! one handler, `retry` has the backoff, and `maintenance` prunes the store.

mod attempt;
mod driver;
mod maintenance;
mod retry;
mod scheduler;
mod settings;

use std::{fmt, sync::Arc, time::Duration};

use self::{scheduler::Scheduler, settings::Settings};
use super::{Inbox, Job, JobError, JobReport};

/// Runs a handler on the deliveries that an [`Inbox`] has stored, at least once each.
///
/// Any number of workers may share a namespace, in any number of processes. Tenants are served
/// round-robin, and no order is guaranteed unless the inbox has an [order key](Inbox::order_by).
///
/// With quick handlers it claims up to 1,024 deliveries ahead, at most 8 MiB in one claim and 24 MiB
/// in all. What has not started within a second is released, which costs no attempt. A body over
/// 256 KiB is read only as its job starts, and those of running jobs share 80 MiB.
///
/// ```
/// use std::sync::Arc;
/// use tower_webhook::inbox::{Inbox, Job, JobError, Worker};
/// # #[cfg(feature = "sqlite")]
/// use tower_webhook::store::SqlStore;
/// # use tower_webhook::{delivery::DeliveryKey, inbox::{Delivery, InboxStore}};
///
/// async fn handle(job: Job) -> Result<(), JobError> {
///     let text = str::from_utf8(&job.delivery.body).map_err(JobError::permanent)?;
///     println!("received {text:?}");
///     Ok(())
/// }
///
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let store = Arc::new(SqlStore::connect(&url).await?);
/// # store.enqueue(&[Delivery::new(DeliveryKey::new("forms", None, "1"), "forms", "{}")]).await?;
/// let inbox = Inbox::new(store.clone(), "forms");
///
/// // A service calls `run` with its shutdown signal instead.
/// Worker::new(&inbox, handle).concurrency(4).run_until_idle().await;
/// assert_eq!(store.counts().await?[0].done, 1);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Clone)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    pub(super) inbox: Inbox,
    settings: Settings,
}

impl Worker {
    /// Creates a worker for the store and namespace of `inbox`, which need not be served by this
    /// process.
    pub fn new<F>(inbox: &Inbox, handler: impl Fn(Job) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        Self {
            inbox: inbox.clone(),
            settings: Settings::new(
                &inbox.config.intake.namespace,
                Arc::new(move |job| Box::pin(handler(job))),
            ),
        }
    }

    /// Sets how many handlers may run at once. The default is 8, and the minimum 1.
    ///
    /// An eighth of the slots, rounded up, is reserved for tenants with no handler running, so that
    /// one whose handlers hang cannot starve the others. So is a third of the 80 MiB for bodies over
    /// 256 KiB. Deliveries without a tenant may use all of both.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.settings.scheduler.concurrency = handlers.clamp(1, 1 << 24);
        self
    }

    /// Sets the number of attempts after which a delivery is dead. The default is 25, and the
    /// minimum 1. A crash of the process is not an attempt.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.retries.max_attempts = attempts.max(1);
        self
    }

    /// Sets the exponential backoff after a failure, which starts at `initial` and doubles up to
    /// `max`. Jitter shortens each wait by up to half, so that retries spread out. The defaults are
    /// 1 s and 6 hours.
    pub fn backoff(mut self, initial: Duration, max: Duration) -> Self {
        self.settings.retries.initial_backoff = initial;
        self.settings.retries.max_backoff = max;
        self
    }

    /// Sets whether a delivery that dies blocks the later ones with its [order key](Inbox::order_by),
    /// until an operator retries, skips or removes it. The default is `true`.
    ///
    /// With `false` they overtake it, so a retry of it applies an old event over newer ones.
    pub fn dead_blocks_key(mut self, blocks: bool) -> Self {
        self.settings.dead_blocks_key = blocks;
        self
    }

    /// Sets the timeout for one attempt, after which the handler is cancelled and has failed. The
    /// default is 15 minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.settings.deadline = deadline;
        self
    }

    /// Sets how long a delivery stays claimed after its worker dies. The default is 30 s, and a
    /// lease is renewed after each third of it.
    ///
    /// A worker that cannot reach its store cancels its handlers just before their leases end. To
    /// notice in time, it needs a lease of over six times the [store's timeout](Inbox::store_timeout).
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.scheduler.lease = lease;
        self
    }

    /// Sets how long after its arrival a done delivery is remembered, so that a duplicate is
    /// skipped. The default is 7 days, or as long as
    /// [its sender may repeat it](crate::Verified::repeats_within) if that is longer.
    ///
    /// A delivery that is not done by then is forgotten within an hour of losing its content.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = Some(retention);
        self
    }

    /// Keeps the content of a done delivery for this long, so that it can be replayed after a bug
    /// fix. By default it is erased as the delivery completes.
    pub fn keep_content(mut self, duration: Duration) -> Self {
        self.settings.scheduler.keep_content = duration;
        self
    }

    /// Sets how often an idle worker polls for retries and for what other processes have stored.
    /// The default is 500 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.scheduler.poll_interval = interval;
        self
    }

    /// Sets how long running handlers get to finish at shutdown. The default is 20 s.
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

    /// Runs until `shutdown` resolves, and then waits for the running handlers. One that outlasts
    /// the [grace period](Self::shutdown_grace) is cancelled. Its delivery, like any that had not
    /// started, is due again at once and loses no attempt.
    ///
    /// It returns at most 2 s after the grace period, even if the store hangs. Until then a store's
    /// errors are logged and the call is retried. If this future is dropped, the handlers are
    /// cancelled and their deliveries wait for their leases to expire.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        driver::run(self.inbox.config, self.settings, shutdown, |_| false).await;
    }

    /// Runs until no handler is running and nothing more is due, which suits a test. A retry that
    /// is not due yet is left pending.
    pub async fn run_until_idle(self) {
        let never = std::future::pending();
        driver::run(self.inbox.config, self.settings, never, Scheduler::is_idle).await;
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("inbox", &self.inbox)
            .field("concurrency", &self.settings.scheduler.concurrency)
            .field("retries", &self.settings.retries)
            .finish_non_exhaustive()
    }
}
