//! The trait that a dedupe store implements.

use std::{fmt::Debug, time::Duration};

use crate::delivery::{Claim, DeliveryKey, StoreFuture};

/// Remembers which deliveries are running and which are done.
///
/// Each method must be atomic across every process that shares the store, and use the store's own
/// clock. A key is *available* to a claim if it is absent, has expired, or is running under that
/// claim's fencing token. So a claim outlives its lease until another takes the key.
///
/// A store may lose a finished key, at the price of a second run, but must never report as done one
/// that was not completed. Any call can be cancelled halfway.
///
/// A method fails with a [`StoreError`](crate::store::StoreError) if the store cannot be reached or
/// refuses the call.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::dedupe::{ClaimOutcome, DedupeStore};
/// use tower_webhook::{delivery::{Claim, DeliveryKey}, store::MemoryStore};
///
/// # futures_executor::block_on(async {
/// let (store, minute) = (MemoryStore::default(), Duration::from_mins(1));
/// let key = DeliveryKey::new("forms", None, "msg_1");
/// let [first, second] = [1, 2].map(|byte| Claim::new(key, [byte; 16]));
///
/// assert_eq!(store.claim(first, minute).await, Ok(ClaimOutcome::Granted));
/// assert_eq!(store.claim(second, minute).await, Ok(ClaimOutcome::Running));
/// assert_eq!(store.complete(first, minute).await, Ok(true));
/// assert_eq!(store.claim(second, minute).await, Ok(ClaimOutcome::Done));
/// # });
/// ```
pub trait DedupeStore: Debug + Send + Sync + 'static {
    /// Marks the key as running for `lease`, if it is available to the claim.
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome>;

    /// Extends the lease to `lease` from now. Returns `false`, and does nothing, unless the key is
    /// available to the claim.
    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.claim(claim, lease).await? == ClaimOutcome::Granted) })
    }

    /// Marks the key as done for `retention`. Returns `false`, and does nothing, unless the key is
    /// available to the claim.
    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool>;

    /// Deletes the key if it is running under the claim's token. Returns whether it was.
    fn release(&self, claim: Claim) -> StoreFuture<'_, bool>;

    /// Deletes the key if it is done, so that its delivery runs again. Returns whether it was.
    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool>;
}

/// The result of [`DedupeStore::claim`].
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::dedupe::{ClaimOutcome, DedupeStore};
/// use tower_webhook::{delivery::{Claim, DeliveryKey}, store::MemoryStore};
///
/// # futures_executor::block_on(async {
/// let claim = Claim::new(DeliveryKey::new("forms", None, "msg_1"), [1; 16]);
/// let outcome = MemoryStore::default().claim(claim, Duration::from_secs(30)).await;
/// assert_eq!(outcome, Ok(ClaimOutcome::Granted));
/// # });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClaimOutcome {
    /// The key is now running under this claim.
    Granted,
    /// The key is running under another claim.
    Running,
    /// The delivery has been handled.
    Done,
}
