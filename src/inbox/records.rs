//! What an operator sees of stored deliveries, and how they are selected.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use crate::delivery::DeliveryKey;

/// Where a stored delivery stands.
///
/// ```
/// use tower_webhook::inbox::State;
///
/// assert_eq!(State::Dead.as_str(), "dead");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It waits for its first attempt or its next.
    Pending,
    /// A worker has claimed it, and is running it or is about to.
    Running,
    /// Its handler succeeded.
    Done,
    /// It has used up its attempts, or failed for good.
    Dead,
}

impl State {
    /// Every state.
    pub const ALL: &[Self] = &[Self::Pending, Self::Running, Self::Done, Self::Dead];

    /// The state's name, such as `pending`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

/// The number of one namespace's deliveries in each [`State`]. `SqlStore::counts` has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The namespace.
    pub namespace: String,
    /// Deliveries that wait.
    pub pending: u64,
    /// Deliveries that are claimed.
    pub running: u64,
    /// Deliveries that are done and not yet pruned.
    pub done: u64,
    /// Deliveries that need an operator.
    pub dead: u64,
    /// The time since the oldest pending or running delivery arrived.
    pub backlog_age: Option<Duration>,
}

/// A stored delivery without its content. Escape its tenant, id and error when you print them.
/// `SqlStore::list` has an example.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeliverySummary {
    /// What the store knows it by.
    pub key: DeliveryKey,
    /// The namespace of the inbox that took it.
    pub namespace: String,
    /// Where it stands.
    pub state: State,
    /// The name of the scheme that verified it.
    pub scheme: Option<String>,
    /// The tenant whose key verified it.
    pub tenant: Option<String>,
    /// The sender's id for it.
    pub id: Option<String>,
    /// When the inbox received it.
    pub received_at: SystemTime,
    /// The attempts that have been recorded.
    pub attempts: u32,
    /// When a delivery that waits out its backoff is due again.
    pub retry_at: Option<SystemTime>,
    /// Why the last attempt failed. It may quote the body, so `Debug` leaves it out.
    pub error: Option<String>,
}

impl fmt::Debug for DeliverySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliverySummary")
            .field("key", &self.key)
            .field("state", &self.state)
            .field("id", &self.id)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}

/// Selects stored deliveries: those that meet every condition that is set. The default selects all,
/// and a [`DeliveryKey`] converts into a filter for that one delivery.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tower_webhook::inbox::{Filter, State};
///
/// let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
/// let filter = Filter::default().state(State::Dead).tenant("acme").since(an_hour_ago);
/// assert_ne!(filter, Filter::default());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    pub(crate) key: Option<DeliveryKey>,
    pub(crate) id: Option<String>,
    pub(crate) state: Option<State>,
    pub(crate) namespace: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) since: Option<SystemTime>,
    pub(crate) before: Option<SystemTime>,
    pub(crate) error: Option<String>,
    pub(crate) limit: Option<u64>,
    /// Leaves out the done deliveries whose content has been erased.
    pub(crate) needs_content: bool,
}

impl Filter {
    /// Only the delivery with this key.
    pub fn key(mut self, key: DeliveryKey) -> Self {
        self.key = Some(key);
        self
    }

    /// Only those with this id from their sender. Several namespaces or tenants may have one id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Only those in this state.
    pub fn state(mut self, state: State) -> Self {
        self.state = Some(state);
        self
    }

    /// Only those in this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Only those of this tenant.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Only those that were received at this time or later.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// Only those that were received before this time.
    pub fn before(mut self, time: SystemTime) -> Self {
        self.before = Some(time);
        self
    }

    /// Only those whose last error contains this text, in the same case.
    pub fn error_contains(mut self, text: impl Into<String>) -> Self {
        self.error = Some(text.into());
        self
    }

    /// Only this many, the oldest.
    pub fn limit(mut self, deliveries: u64) -> Self {
        self.limit = Some(deliveries);
        self
    }
}

impl From<DeliveryKey> for Filter {
    fn from(key: DeliveryKey) -> Self {
        Self::default().key(key)
    }
}
