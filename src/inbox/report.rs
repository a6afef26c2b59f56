//! What a worker reports to [`Worker::on_outcome`](super::Worker::on_outcome) after each attempt.

use std::time::Duration;

use super::{Delivery, JobError};

/// The result of one attempt, as [`Worker::on_outcome`](super::Worker::on_outcome) receives it.
///
/// ```
/// # use std::sync::{Arc, mpsc};
/// # use tower_webhook::inbox::{Delivery, Inbox, InboxStore, JobError, JobOutcome, JobReport, Worker};
/// # use tower_webhook::delivery::DeliveryKey;
/// # #[cfg(feature = "sqlite")]
/// # use tower_webhook::store::SqlStore;
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// # let store = Arc::new(SqlStore::connect(&url).await?);
/// # store.enqueue(&[Delivery::new(DeliveryKey::new("forms", None, "1"), "forms", "{}")]).await?;
/// # let inbox = Inbox::new(store, "forms");
/// let (alerts, received) = mpsc::channel();
/// Worker::new(&inbox, |_| async { Err(JobError::permanent("no such form")) })
///     .on_outcome(move |report: &JobReport<'_>| {
///         alerts.send((report.attempt, report.outcome, report.is_dead)).unwrap();
///     })
///     .run_until_idle()
///     .await;
/// assert_eq!(received.try_recv()?, (1, JobOutcome::Failed, true));
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct JobReport<'a> {
    /// The delivery that was handled.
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
    /// The handler returned an error, or the stored body could not be read.
    Failed,
    /// The handler panicked.
    Panicked,
    /// The handler was cancelled at its deadline.
    TimedOut,
    /// The handler was cancelled, because another worker has taken the delivery or may have.
    LeaseLost,
    /// The handler was cancelled at the end of the shutdown grace period. This does not count as an
    /// attempt.
    ShutDown,
    /// The handler was not run again, because the delivery is a poison message: its process died each
    /// time that it ran.
    AttemptsUsedUp,
}

impl JobOutcome {
    /// Returns the outcome's name in logs and metrics.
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
