use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::DedupeStore;
use crate::delivery::{intake::Intake, lease::Timing};

/// What a layer, its clones and their services share.
#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) store: Arc<dyn DedupeStore>,
    pub(super) intake: Intake,
    pub(super) timing: Timing,
    pub(super) slots: Arc<Semaphore>,
    pub(super) tasks: TaskTracker,
}
