//! One attempt at a delivery, in a task of its own.

use std::{any::Any, error::Error, iter, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::{SemaphorePermit, oneshot},
    time::{Instant, sleep},
};
use tracing::{Instrument, Span};

use super::{
    run::{LARGE_BODY_BUDGET, Run},
    schedule::{Disposition, Started},
};
use crate::{
    delivery::{StoreError, error::StoreErrorKind, throttle, timeout::with_timeout},
    inbox::{
        Job, JobError, JobOutcome, JobReport,
        backend::{Claimed, NextState, Update},
        batch::transfer_time,
    },
};

/// The characters of a handler's error that are stored.
const MAX_ERROR_LEN: usize = 1024;
const MAX_CAUSES: usize = 16;

type Failure = (JobOutcome, JobError);

impl Run {
    pub(super) fn spawn(
        self: &Arc<Self>,
        Started {
            tenant,
            claimed,
            stopped,
        }: Started,
    ) {
        let (run, span) = (self.clone(), self.span_of(&claimed.job));
        tokio::spawn(async move {
            let (claim, attempts) = (claimed.job.claim, claimed.job.attempt);
            // `handle` catches the handler's panics. This catches those of an error's `Display` or
            // `Drop`, which would otherwise leak the slot.
            let attempt = AssertUnwindSafe(run.attempt(claimed, stopped).instrument(span.clone()));
            let (disposition, ran_for) = attempt.catch_unwind().await.unwrap_or_else(|_| {
                span.in_scope(|| log(JobOutcome::Panicked, NextState::Dead));
                let error = Some(JobOutcome::Panicked.as_str().to_owned());
                (
                    Disposition::Failed(Update {
                        error,
                        ..Update::new(claim, NextState::Dead, attempts)
                    }),
                    None,
                )
            });
            run.update_schedule(|schedule| schedule.finish(&tenant, disposition, ran_for));
        });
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

    /// Returns what to record in the store and, if the handler started, how long it held its slot.
    async fn attempt(
        &self,
        mut claimed: Claimed,
        mut stopped: oneshot::Receiver<JobOutcome>,
    ) -> (Disposition, Option<Duration>) {
        let (Job { claim, attempt, .. }, crashes) = (&claimed.job, claimed.crashes);
        let (claim, attempt) = (*claim, *attempt);
        let is_exhausted = self.settings.retries.is_exhausted(attempt, crashes);
        let (slot_taken, mut _memory) = (Instant::now(), None);
        if !is_exhausted && (crashes > 0 || claimed.unread_body.is_some()) {
            // Boxed, since it is rare and would make every job's task larger.
            let prepared = tokio::select! {
                prepared = Box::pin(self.prepare(&mut claimed)) => Some(prepared),
                _ = &mut stopped => None,
            };
            match prepared {
                Some(Ok(permit)) => _memory = permit,
                Some(Err(error)) => {
                    error.log("start a delivery");
                    // Without a delay, the same delivery would be claimed again at once.
                    let retry =
                        Update::new(claim, NextState::Retry(self.settings.tick()), attempt - 1);
                    return (Disposition::Failed(Update { crashes, ..retry }), None);
                }
                None => return (Disposition::Released(claim), None),
            }
        }

        let mut job = claimed.job;
        job.keep_content = self.settings.keep_content;
        let for_report = self
            .settings
            .on_outcome
            .as_ref()
            .map(|callback| (callback, job.delivery.clone()));
        let started = Instant::now();
        let result = match is_exhausted {
            true => Err(failure(JobOutcome::AttemptsUsedUp)),
            false => self.handle(job, stopped).await,
        };
        let elapsed = started.elapsed();

        let (outcome, error) = match &result {
            Ok(()) => (JobOutcome::Succeeded, None),
            Err((outcome, error)) => (*outcome, Some(error)),
        };
        let update = error.map(|error| {
            // The token is random, so it serves as the jitter.
            let backoff = self
                .settings
                .retries
                .backoff_after(attempt, claim.token[15]);
            let update = match (outcome, backoff.zip(error.min_delay)) {
                (JobOutcome::AttemptsUsedUp, _) => Update::new(claim, NextState::Dead, attempt - 1),
                // Neither is the delivery's fault.
                (JobOutcome::ShutDown | JobOutcome::LeaseLost, _) => Update {
                    crashes,
                    ..Update::new(claim, NextState::Retry(Duration::ZERO), attempt - 1)
                },
                (_, Some((backoff, least))) => {
                    Update::new(claim, NextState::Retry(backoff.max(least)), attempt)
                }
                (_, None) => Update::new(claim, NextState::Dead, attempt),
            };
            log(outcome, update.next);
            Update {
                error: Some(one_line(error.source())),
                ..update
            }
        });
        let is_dead = update
            .as_ref()
            .is_some_and(|update| update.next == NextState::Dead);
        self.metrics.job_ended(outcome, is_dead, elapsed);
        if let Some((callback, delivery)) = &for_report {
            let report = JobReport {
                delivery,
                attempt,
                outcome,
                error,
                is_dead,
                elapsed,
            };
            // A callback's panic must not change the outcome. The panic hook has reported it.
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| callback(&report)));
        }
        (
            update.map_or(Disposition::Done(claim), Disposition::Failed),
            (!is_exhausted).then(|| started - slot_taken + elapsed),
        )
    }

    /// Reads a body that the claim left out. After a crash, it also records the attempt before it
    /// starts, so that a poison message exhausts its attempts.
    async fn prepare(
        &self,
        claimed: &mut Claimed,
    ) -> Result<Option<SemaphorePermit<'_>>, StoreError> {
        let (store, timeout, claim) = (
            &self.inbox.store,
            self.inbox.store_timeout,
            claimed.job.claim,
        );
        let mut permit = None;
        if let Some(len) = claimed.unread_body {
            let bytes = len.min(LARGE_BODY_BUDGET as usize) as u32;
            permit = self.large_bodies.acquire_many(bytes).await.ok();
            // The bodies that are being read share the link.
            let in_memory = LARGE_BODY_BUDGET as usize - self.large_bodies.available_permits();
            let limit = timeout.saturating_add(transfer_time(in_memory.max(len)));
            claimed.job.delivery.body = with_timeout(limit, store.read_body(claim)).await?;
        }
        if claimed.crashes > 0 {
            let start = Update {
                crashes: claimed.crashes.saturating_add(1),
                ..Update::new(claim, NextState::Run, claimed.job.attempt)
            };
            if with_timeout(timeout, store.update(&[start])).await? == 0 {
                let message = "another worker has taken the delivery";
                return Err(StoreError::new(StoreErrorKind::LeaseLost, message));
            }
        }
        Ok(permit)
    }

    /// Runs the handler until it returns, panics, times out or is told to stop.
    async fn handle(
        &self,
        job: Job,
        mut stopped: oneshot::Receiver<JobOutcome>,
    ) -> Result<(), Failure> {
        // On a busy runtime, this task may first run long after it was spawned.
        if let Ok(why) = stopped.try_recv() {
            return Err(failure(why));
        }
        if job.attempt == 1 {
            self.metrics.job_started(job.delivery.received_at);
        }
        let commit = job.commit.clone();
        let handler = AssertUnwindSafe(async { (self.settings.handler)(job).await }).catch_unwind();
        let result = tokio::select! {
            biased;
            result = handler => match result {
                Ok(result) => result.map_err(|error| (JobOutcome::Failed, error)),
                Err(panic) => Err((JobOutcome::Panicked, panic_message(&*panic).into())),
            },
            why = stopped => Err(failure(why.unwrap_or(JobOutcome::ShutDown))),
            () = sleep(self.settings.deadline) => Err(failure(JobOutcome::TimedOut)),
        };
        // After its commit the delivery is done, whatever the handler did next.
        result.or_else(|failure| commit.has_succeeded().then_some(()).ok_or(failure))
    }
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
fn log(outcome: JobOutcome, next: NextState) {
    let reason = outcome.as_str();
    let NextState::Retry(wait) = next else {
        return tracing::error!(target: "tower_webhook", reason, "delivery is dead");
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
