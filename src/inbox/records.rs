//! The types for inspecting an inbox: states, counts, summaries and filters.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use crate::delivery::DeliveryKey;

/// The state of a stored delivery.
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
    /// A worker has a lease on it, and is running it or is about to.
    Running,
    /// Its handler succeeded, or an operator skipped it.
    Done,
    /// It has exhausted its attempts, or failed permanently. It stays, as a dead letter, until an
    /// operator retries, skips or removes it.
    Dead,
}

impl State {
    /// Every state.
    pub const ALL: &[Self] = &[Self::Pending, Self::Running, Self::Done, Self::Dead];

    /// Returns the state's name, such as `pending`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

/// The number of one namespace's deliveries in each [`State`], as `SqlStore::counts` returns it.
///
/// ```
/// # use tower_webhook::inbox::{Delivery, InboxStore};
/// # use tower_webhook::delivery::DeliveryKey;
/// # #[cfg(feature = "sqlite")]
/// # use tower_webhook::store::SqlStore;
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let store = SqlStore::connect(&url).await?;
/// store.enqueue(&[Delivery::new(DeliveryKey::new("forms", None, "1"), "forms", "{}")]).await?;
///
/// let counts = store.counts().await?.remove(0);
/// assert_eq!((&*counts.namespace, counts.pending, counts.dead), ("forms", 1, 0));
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The namespace.
    pub namespace: String,
    /// Deliveries that wait for an attempt.
    pub pending: u64,
    /// Deliveries that are claimed.
    pub running: u64,
    /// Deliveries that are done and not yet pruned.
    pub done: u64,
    /// Deliveries that need an operator.
    pub dead: u64,
    /// The time since the oldest pending or running delivery arrived.
    pub backlog_age: Option<Duration>,
    /// What is paused in the namespace.
    pub pauses: Vec<Pause>,
}

/// A namespace, or one tenant in it, whose deliveries are stored but not run while it is paused.
///
/// ```
/// use tower_webhook::{inbox::Pause, store::StoreError};
/// # #[cfg(feature = "sqlite")]
/// use tower_webhook::store::SqlStore;
///
/// # #[cfg(feature = "sqlite")]
/// async fn move_acme(store: &SqlStore) -> Result<(), StoreError> {
///     let acme = Pause::new("billing", Some("acme"));
///     store.pause(&acme).await?;
///     // Move its data, and then:
///     store.resume(&acme).await.map(drop)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Pause {
    /// The namespace.
    pub namespace: String,
    /// The tenant, or `None` for the whole namespace. The SQL store tells tenants apart by the
    /// first 128 bytes of their names.
    pub tenant: Option<String>,
}

impl Pause {
    /// Names a namespace, or one tenant in it.
    pub fn new(namespace: &str, tenant: Option<&str>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            tenant: tenant.map(str::to_owned),
        }
    }
}

/// A stored delivery without its content, as `SqlStore::list` returns it.
///
/// Its tenant, id and error are untrusted text, so escape them when you print them.
///
/// ```
/// # use tower_webhook::inbox::{Delivery, InboxStore, State};
/// # use tower_webhook::delivery::DeliveryKey;
/// # #[cfg(feature = "sqlite")]
/// # use tower_webhook::store::SqlStore;
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let (store, key) = (SqlStore::connect(&url).await?, DeliveryKey::new("forms", None, "1"));
/// store.enqueue(&[Delivery::new(key, "forms", "{}")]).await?;
///
/// let summary = store.list(key).await?.next().await?.ok_or("not found")?;
/// assert_eq!((summary.state, summary.attempts, summary.error), (State::Pending, 0, None));
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeliverySummary {
    /// Its idempotency key.
    pub key: DeliveryKey,
    /// The namespace of the inbox that received it.
    pub namespace: String,
    /// Its state.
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
    /// How often in a row a process has died with it. From 3 on, this includes a run that is under way.
    pub crashes: u32,
    /// When its next attempt is due, if it is backing off after a failure.
    pub retry_at: Option<SystemTime>,
    /// The delivery with its order key that must end before it can run.
    pub blocked_by: Option<DeliveryKey>,
    /// Whether it is pending, and its namespace or its tenant is paused.
    pub is_paused: bool,
    /// Whether its content is still stored. Without that it cannot be replayed.
    pub has_content: bool,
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
/// # use tower_webhook::{delivery::DeliveryKey, inbox::{Delivery, InboxStore}};
/// # #[cfg(feature = "sqlite")]
/// # use tower_webhook::store::SqlStore;
///
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// # let store = SqlStore::connect(&url).await?;
/// store.enqueue(&[Delivery::new(DeliveryKey::new("forms", None, "1"), "forms", "{}")]).await?;
///
/// let recent = Filter::default().since(SystemTime::now() - Duration::from_hours(1));
/// assert!(store.list(recent.clone().state(State::Pending)).await?.next().await?.is_some());
/// assert!(store.list(recent.state(State::Dead)).await?.next().await?.is_none());
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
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

    /// Only those whose last error contains this text, in any case. SQLite folds only ASCII letters.
    pub fn error_contains(mut self, text: impl Into<String>) -> Self {
        self.error = Some(text.into());
        self
    }

    /// At most this many, oldest first.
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
