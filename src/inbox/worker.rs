use std::{fmt, pin::pin, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Inbox, Job, JobError,
    batch::Batcher,
    policy::RetryPolicy,
    runner::{Handler, Runner},
    slots::Slots,
};
use crate::delivery::{error::within, lease::Timing};

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// Runs a handler on the deliveries that an [`Inbox`] has stored, at least once each and in no
/// promised order.
///
/// Any number of workers may share a namespace, in any number of processes.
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
    handler: Arc<Handler>,
    timing: Timing,
    retries: RetryPolicy,
    concurrency: usize,
    poll_interval: Duration,
    shutdown_grace: Duration,
}

impl Worker {
    /// A worker for the store and namespace of `inbox`, which need not be served by this process.
    pub fn new<F>(inbox: &Inbox, handler: impl Fn(Job) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        Self {
            inbox: inbox.clone(),
            handler: Arc::new(move |job| Box::pin(handler(job))),
            timing: Timing {
                store_timeout: inbox.config.store_timeout,
                ..Timing::with_deadline(Duration::from_secs(15 * 60))
            },
            retries: RetryPolicy::default(),
            // Below sqlx's 10 connections, so handlers that hold one each leave room for renewals.
            concurrency: 8,
            poll_interval: Duration::from_millis(500),
            // Kubernetes kills after 30 s.
            shutdown_grace: Duration::from_secs(20),
        }
    }

    /// The handlers that may run at once. The default is 8, and it is never less than 1. If each
    /// holds a connection from the store's pool, keep it below the pool's size.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.concurrency = handlers.clamp(1, tokio::sync::Semaphore::MAX_PERMITS);
        self
    }

    /// The attempts after which a delivery is dead. The default is 25, and it is never less than 1.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.retries.max_attempts = attempts.max(1);
        self
    }

    /// The wait after a failure starts at `first` and doubles up to `longest`; chance then takes off
    /// up to half. The defaults are 1 s and 6 hours.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.retries.first_wait, self.retries.longest_wait) = (first, longest);
        self
    }

    /// The time for one attempt; past it the handler is stopped and has failed. The default is 15
    /// minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.timing.deadline = deadline;
        self
    }

    /// How long a delivery stays blocked after its worker dies. The default is 30 s, and a running
    /// handler's lease is renewed after each third of it.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.timing.lease = lease;
        self
    }

    /// How long a delivery that is done is remembered. The default is 7 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.timing.retention = retention;
        self
    }

    /// How often an idle worker looks for retries and for what other processes have stored. The
    /// default is 500 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// How long running handlers get to finish at shutdown. The default is 20 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.shutdown_grace = grace;
        self
    }

    /// Works until `shutdown` resolves, and then waits for the running handlers. One that outlasts
    /// the [grace](Self::shutdown_grace) is stopped, and its delivery is due again at once without
    /// losing an attempt.
    ///
    /// A failing store is logged and tried again. If this future is dropped, the handlers stop and
    /// their deliveries wait for their leases to run out.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        self.work(shutdown, false).await;
    }

    /// Works until nothing is running and nothing more can be claimed, which suits a test. A retry
    /// that is not due yet is left pending.
    pub async fn run_until_idle(self) {
        self.work(std::future::pending(), true).await;
    }

    async fn work(self, shutdown: impl Future<Output = ()>, until_idle: bool) {
        let config = &self.inbox.config;
        let runner = Arc::new(Runner {
            store: config.store.clone(),
            handler: self.handler.clone(),
            timing: self.timing,
            retries: self.retries,
            completions: Batcher::new(config.store.clone(), config.store_timeout),
            stop: CancellationToken::new(),
        });
        let mut slots = Slots::new(runner.clone(), &config.intake.namespace, self.concurrency);
        tokio::select! {
            () = self.dispatch(&mut slots, shutdown, until_idle) => {}
            () = self.prune_for_ever() => {}
        }
        if timeout(self.shutdown_grace, slots.all_ended())
            .await
            .is_err()
        {
            runner.stop.cancel();
            slots.all_ended().await;
        }
    }

    /// Shutdown is noticed only between claims, since a claim that is cut off strands its deliveries.
    async fn dispatch(
        &self,
        slots: &mut Slots<'_>,
        shutdown: impl Future<Output = ()>,
        until_idle: bool,
    ) {
        let (mut shutdown, mut poll) = (pin!(shutdown), pin!(sleep(Duration::ZERO)));
        let (mut maybe_pending, mut maybe_lapsed) = (true, true);
        loop {
            let maybe_due = maybe_pending || maybe_lapsed;
            if until_idle && !maybe_due && slots.is_idle() {
                return;
            }
            let can_claim = maybe_due && slots.free() > 0;
            tokio::select! {
                biased;
                () = &mut shutdown => return,
                () = &mut poll => {
                    poll.set(sleep(self.poll_interval));
                    (maybe_pending, maybe_lapsed) = (true, true);
                }
                () = std::future::ready(()), if can_claim => {}
                () = slots.one_ended() => {}
                () = self.inbox.config.arrived.notified(), if !maybe_pending => maybe_pending = true,
            }
            if maybe_lapsed && slots.free() > 0 {
                maybe_lapsed = slots.start_lapsed().await;
            }
            if maybe_pending && slots.free() > 0 {
                maybe_pending = slots.start_pending().await;
            }
        }
    }

    async fn prune_for_ever(&self) {
        let config = &self.inbox.config;
        loop {
            let prune = config
                .store
                .prune(&config.intake.namespace, self.timing.retention);
            match within(config.store_timeout, prune).await {
                Ok(0) => {}
                Ok(_) => continue,
                Err(error) => error.log("prune the inbox"),
            }
            sleep(PRUNE_INTERVAL.min(self.timing.retention.max(self.poll_interval))).await;
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("inbox", &self.inbox)
            .field("timing", &self.timing)
            .field("retries", &self.retries)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
