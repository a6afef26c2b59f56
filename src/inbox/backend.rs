//! The interface between the inbox and its store. Only a store of your own needs this module.
//!
//! [`InboxStore`] has the contract, and an example that follows one delivery through a store.

use std::{fmt, time::Duration};

use bytes::Bytes;

use super::{Counts, Delivery, Job};
use crate::delivery::{Claim, StoreError, StoreFuture};

/// Durable storage for an [`Inbox`](super::Inbox), and the queue that its workers claim from.
///
/// Each method must be atomic across every process that shares the store, be durable before it
/// returns, and use the store's own clock. Any call can be cancelled halfway, or repeated. A method
/// fails with a [`StoreError`] if the store cannot be reached or refuses the call. Everything in a
/// [`Delivery`] but its key, namespace and scheme is untrusted input.
///
/// A claim *holds* until it is completed, released or ended by an update, or until another claim
/// takes its delivery. An expired lease only allows that takeover. A method does nothing for a
/// claim that does not hold: that is the fencing.
///
/// ```
/// use std::{slice, time::Duration};
/// use tower_webhook::inbox::{Delivery, InboxStore, backend::{ClaimRequest, NextState, Update}};
/// use tower_webhook::delivery::DeliveryKey;
///
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// # let store = tower_webhook::store::SqlStore::connect(&url).await?;
/// let delivery = Delivery::new(DeliveryKey::new("forms", None, "msg_1"), "forms", "{}");
/// assert_eq!(store.enqueue(slice::from_ref(&delivery)).await?, [true]);
/// assert_eq!(store.enqueue(slice::from_ref(&delivery)).await?, [false]);
///
/// // The first attempt fails.
/// let request = ClaimRequest::new("forms", 10, Duration::from_secs(30));
/// let first = store.claim(&request).await?.remove(0).job;
/// store.update(&[Update::new(first.claim, NextState::Retry(Duration::ZERO), 1)]).await?;
///
/// // Only the second attempt's claim still holds.
/// let second = store.claim(&request).await?.remove(0).job;
/// assert_eq!(second.attempt, 2);
/// assert_eq!(store.complete(&[first.claim, second.claim], Duration::ZERO).await?, 1);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
pub trait InboxStore: fmt::Debug + Send + Sync + 'static {
    /// Stores the deliveries whose keys are new, as pending and in this order. Returns whether each
    /// was new.
    ///
    /// An error of the kind [`InvalidData`](crate::store::StoreErrorKind::InvalidData) makes the
    /// inbox try smaller batches.
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>>;

    /// Claims deliveries that are due or whose lease has expired, each under a fencing token of its
    /// own. It may take fewer than it could, but takes at least one if it can. It does not
    /// increment their attempts.
    ///
    /// Of the deliveries with one [order key](Delivery::order_key), only the first that is neither
    /// done nor dead is due.
    fn claim<'a>(&'a self, request: &'a ClaimRequest) -> StoreFuture<'a, Vec<Claimed>>;

    /// Returns a body that [`claim`](Self::claim) left [unread](Claimed::unread_body). A store that
    /// never does so can keep the default, which fails.
    fn read_body(&self, claim: Claim) -> StoreFuture<'_, Bytes> {
        let error = StoreError::unavailable(format_args!("no body for {}", claim.key));
        Box::pin(async { Err(error) })
    }

    /// Extends the claims' leases to `lease` from now. Returns the claims that no longer hold.
    fn renew<'a>(&'a self, claims: &'a [Claim], lease: Duration) -> StoreFuture<'a, Vec<Claim>>;

    /// Marks the claims' deliveries as done, and erases their content after `keep_content`. Returns
    /// the number of claims that held.
    fn complete<'a>(&'a self, claims: &'a [Claim], keep_content: Duration) -> StoreFuture<'a, u64>;

    /// Ends claims whose deliveries were never started, and changes nothing else about them.
    fn release<'a>(&'a self, claims: &'a [Claim]) -> StoreFuture<'a, ()>;

    /// Applies the updates. Returns the number whose claims held.
    fn update<'a>(&'a self, updates: &'a [Update]) -> StoreFuture<'a, u64>;

    /// Erases a batch of expired content, and deletes a batch of done deliveries that arrived more
    /// than `retention` ago. Returns `true` if there may be more to do.
    fn prune<'a>(&'a self, namespace: &'a str, retention: Duration) -> StoreFuture<'a, bool>;

    /// A health check: succeeds if the store is reachable and writable.
    fn ping(&self) -> StoreFuture<'_, ()>;

    /// Counts one namespace's deliveries for the metrics; `done` may be left 0. The default, `None`,
    /// reports no backlog.
    fn backlog<'a>(&'a self, _namespace: &'a str) -> StoreFuture<'a, Option<Counts>> {
        Box::pin(async { Ok(None) })
    }
}

