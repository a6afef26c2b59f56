//! The interface between the inbox and its store. Only a store of your own needs this module.
//!
//! Its types are exhaustive on purpose. A store that ignored a new field or variant would strand
//! deliveries, so adding one is a breaking change.

use std::{fmt, time::Duration};

use bytes::Bytes;

use super::{Counts, Delivery, Job, Pause};
use crate::delivery::{Claim, StoreError, StoreFuture};

/// Durable storage for an [`Inbox`](super::Inbox), and the queue that its workers claim from.
///
/// Each method must be atomic across every process that shares the store, be durable before it
/// returns, and use the store's own clock. Any call can be cancelled halfway, or repeated. A method
/// fails with a [`StoreError`] if the store cannot be reached or refuses the call. Everything in a
/// [`Delivery`] but its key, namespace and scheme is untrusted input.
///
/// A claim *holds* until an update ends it, or until another claim takes its delivery. An expired
/// lease only allows that takeover. A method does nothing for a claim that does not hold: that is
/// the fencing.
///
/// ```
/// use std::slice;
/// use std::time::Duration;
/// use tower_webhook::inbox::{Delivery, InboxStore};
/// use tower_webhook::inbox::backend::{ClaimRequest, NextState, Update, UpdateRequest, UpdateStatus};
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
/// // The first lease expires at once, so the second claim takes the delivery over.
/// let request = ClaimRequest::new("forms", 10, Duration::ZERO);
/// let first = store.claim(&request).await?.remove(0);
/// let second = store.claim(&request).await?.remove(0);
/// assert_eq!(second.crashes, 1);
///
/// let done = NextState::Done { keep_content: Duration::ZERO };
/// let updates = [first, second].map(|claimed| Update::new(claimed.job.claim, done, 1));
/// let updated = store.update(&UpdateRequest::new("forms", updates.into())).await?;
/// assert_eq!(updated.statuses, [UpdateStatus::Lost, UpdateStatus::Applied]);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
pub trait InboxStore: fmt::Debug + Send + Sync + 'static {
    /// Stores the deliveries whose keys are new, as pending and in this order. Returns whether each
    /// was new. One that was not must be as durable as one that was, since both are acknowledged.
    ///
    /// An error of the kind [`InvalidData`](crate::store::StoreErrorKind::InvalidData) makes the
    /// inbox try smaller batches.
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>>;

    /// Claims deliveries that are due or whose lease has expired, each under a fencing token of its
    /// own. It may take fewer than it could, but takes at least one if it can.
    ///
    /// Of the deliveries with one [order key](Delivery::order_key), only the first that is not done
    /// is due. No delivery is due while it is [paused](Self::pauses).
    fn claim<'a>(&'a self, request: &'a ClaimRequest) -> StoreFuture<'a, Vec<Claimed>>;

    /// Returns a body that a claim [left out](Claimed::has_body). A store that never does so can
    /// keep the default, which fails.
    fn read_body(&self, claim: Claim) -> StoreFuture<'_, Bytes> {
        let error = StoreError::unavailable(format_args!("no body for {}", claim.key));
        Box::pin(async { Err(error) })
    }

    /// Returns whether a handler has [committed](Claimed::is_committed) the claim's delivery. A store that
    /// has no such transactions can keep the default.
    fn is_committed(&self, _claim: Claim) -> StoreFuture<'_, bool> {
        Box::pin(async { Ok(false) })
    }

    /// Applies the updates whose claims hold. It must not wait for a delivery that is locked, but
    /// [defer](UpdateStatus::Deferred) its update.
    fn update<'a>(&'a self, request: &'a UpdateRequest) -> StoreFuture<'a, Updated>;

    /// Erases a batch of expired content, and deletes a batch of done deliveries that arrived more
    /// than `retention` ago. Returns `true` if there may be more to do.
    ///
    /// `None` stands for 7 days, or a delivery's [`repeats_within`](Delivery::repeats_within) if that
    /// is longer.
    fn prune<'a>(
        &'a self,
        namespace: &'a str,
        retention: Option<Duration>,
    ) -> StoreFuture<'a, bool>;

    /// A health check: succeeds if the store is reachable and writable.
    fn ping(&self) -> StoreFuture<'_, ()>;

    /// Returns what an operator has paused in a namespace. By default that is nothing.
    fn pauses<'a>(&'a self, _namespace: &'a str) -> StoreFuture<'a, Vec<Pause>> {
        Box::pin(async { Ok(Vec::new()) })
    }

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
#[derive(Clone, Debug)]
pub struct ClaimRequest {
    /// The namespace to claim from.
    pub namespace: String,
    /// The maximum number of deliveries to claim.
    pub limit: usize,
    /// Take no further delivery once this many bytes have been read.
    pub max_bytes: usize,
    /// Pass over a delivery that is larger than this, unless it would come with its body.
    pub max_size: usize,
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
            max_size: usize::MAX,
            lease,
            after_tenant: String::new(),
            skip_tenants: Vec::new(),
            held: Vec::new(),
        }
    }
}

