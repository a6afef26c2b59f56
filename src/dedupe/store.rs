use std::{fmt::Debug, time::Duration};

use crate::delivery::{Claim, DeliveryKey, StoreFuture};

/// Remembers which deliveries are running and which are done.
///
/// Each method must be atomic across every process that shares the store, and judge time by the
/// store's own clock. A claim *holds* while its key is running under its token and its lease has
/// not run out. A store may lose a finished key, at the price of a second run; it must never report
/// one that was not completed. Any call can be dropped halfway.
pub trait DedupeStore: Debug + Send + Sync + 'static {
    /// Marks the key as running for `lease`, if it is absent or has expired.
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome>;

    /// Makes the lease end `lease` from now. Gives `false`, and does nothing, unless the claim holds.
    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool>;

    /// Marks the key as done for `retention`. Gives `false`, and does nothing, unless the claim holds.
    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool>;

    /// Makes the key absent. Gives `false`, and does nothing, unless the claim holds.
    fn release(&self, claim: Claim) -> StoreFuture<'_, bool>;

    /// Makes a key that is done absent, so that its delivery runs again. Gives whether it was done.
    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool>;
}

/// What [`DedupeStore::claim`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimOutcome {
    /// The key was free, and the claim now holds.
    Granted,
    /// Another claim holds.
    Running,
    /// The delivery has been handled.
    Done,
}
