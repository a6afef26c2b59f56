//! One attempt at a delivery: runs the handler, and reports how it ended.

use std::{
    any::Any,
    error::Error,
    iter,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tracing::{Instrument, Span};

use super::{
    scheduler::{Ending, Start, is_suspect},
    settings::Settings,
};
use crate::{
    delivery::{
        Claim,
        error::StoreErrorKind,
        throttle,
        timeout::{transfer_time, with_timeout},
    },
    inbox::{
        Job, JobError, JobOutcome, JobReport, backend::Claimed, backend::NextState,
        metrics::WorkerMetrics, service::Config,
    },
};

/// The characters of a handler's error that are stored.
const MAX_ERROR_LEN: usize = 1024;
const MAX_CAUSES: usize = 16;

/// The large bodies that a worker reads at once share the link.
const CONCURRENT_READS: usize = 4;

const KILLS_ITS_PROCESS: &str = "attempts_used_up: the process died each time that it ran";

type Failure = (JobOutcome, JobError);

/// What all attempts of one worker share.
pub(super) struct Attempts {
    inbox: Arc<Config>,
    settings: Arc<Settings>,
    metrics: WorkerMetrics,
    /// The parent of each job's span. Without it, a job would be a child of the one that ended.
    span: Span,
}

impl Attempts {
    pub(super) fn new(inbox: Arc<Config>, settings: Arc<Settings>, span: Span) -> Self {
        let metrics = WorkerMetrics::new(&inbox.intake.namespace);
        Self {
            inbox,
            settings,
            metrics,
            span,
        }
    }

    pub(super) fn metrics(&self) -> &WorkerMetrics {
        &self.metrics
    }

    /// Other jobs wait from a suspect's claim on, which can be long before it starts.
    pub(super) fn log_suspects(&self, found: &[Claimed]) {
        for Claimed { job, crashes, .. } in
            found.iter().filter(|it| is_suspect(it) && !it.is_committed)
        {
            tracing::warn!(target: "tower_webhook", parent: &self.span_of(job), crashes, "no other job starts until this one has run alone");
        }
    }

    pub(super) async fn run(
        &self,
        start: Box<Start>,
        may_start: impl FnOnce() -> bool,
        mut cancelled: oneshot::Receiver<JobOutcome>,
    ) -> Ending {
        let Start { claimed, is_poison } = *start;
        let (span, mut job) = (self.span_of(&claimed.job), claimed.job);
        let is_ready = match (is_poison, claimed.has_body) {
            (true, _) => Err((
                JobOutcome::AttemptsUsedUp,
                JobError::permanent(KILLS_ITS_PROCESS),
            )),
            (false, true) => Ok(()),
            (false, false) => tokio::select! {
                // Boxed, since it is rare and would make every job's task larger.
                read = Box::pin(self.read_body(&mut job, claimed.size)) => read,
                _ = &mut cancelled => return Ending::Interrupted,
            },
        };
        let for_report = self
            .settings
            .on_outcome
            .is_some()
            .then(|| job.delivery.clone());
        // The token is random, so it serves as the jitter.
        let (attempt, jitter, started) = (job.attempt, job.claim.token[15], Instant::now());
        let result = match is_ready {
            Ok(()) if !may_start() => return Ending::Interrupted,
            Ok(()) => self.handle(job, cancelled).instrument(span.clone()).await,
            Err(failure) => Err(failure),
        };
        let (elapsed, _entered) = (started.elapsed(), span.enter());

        let (outcome, error, text) = match result.map_err(with_text) {
            Ok(()) => (JobOutcome::Succeeded, None, None),
            Err(((outcome, error), text)) => (outcome, Some(error), Some(text)),
        };
        let next = self.next_state(outcome, error.as_ref(), attempt, jitter);
        let is_dead = matches!(next, Some(NextState::Dead { .. }));
        log(outcome, next);
        self.metrics.job_ended(outcome, is_dead, elapsed);
        if let Some((callback, delivery)) =
            self.settings.on_outcome.as_ref().zip(for_report.as_ref())
        {
            let error = error.as_ref();
            contain(|| {
                callback(&JobReport {
                    delivery,
                    attempt,
                    outcome,
                    error,
                    is_dead,
                    elapsed,
                })
            });
        }
        contain(|| drop(error));
        next.map_or(Ending::Interrupted, |next| Ending::Attempted(next, text))
    }

    /// The request that stored the delivery has a span with the same `key`.
    fn span_of(
        &self,
        Job {
            delivery, attempt, ..
        }: &Job,
    ) -> Span {
        let header = |name| delivery.headers.get(name).map(tracing::field::debug);
        tracing::info_span!(
            target: "tower_webhook",
            parent: &self.span,
            "job",
            namespace = &*delivery.namespace,
            key = %delivery.key,
            id = delivery.id.as_ref().map(tracing::field::debug),
            tenant = delivery.tenant.as_ref().map(tracing::field::debug),
            attempt,
            request_id = header("x-request-id"),
            traceparent = header("traceparent"),
        )
    }

    async fn read_body(&self, job: &mut Job, size: usize) -> Result<(), Failure> {
        let limit = transfer_time(size.saturating_mul(CONCURRENT_READS));
        let limit = limit.saturating_add(self.inbox.store_timeout);
        match with_timeout(limit, self.inbox.store.read_body(job.claim)).await {
            Ok(body) => job.delivery.body = body,
            Err(error) if error.kind() == StoreErrorKind::LeaseLost => {
                return Err(failure(JobOutcome::LeaseLost));
            }
            Err(error) => {
                error.log("read a body");
                let message = format!("cannot read the body: {error}");
                return Err((JobOutcome::Failed, message.into()));
            }
        }
        Ok(())
    }

    /// Runs the handler until it returns, panics, times out or is told to stop.
    async fn handle(
        &self,
        job: Job,
        cancelled: oneshot::Receiver<JobOutcome>,
    ) -> Result<(), Failure> {
        if job.attempt == 1 {
            self.metrics.job_started(job.delivery.received_at);
        }
        let (claim, may_have_committed) = (job.claim, job.may_have_committed.clone());
        let run = async {
            tokio::select! {
                biased;
                result = (self.settings.handler)(job) => result.map_err(|error| (JobOutcome::Failed, error)),
                why = cancelled => Err(failure(why.unwrap_or(JobOutcome::ShutDown))),
                () = sleep(self.settings.deadline) => Err(failure(JobOutcome::TimedOut)),
            }
        };
        let result = AssertUnwindSafe(run)
            .catch_unwind()
            .await
            .unwrap_or_else(|panic| {
                let message = panic_message(&*panic);
                contain(|| drop(panic));
                Err((JobOutcome::Panicked, message.into()))
            });
        // After its commit the delivery is done, whatever the handler did next.
        let has_failed = matches!(
            result,
            Err((
                JobOutcome::Failed | JobOutcome::Panicked | JobOutcome::TimedOut,
                _
            ))
        );
        if has_failed && may_have_committed.load(SeqCst) && self.is_committed(claim).await {
            contain(|| drop(result));
            return Ok(());
        }
        result
    }

    /// If the store cannot say, a failure is reported, but the delivery still does not run again.
    async fn is_committed(&self, claim: Claim) -> bool {
        with_timeout(
            self.inbox.store_timeout,
            self.inbox.store.is_committed(claim),
        )
        .await
            == Ok(true)
    }

    /// Returns `None` if the attempt does not count, since its end is not the delivery's fault.
    fn next_state(
        &self,
        outcome: JobOutcome,
        error: Option<&JobError>,
        attempt: u32,
        jitter: u8,
    ) -> Option<NextState> {
        let (retries, blocks_key) = (self.settings.retries, self.settings.dead_blocks_key);
        let keep_content = self.settings.scheduler.keep_content;
        match (outcome, error) {
            (JobOutcome::ShutDown | JobOutcome::LeaseLost, _) => None,
            (_, None) => Some(NextState::Done { keep_content }),
            (_, Some(error)) => Some(
                match retries.backoff_after(attempt, jitter).zip(error.min_delay) {
                    Some((backoff, least)) => NextState::Retry(backoff.max(least)),
                    None => NextState::Dead { blocks_key },
                },
            ),
        }
    }
}

/// Runs a user's code whose panic must not leak the job's slot. The panic hook has reported it.
fn contain<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code)).ok()
}

