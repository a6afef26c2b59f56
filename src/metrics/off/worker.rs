//! Stands in for a worker's metrics without the feature `metrics`.

use std::time::{Duration, SystemTime};

use crate::inbox::{Counts, JobOutcome};

pub(crate) struct WorkerMetrics;

impl WorkerMetrics {
    pub(crate) const ARE_RECORDED: bool = false;

    pub(crate) fn new(_: &str) -> Self {
        Self
    }

    pub(crate) fn job_started(&self, _: SystemTime) {}

    pub(crate) fn job_ended(&self, _: JobOutcome, _: bool, _: Duration) {}

    pub(crate) fn backlog(&self, _: &Counts) {}
}
