//! The settings and the shared state of a dedupe layer.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::{DedupeStore, lease::Timing, running::RunningKeys};
use crate::delivery::intake::Intake;

/// What a layer, its clones and their services share.
#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) store: Arc<dyn DedupeStore>,
    pub(super) intake: Intake,
    pub(super) timing: Timing,
    /// One permit for each delivery that may run at once.
    pub(super) slots: Arc<Semaphore>,
    pub(super) running: Arc<RunningKeys>,
    /// The tasks that `drain` waits for.
    pub(super) tasks: TaskTracker,
}