/// The arguments of [`InboxStore::claim`].
///
/// Tenants are served round-robin in the order of their names, and each one's deliveries in the
/// order in which they came due. A delivery without a tenant belongs to the tenant `""`.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::inbox::backend::ClaimRequest;
///
/// let mut request = ClaimRequest::new("forms", 10, Duration::from_secs(30));
/// request.skip_tenants.push("acme".to_owned());
/// assert_eq!((request.limit, request.max_bytes), (10, 8 * 1024 * 1024));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClaimRequest {
    /// The namespace to claim from.
    pub namespace: String,
    /// The maximum number of deliveries to claim.
    pub limit: usize,
    /// Take no further delivery once this many bytes have been read.
    pub max_bytes: usize,
    /// How long no other claim may take them.
    pub lease: Duration,
    /// The tenant that was served last. Begin with the next, and wrap around.
    pub after_tenant: String,
    /// Tenants that the worker has no room for.
    pub skip_tenants: Vec<String>,
    /// The worker's own claims. Do not take their deliveries, even if their leases have expired.
    pub held: Vec<Claim>,
}

impl ClaimRequest {
    /// Creates a request for up to `limit` deliveries or 8 MiB, from any tenant.
    pub fn new(namespace: &str, limit: usize, lease: Duration) -> Self {
        Self {
            namespace: namespace.to_owned(),
            limit,
            max_bytes: 8 * 1024 * 1024,
            lease,
            after_tenant: String::new(),
            skip_tenants: Vec::new(),
            held: Vec::new(),
        }
    }
}

/// A job that [`InboxStore::claim`] returns, with what only the worker needs to know.
///
/// ```
/// use tower_webhook::delivery::{Claim, DeliveryKey};
/// use tower_webhook::inbox::{Delivery, Job, backend::Claimed};
///
/// // The store's row records two attempts and no crash.
/// let key = DeliveryKey::new("forms", None, "msg_1");
/// let job = Job::new(Delivery::new(key, "forms", "{}"), 2 + 1, Claim::new(key, [1; 16]));
/// let claimed = Claimed::new(job, 0);
/// assert_eq!((claimed.job.attempt, claimed.unread_body), (3, None));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claimed {
    /// The job. Its `attempt` is one more than the stored count of attempts.
    pub job: Job,
    /// The stored count of [crashes](Update::crashes). A claim that takes over an expired lease
    /// first raises it to at least 1.
    pub crashes: u32,
    /// The delivery's size in bytes, if the job comes without its body so that smaller ones need
    /// not wait for it.
    pub unread_body: Option<usize>,
}

impl Claimed {
    /// Wraps a job whose body has been read.
    pub fn new(job: Job, crashes: u32) -> Self {
        Self {
            job,
            crashes,
            unread_body: None,
        }
    }
}

/// A change to a claimed delivery, for [`InboxStore::update`].
///
/// ```
/// use tower_webhook::delivery::{Claim, DeliveryKey};
/// use tower_webhook::inbox::backend::{NextState, Update};
///
/// let claim = Claim::new(DeliveryKey::new("forms", None, "msg_1"), [1; 16]);
/// let mut update = Update::new(claim, NextState::Dead, 25);
/// update.error = Some("no such customer: Ada".to_owned());
/// // The error may quote the body, so `Debug` leaves it out.
/// assert!(!format!("{update:?}").contains("Ada"));
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Update {
    /// The claim on the delivery.
    pub claim: Claim,
    /// The delivery's new state.
    pub next: NextState,
    /// The count of attempts to store.
    pub attempts: u32,
    /// The count of crashes to store: how often a process died with the delivery claimed. Workers
    /// use it to find a poison message, one that kills its process.
    pub crashes: u32,
    /// Why the attempt failed, without control characters. `None` keeps the stored text.
    pub error: Option<String>,
}

impl Update {
    /// Creates an update with no crashes and no error.
    pub fn new(claim: Claim, next: NextState, attempts: u32) -> Self {
        Self {
            claim,
            next,
            attempts,
            crashes: 0,
            error: None,
        }
    }
}

/// The state that an [`Update`] moves a delivery to.
///
/// It is exhaustive on purpose. A store that ignored a new variant would strand deliveries, so
/// adding one must be a compile error for it.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::inbox::{State, backend::NextState};
///
/// fn stored_state(next: NextState) -> State {
///     match next {
///         NextState::Run => State::Running,
///         NextState::Retry(_) => State::Pending,
///         NextState::Dead => State::Dead,
///     }
/// }
/// assert_eq!(stored_state(NextState::Retry(Duration::from_secs(1))), State::Pending);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextState {
    /// Its handler is about to start, and the claim still holds.
    Run,
    /// It is pending, and due after this wait.
    Retry(Duration),
    /// It is dead.
    Dead,
}

impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update")
            .field("claim", &self.claim)
            .field("next", &self.next)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}