/// Adds the text to store. An error that panics as it is formatted would do so at every attempt.
fn with_text((outcome, error): Failure) -> (Failure, String) {
    if let Some(text) = contain(|| one_line(error.source())) {
        return ((outcome, error), text);
    }
    contain(|| drop(error));
    let text = JobOutcome::Panicked.as_str();
    (
        (JobOutcome::Panicked, JobError::permanent(text)),
        text.to_owned(),
    )
}

fn failure(outcome: JobOutcome) -> Failure {
    (outcome, outcome.as_str().into())
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let outcome = JobOutcome::Panicked.as_str();
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    match formatted.or(panic.downcast_ref::<&str>().copied()) {
        Some(message) => format!("{outcome}: {message}"),
        None => outcome.to_owned(),
    }
}

/// Always logs a dead delivery. Retries are rate-limited, since a downstream outage fails every
/// handler.
fn log(outcome: JobOutcome, next: Option<NextState>) {
    let reason = outcome.as_str();
    let wait = match next {
        None => Duration::ZERO,
        Some(NextState::Retry(wait)) => wait,
        Some(NextState::Dead { .. }) => {
            return tracing::error!(target: "tower_webhook", reason, "delivery is dead");
        }
        Some(_) => return,
    };
    match throttle::may_log(reason) {
        Some(suppressed) => {
            tracing::warn!(target: "tower_webhook", reason, ?wait, suppressed, "attempt failed")
        }
        None => tracing::debug!(target: "tower_webhook", reason, ?wait, "attempt failed"),
    }
}

/// Formats an error and its causes without control characters: PostgreSQL refuses NUL in text, and
/// a terminal would interpret the others.
fn one_line(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in iter::successors(error.source(), |&cause| cause.source()).take(MAX_CAUSES) {
        let cause = cause.to_string();
        // Many errors repeat their cause themselves.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text.chars()
        .take(MAX_ERROR_LEN)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
