//! Stands in for `metrics.rs` without the feature `metrics`.

use std::time::{Duration, SystemTime};

use crate::inbox::{Counts, JobOutcome};

pub(super) struct WorkerMetrics;

impl WorkerMetrics {
    pub(super) const ARE_RECORDED: bool = false;

    pub(super) fn new(_: &str) -> Self {
        Self
    }

    pub(super) fn job_started(&self, _: SystemTime) {}

    pub(super) fn job_ended(&self, _: JobOutcome, _: bool, _: Duration) {}

    pub(super) fn backlog(&self, _: &Counts) {}
}
