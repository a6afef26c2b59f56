//! What a handler receives, and how it fails.

use std::{
    error::Error,
    fmt,
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::HeaderMap;
use tower::BoxError;

use crate::delivery::{Claim, DeliveryKey};

/// Long enough for a daily quota. The delay usually comes from another server's `Retry-After`, and
/// a wrong one must not postpone a delivery, and all that are ordered behind it, for years.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// A verified delivery, as the inbox stores it. A handler finds it in [`Job::delivery`].
///
/// ```
/// use tower_webhook::{delivery::DeliveryKey, inbox::Delivery};
///
/// // Build one to test code that reads deliveries.
/// let mut delivery = Delivery::new(DeliveryKey::new("github", None, "1"), "github", "{}");
/// delivery.headers.insert("x-github-event", "push".parse()?);
/// assert_eq!(delivery.headers["x-github-event"], "push");
/// assert_eq!(delivery.body, "{}");
/// # Ok::<(), http::header::InvalidHeaderValue>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Delivery {
    /// Its idempotency key.
    pub key: DeliveryKey,
    /// The namespace of the inbox that received it.
    pub namespace: Arc<str>,
    /// The name of the scheme that verified it. One stored in format version 1 has none.
    pub scheme: Option<String>,
    /// The [tenant](crate::Verified::tenant) whose key verified it.
    pub tenant: Option<String>,
    /// The [sender's id](crate::Verified::id) for it.
    pub id: Option<String>,
    /// When the sender [says](crate::Verified::timestamp) that it sent it.
    pub timestamp: Option<SystemTime>,
    /// When the inbox received it.
    pub received_at: SystemTime,
    /// The time after its arrival within which [its sender may repeat it](crate::Verified::repeats_within).
    /// Only the store needs this, so a job's delivery may lack it.
    pub repeats_within: Option<Duration>,
    /// Whether it arrived during an outage, or before the inbox had stored all that it held. Only the
    /// store needs this: other processes may still hold earlier deliveries with its order key.
    pub was_held: bool,
    /// A hash of its namespace, its tenant and its [order key](super::Inbox::order_by).
    pub order_key: Option<i64>,
    /// The request's path, and the [parameters that were kept](super::Inbox::redact). Most senders
    /// do not sign them.
    pub path_and_query: String,
    /// The [headers that were kept](super::Inbox::redact). Most senders sign few of them.
    pub headers: HeaderMap,
    /// The body, byte for byte. The exception is a credential that would let its reader forge any
    /// body: Microsoft Graph's `clientState`, Zulip's token and Mailgun's signatures become `""`.
    pub body: Bytes,
}

impl Delivery {
    /// Creates a delivery to `/` that was received now, for a test or a store of your own to fill
    /// in.
    pub fn new(key: DeliveryKey, namespace: impl Into<Arc<str>>, body: impl Into<Bytes>) -> Self {
        Self {
            key,
            namespace: namespace.into(),
            scheme: None,
            tenant: None,
            id: None,
            timestamp: None,
            received_at: SystemTime::now(),
            repeats_within: None,
            was_held: false,
            order_key: None,
            path_and_query: "/".to_owned(),
            headers: HeaderMap::new(),
            body: body.into(),
        }
    }

    /// Returns the total size of the parts that the sender controls.
    pub(crate) fn size(&self) -> usize {
        let headers = self.headers.iter();
        let headers: usize = headers
            .map(|(name, value)| name.as_str().len() + value.len())
            .sum();
        self.path_and_query.len() + headers + self.body.len()
    }
}

/// One attempt at a delivery: the argument of a [`Worker`](super::Worker)'s handler.
///
/// ```
/// use tower_webhook::delivery::{Claim, DeliveryKey};
/// use tower_webhook::inbox::{Delivery, Job, JobError};
///
/// async fn handle(job: Job) -> Result<(), JobError> {
///     let cents: u64 = serde_json::from_slice(&job.delivery.body).map_err(JobError::permanent)?;
///     println!("{cents} cents, received {:?} ago", job.delivery.received_at.elapsed()?);
///     Ok(())
/// }
///
/// let key = DeliveryKey::new("billing", None, "msg_1");
/// let job = Job::new(Delivery::new(key, "billing", "1999"), 1, Claim::new(key, [0; 16]));
/// assert!(futures_executor::block_on(handle(job)).is_ok());
/// ```
#[derive(Clone, Debug)]
pub struct Job {
    /// The delivery to handle.
    pub delivery: Delivery,
    /// The number of this attempt, from 1. A run that a crash interrupts is not counted, so
    /// even attempt 1 may follow a side effect: keep the handler idempotent.
    pub attempt: u32,
    /// This attempt's claim on the delivery.
    pub claim: Claim,
    /// The statement that completes it in a handler's transaction, if it is from the SQL store.
    #[allow(dead_code, reason = "only the SQL store reads it")]
    pub(crate) completion_sql: Option<Arc<str>>,
    /// Whether the handler has asked for that statement.
    pub(crate) may_have_committed: Arc<AtomicBool>,
}

impl Job {
    /// Creates a job, for a test or for a store of your own to return.
    pub fn new(delivery: Delivery, attempt: u32, claim: Claim) -> Self {
        Self {
            delivery,
            attempt,
            claim,
            completion_sql: None,
            may_have_committed: Arc::default(),
        }
    }
}

/// A handler's error. `?` converts any error into one, and the delivery is then retried.
///
/// Its text may quote the body, so it is never logged. The first 1,024 characters are stored with the
/// delivery. Like `anyhow::Error`, it cannot itself implement [`Error`], or `?` could not make one.
///
/// ```
/// use std::{io, time::Duration};
/// use tower_webhook::inbox::JobError;
///
/// let failed = JobError::from(io::Error::other("connection reset"));
/// assert_eq!(failed.to_string(), "connection reset");
/// assert!(failed.source().is::<io::Error>());
///
/// let limited = JobError::retry_after(Duration::from_secs(90)).with_source("429 from the CRM");
/// assert_eq!(limited.to_string(), "429 from the CRM");
/// ```
pub struct JobError {
    source: BoxError,
    /// The minimum delay before the next attempt, or `None` if the failure is permanent.
    pub(super) min_delay: Option<Duration>,
}

impl JobError {
    /// Creates an error that no retry can fix. The delivery is dead at once.
    pub fn permanent(source: impl Into<BoxError>) -> Self {
        Self {
            source: source.into(),
            min_delay: None,
        }
    }

    /// Creates an error that delays the retry by at least `wait`, as a rate-limited API asks.
    /// `wait` is capped at one day.
    ///
    /// It counts as an attempt. Once the [backoff](super::Worker::backoff) has grown past `wait`,
    /// that applies instead, so that a run of short waits cannot use up the attempts in a minute.
    pub fn retry_after(wait: Duration) -> Self {
        Self {
            source: format!("asked to retry after {wait:?}").into(),
            min_delay: Some(wait.min(MAX_RETRY_AFTER)),
        }
    }

    /// Replaces the underlying error.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = source.into();
        self
    }

    /// Returns the underlying error, to downcast or to pass to an error tracker.
    pub fn source(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.source
    }
}

impl<E: Into<BoxError>> From<E> for JobError {
    fn from(source: E) -> Self {
        Self {
            source: source.into(),
            min_delay: Some(Duration::ZERO),
        }
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobError")
            .field("permanent", &self.min_delay.is_none())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("key", &self.key)
            .field("namespace", &self.namespace)
            .field("scheme", &self.scheme)
            .field("tenant", &self.tenant)
            .field("id", &self.id)
            .field("body_len", &self.body.len())
            .finish_non_exhaustive()
    }
}