/// A job that the store has claimed for a worker, with what only the worker needs to know.
#[derive(Clone, Debug)]
pub struct Claimed {
    /// The job. Its `attempt` is one more than the stored count of attempts.
    pub job: Job,
    /// The stored count of [crashes](Update::crashes). A claim that takes over an expired lease
    /// first adds one, unless the count is 2 or more: from there on the workers do the counting.
    pub crashes: u32,
    /// The delivery's size in bytes, with its body.
    pub size: usize,
    /// `false` if the job comes without its body, so that smaller ones need not wait for it.
    pub has_body: bool,
    /// Whether a handler has completed the delivery in its own transaction. It must not run again,
    /// and only needs to be marked as done.
    pub is_committed: bool,
}

/// The arguments of [`InboxStore::update`].
#[derive(Clone, Debug)]
pub struct UpdateRequest {
    /// The namespace that the deliveries were claimed from.
    pub namespace: String,
    /// The updates, each for a different claim.
    pub updates: Vec<Update>,
    /// The length of the leases that this call grants or renews.
    pub lease: Duration,
    /// The store may read this many bytes of [successors](Updated::successors).
    pub max_bytes: usize,
}

impl UpdateRequest {
    /// Creates a request with a lease of 30 s, that takes no successors.
    pub fn new(namespace: &str, updates: Vec<Update>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            updates,
            lease: crate::delivery::claim::DEFAULT_LEASE,
            max_bytes: 0,
        }
    }
}

/// A change to a claimed delivery.
#[derive(Clone)]
pub struct Update {
    /// The claim on the delivery.
    pub claim: Claim,
    /// The delivery's new state.
    pub next: NextState,
    /// The count of attempts to store.
    pub attempts: u32,
    /// The count of crashes to store: how often in a row a process died with the delivery claimed.
    /// Workers use it to find a poison message, one that kills its process.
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

    /// Returns `true` unless the claim still holds after this update.
    pub fn ends_claim(&self) -> bool {
        !matches!(self.next, NextState::Renew | NextState::Start)
    }
}

/// The state that an [`Update`] moves a delivery to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextState {
    /// The claim still holds, and its lease is renewed. The counts are not stored.
    Renew,
    /// Its handler is about to start. The claim still holds, and its lease is renewed. If the
    /// delivery is paused, the update is [deferred](UpdateStatus::Deferred).
    Start,
    /// It is pending, and due after this wait. With no wait, it keeps its place in the queue.
    Retry(Duration),
    /// It is done.
    Done {
        /// The time after which its content is erased.
        keep_content: Duration,
    },
    /// It is dead.
    Dead {
        /// Whether the later deliveries with its order key wait until an operator deals with it.
        blocks_key: bool,
    },
}

/// The result of [`InboxStore::update`].
#[derive(Clone, Debug, Default)]
pub struct Updated {
    /// What became of each update, in the order of the request.
    pub statuses: Vec<UpdateStatus>,
    /// New claims on deliveries that were next in line behind those that are now done. They save
    /// the worker a call, and a store may always leave them to [`InboxStore::claim`].
    pub successors: Vec<Claimed>,
}

/// What became of an [`Update`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStatus {
    /// It is stored.
    Applied,
    /// Nothing has changed, and the claim may still hold. The worker can try again later.
    Deferred,
    /// Nothing has changed, since the claim does not hold.
    Lost,
}

/// The error may quote the body, so it is left out.
impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update")
            .field("claim", &self.claim)
            .field("next", &self.next)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}
