//! How an attempt ended.

use std::time::Duration;

use super::{Delivery, JobError};

/// One attempt's end, as [`Worker::on_outcome`](super::Worker::on_outcome) gets it. That method has
/// an example.
#[derive(Debug)]
#[non_exhaustive]
pub struct JobReport<'a> {
    /// What was handled.
    pub delivery: &'a Delivery,
    /// Which attempt it was, from 1.
    pub attempt: u32,
    /// How it ended.
    pub outcome: JobOutcome,
    /// The handler's error or its panic's message, or what else went wrong. It may quote the body.
    pub error: Option<&'a JobError>,
    /// Whether the delivery is now dead.
    pub is_dead: bool,
    /// How long the handler ran.
    pub elapsed: Duration,
}

/// How an attempt ended.
///
/// ```
/// use tower_webhook::inbox::JobOutcome;
///
/// assert_eq!(JobOutcome::Panicked.as_str(), "handler_panicked");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobOutcome {
    /// The handler returned `Ok`, or committed its transaction with the job.
    Succeeded,
    /// The handler returned an error.
    Failed,
    /// The handler panicked.
    Panicked,
    /// The handler was stopped at its deadline.
    TimedOut,
    /// The handler was stopped, because another worker has taken the delivery or may have.
    LeaseLost,
    /// The handler was stopped at the end of a shutdown's grace. It costs no attempt.
    ShutDown,
    /// The handler was not run again, because crashes have used up the attempts.
    AttemptsUsedUp,
}

impl JobOutcome {
    /// Its name in logs and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "handler_failed",
            Self::Panicked => "handler_panicked",
            Self::TimedOut => "handler_timeout",
            Self::LeaseLost => "lease_lost",
            Self::ShutDown => "shutting_down",
            Self::AttemptsUsedUp => "attempts_used_up",
        }
    }
}
