use std::{fmt, sync::Arc, time::SystemTime};

use bytes::Bytes;
use http::HeaderMap;
use tower::BoxError;

use crate::delivery::{Claim, DeliveryKey};

/// A verified delivery, as the inbox keeps it.
#[derive(Clone)]
pub struct Delivery {
    /// What the store knows it by.
    pub key: DeliveryKey,
    /// The namespace of the inbox that took it.
    pub namespace: Arc<str>,
    /// The [tenant](crate::Verified::tenant) whose key verified it.
    pub tenant: Option<String>,
    /// The [sender's id](crate::Verified::id) for it.
    pub id: Option<String>,
    /// When the sender [says](crate::Verified::timestamp) that it sent it.
    pub timestamp: Option<SystemTime>,
    /// The request's path and query, without parameters such as `token`. Most senders do not sign them.
    pub path_and_query: String,
    /// The [headers that were kept](super::Inbox::keep_headers). Most senders sign few of them.
    pub headers: HeaderMap,
    /// The body, byte for byte.
    pub body: Bytes,
}

/// One attempt at a delivery: what a [`Worker`](super::Worker)'s handler gets.
#[derive(Clone, Debug)]
pub struct Job {
    /// What to handle.
    pub delivery: Delivery,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// This attempt's right to finish the delivery.
    pub claim: Claim,
}

/// Why a handler failed. `?` makes one from any error, and the delivery is then tried again.
///
/// Its text may quote the body, so it is stored with the delivery and never logged.
pub struct JobError {
    pub(super) cause: BoxError,
    pub(super) permanent: bool,
}

impl JobError {
    /// A failure that no retry can mend. The delivery is dead at once.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self {
            cause: cause.into(),
            permanent: true,
        }
    }
}

impl<E: Into<BoxError>> From<E> for JobError {
    fn from(cause: E) -> Self {
        Self {
            cause: cause.into(),
            permanent: false,
        }
    }
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobError")
            .field("permanent", &self.permanent)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("key", &self.key)
            .field("namespace", &self.namespace)
            .field("tenant", &self.tenant)
            .field("id", &self.id)
            .field("body_len", &self.body.len())
            .finish_non_exhaustive()
    }
}
