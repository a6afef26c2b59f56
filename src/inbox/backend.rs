//! What the inbox and its workers ask of a store. Only a store of your own needs this module.
//!
//! ```
//! use std::{slice, time::Duration};
//! use tower_webhook::inbox::{Delivery, InboxStore, backend::{ClaimRequest, Next, Update}};
//! use tower_webhook::{delivery::DeliveryKey, store::StoreError};
//!
//! /// One delivery's way through any store.
//! async fn fail_once(store: &dyn InboxStore) -> Result<(), StoreError> {
//!     let delivery = Delivery::new(DeliveryKey::new("forms", None, "msg_1"), "forms", "{}");
//!     assert_eq!(store.enqueue(slice::from_ref(&delivery)).await?, [true]);
//!     assert_eq!(store.enqueue(slice::from_ref(&delivery)).await?, [false]);
//!
//!     let request = ClaimRequest::new("forms", 10, Duration::from_secs(30));
//!     let first = store.claim(&request).await?.remove(0).job;
//!     assert_eq!(store.update(&[Update::new(first.claim, Next::Retry(Duration::ZERO), 1)]).await?, 1);
//!
//!     let second = store.claim(&request).await?.remove(0).job;
//!     assert_eq!(second.attempt, 2);
//!     assert_eq!(store.complete(&[first.claim, second.claim], Duration::ZERO).await?, 1);
//!     Ok(())
//! }
//! # #[cfg(feature = "sqlite")]
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! #     let folder = tempfile::tempdir().unwrap();
//! #     let url = format!("sqlite://{}/inbox.db", folder.path().display());
//! #     fail_once(&tower_webhook::store::SqlStore::connect(&url).await.unwrap()).await.unwrap();
//! # });
//! ```

use std::{fmt, time::Duration};

use bytes::Bytes;

use super::{Counts, Delivery, Job};
use crate::delivery::{Claim, StoreError, StoreFuture};

/// Keeps deliveries until they are handled. Its [module](self) has an example.
///
/// Each method must be atomic across every process that shares the store, durable before it
/// returns, and judge time by the store's own clock. Any call can be dropped halfway, or repeated.
/// Everything in a [`Delivery`] but its key, namespace and scheme is a sender's text.
///
/// A claim *holds* until it is completed, released or ended by an update, or another claim takes
/// its delivery. The end of its lease only allows that to happen. A method does nothing for a claim
/// that does not hold.
pub trait InboxStore: fmt::Debug + Send + Sync + 'static {
    /// Stores the deliveries whose keys are new, as pending and in this order. Returns whether each
    /// was new.
    ///
    /// An error of the kind [`InvalidData`](crate::store::StoreErrorKind::InvalidData) makes the
    /// inbox try smaller batches.
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>>;

    /// Claims deliveries that are due or whose lease has run out, each under a token of its own. It
    /// may take fewer than it could, but takes at least one if it can. It counts no attempt.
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

    /// Makes the claims' leases end `lease` from now. Returns those that no longer hold.
    fn renew<'a>(&'a self, claims: &'a [Claim], lease: Duration) -> StoreFuture<'a, Vec<Claim>>;

    /// Makes the claims' deliveries done, and erases their content after `keep_content`. Returns the
    /// number of claims that held.
    fn complete<'a>(&'a self, claims: &'a [Claim], keep_content: Duration) -> StoreFuture<'a, u64>;

    /// Ends claims whose deliveries were never started, and changes nothing else about them.
    fn release<'a>(&'a self, claims: &'a [Claim]) -> StoreFuture<'a, ()>;

    /// Applies the updates. Returns the number whose claims held.
    fn update<'a>(&'a self, updates: &'a [Update]) -> StoreFuture<'a, u64>;

    /// Erases some content whose time is up, and forgets some done deliveries that arrived more
    /// than `retention` ago. Returns `true` if there may be more to do.
    fn prune<'a>(&'a self, namespace: &'a str, retention: Duration) -> StoreFuture<'a, bool>;

    /// Succeeds if the store answers and would take a write.
    fn ping(&self) -> StoreFuture<'_, ()>;

    /// Counts one namespace's deliveries for the metrics; `done` may be left 0. The default, `None`,
    /// reports no backlog.
    fn backlog<'a>(&'a self, _namespace: &'a str) -> StoreFuture<'a, Option<Counts>> {
        Box::pin(async { Ok(None) })
    }
}

/// Which deliveries [`InboxStore::claim`] takes.
///
/// Tenants take turns, in the order of their names, and each one's deliveries go in the order in
/// which they came due. A delivery without a tenant counts as the tenant `""`'s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClaimRequest {
    /// Their namespace.
    pub namespace: String,
    /// The most to take.
    pub limit: usize,
    /// Take no further delivery once this many bytes have been read.
    pub max_bytes: usize,
    /// How long no other claim may take them.
    pub lease: Duration,
    /// The tenant that was served last. Begin with the next, and wrap around.
    pub after_tenant: String,
    /// Tenants that the worker has no room for.
    pub skip_tenants: Vec<String>,
    /// The worker's own claims. Do not take their deliveries, even if their leases have run out.
    pub held: Vec<Claim>,
}

impl ClaimRequest {
    /// A request for up to `limit` deliveries or 8 MiB, from any tenant.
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

/// A delivery that [`InboxStore::claim`] took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claimed {
    /// Its `attempt` is one more than the attempts that are stored.
    pub job: Job,
    /// The [crashes](Update::crashes) that are stored. A claim that takes over from one whose lease
    /// ran out first raises them to at least 1.
    pub crashes: u32,
    /// The delivery's size in bytes, if the job comes without its body so that smaller ones need
    /// not wait for it.
    pub unread_body: Option<usize>,
}

impl Claimed {
    /// A job that has its body.
    pub fn new(job: Job, crashes: u32) -> Self {
        Self {
            job,
            crashes,
            unread_body: None,
        }
    }
}

/// A change to a claimed delivery, for [`InboxStore::update`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Update {
    /// The claim on the delivery.
    pub claim: Claim,
    /// What becomes of it.
    pub next: Next,
    /// The attempts to store.
    pub attempts: u32,
    /// The crashes to store. With them, workers find a payload that kills its process.
    pub crashes: u32,
    /// Why the attempt failed, without control characters. `None` keeps the stored text.
    pub error: Option<String>,
}

impl Update {
    /// An update with no crashes and no error.
    pub fn new(claim: Claim, next: Next, attempts: u32) -> Self {
        Self {
            claim,
            next,
            attempts,
            crashes: 0,
            error: None,
        }
    }
}

/// What an [`Update`] makes of a delivery. A store must handle every variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Its handler is about to start, and the claim goes on holding.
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
