//! A worker's metrics. They are registered as it starts, so that each series begins at 0.
//!
//! No label holds a sender's text, so their cardinality is bounded.

use std::time::{Duration, SystemTime};

use metrics::{Counter, Gauge, Histogram, Label, Unit};

use crate::inbox::{Counts, JobOutcome};

const JOBS: &str = "tower_webhook_jobs_total";
const DEATHS: &str = "tower_webhook_job_deaths_total";
const WAIT: &str = "tower_webhook_job_wait_seconds";
const DURATION: &str = "tower_webhook_job_duration_seconds";
const STORED: &str = "tower_webhook_inbox_deliveries";
const BACKLOG_AGE: &str = "tower_webhook_inbox_backlog_age_seconds";

const OUTCOMES: [JobOutcome; 7] = [
    JobOutcome::Succeeded,
    JobOutcome::Failed,
    JobOutcome::Panicked,
    JobOutcome::TimedOut,
    JobOutcome::LeaseLost,
    JobOutcome::ShutDown,
    JobOutcome::AttemptsUsedUp,
];

pub(super) struct WorkerMetrics {
    jobs: [(JobOutcome, Counter); OUTCOMES.len()],
    deaths: Counter,
    wait: Histogram,
    duration: Histogram,
    pending: Gauge,
    running: Gauge,
    dead: Gauge,
    backlog_age: Gauge,
}

impl WorkerMetrics {
    pub(super) const ARE_RECORDED: bool = true;

    pub(super) fn new(namespace: &str) -> Self {
        metrics::describe_counter!(JOBS, "Attempts at deliveries, by how they ended");
        metrics::describe_counter!(DEATHS, "Deliveries that became dead");
        metrics::describe_histogram!(
            WAIT,
            Unit::Seconds,
            "From a delivery's arrival to its first attempt"
        );
        metrics::describe_histogram!(DURATION, Unit::Seconds, "The time that handlers ran");
        metrics::describe_gauge!(STORED, "Stored deliveries that are not done, by state");
        metrics::describe_gauge!(
            BACKLOG_AGE,
            Unit::Seconds,
            "The age of the oldest pending or running delivery"
        );

        let namespace = Label::new("namespace", namespace.to_owned());
        let labels = || vec![namespace.clone()];
        let with = |name, value| vec![namespace.clone(), Label::from_static_parts(name, value)];
        Self {
            jobs: OUTCOMES.map(|outcome| {
                (
                    outcome,
                    metrics::counter!(JOBS, with("outcome", outcome.as_str())),
                )
            }),
            deaths: metrics::counter!(DEATHS, labels()),
            wait: metrics::histogram!(WAIT, labels()),
            duration: metrics::histogram!(DURATION, labels()),
            pending: metrics::gauge!(STORED, with("state", "pending")),
            running: metrics::gauge!(STORED, with("state", "running")),
            dead: metrics::gauge!(STORED, with("state", "dead")),
            backlog_age: metrics::gauge!(BACKLOG_AGE, labels()),
        }
    }

    pub(super) fn job_started(&self, received_at: SystemTime) {
        self.wait.record(received_at.elapsed().unwrap_or_default());
    }

    pub(super) fn job_ended(&self, outcome: JobOutcome, is_dead: bool, elapsed: Duration) {
        if let Some((_, jobs)) = self.jobs.iter().find(|(listed, _)| *listed == outcome) {
            jobs.increment(1);
        }
        if is_dead {
            self.deaths.increment(1);
        }
        self.duration.record(elapsed);
    }

    pub(super) fn backlog(&self, counts: &Counts) {
        self.pending.set(counts.pending as f64);
        self.running.set(counts.running as f64);
        self.dead.set(counts.dead as f64);
        self.backlog_age.set(counts.backlog_age.unwrap_or_default());
    }
}
