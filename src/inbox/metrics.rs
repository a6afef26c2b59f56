//! The inbox's metrics. A worker registers them as it starts, so that each series begins at 0.
//!
//! No label holds a sender's text, so their cardinality is bounded.

use std::time::{Duration, SystemTime};

use super::{Counts, JobOutcome};

cfg_select! {
    feature = "metrics" => {
        use metrics::{Counter, Gauge, Histogram, Label, Unit};

        const JOBS: &str = "tower_webhook_jobs_total";
        const DEATHS: &str = "tower_webhook_job_deaths_total";
        const WAIT: &str = "tower_webhook_job_wait_seconds";
        const DURATION: &str = "tower_webhook_job_duration_seconds";
        const STORED: &str = "tower_webhook_inbox_deliveries";
        const BACKLOG_AGE: &str = "tower_webhook_inbox_backlog_age_seconds";
        const PAUSED: &str = "tower_webhook_inbox_paused";
        const DROPPED: &str = "tower_webhook_inbox_dropped_total";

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
            paused_namespace: Gauge,
            paused_tenants: Gauge,
        }

        impl WorkerMetrics {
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
                metrics::describe_gauge!(PAUSED, "Pauses of the whole namespace, and of tenants in it");
                metrics::describe_counter!(DROPPED, "Verified deliveries that could not be stored or held");

                let namespace = Label::new("namespace", namespace.to_owned());
                let labels = || vec![namespace.clone()];
                let with = |name, value| vec![namespace.clone(), Label::from_static_parts(name, value)];
                metrics::counter!(DROPPED, labels()).increment(0);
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
                    paused_namespace: metrics::gauge!(PAUSED, with("scope", "namespace")),
                    paused_tenants: metrics::gauge!(PAUSED, with("scope", "tenant")),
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
                let tenants = counts.pauses.iter().filter(|pause| pause.tenant.is_some()).count();
                self.paused_namespace.set((counts.pauses.len() - tenants) as f64);
                self.paused_tenants.set(tenants as f64);
            }
        }

        pub(super) fn count_dropped(namespace: &str) {
            metrics::counter!(DROPPED, "namespace" => namespace.to_owned()).increment(1);
        }
    }
    _ => {
        pub(super) struct WorkerMetrics;

        impl WorkerMetrics {
            pub(super) fn new(_: &str) -> Self {
                Self
            }

            pub(super) fn job_started(&self, _: SystemTime) {}

            pub(super) fn job_ended(&self, _: JobOutcome, _: bool, _: Duration) {}

            pub(super) fn backlog(&self, _: &Counts) {}
        }

        pub(super) fn count_dropped(_: &str) {}
    }
}
