use std::{
    fmt,
    ops::RangeInclusive,
    time::{Duration, SystemTime},
};

use super::{Delivery, Job};
use crate::delivery::{Claim, DeliveryKey, StoreFuture};

/// Keeps deliveries until they are handled. Its first five methods are for operators; the rest are
/// what [`Inbox`](super::Inbox) and [`Worker`](super::Worker) call.
///
/// Each method must be atomic across every process that shares the store, durable before it
/// returns, and judge time by the store's own clock. A claim *holds* while its delivery is running
/// under its token and its lease has not run out. Any call can be dropped halfway. Everything in a
/// [`Delivery`] but its key and namespace is a sender's text.
pub trait InboxStore: fmt::Debug + Send + Sync + 'static {
    /// The deliveries in each state, for every namespace that has any, in the order of their names.
    fn counts(&self) -> StoreFuture<'_, Vec<Counts>>;

    /// Up to `limit` deliveries in `state`, oldest first, from one namespace or from all.
    fn list<'a>(
        &'a self,
        namespace: Option<&'a str>,
        state: State,
        limit: usize,
    ) -> StoreFuture<'a, Vec<DeliverySummary>>;

    /// Makes a dead delivery pending, with no attempts. Gives whether it was dead.
    fn retry(&self, key: DeliveryKey) -> StoreFuture<'_, bool>;

    /// Retries every dead delivery in one namespace or in all. Gives their number.
    fn retry_all<'a>(&'a self, namespace: Option<&'a str>) -> StoreFuture<'a, u64>;

    /// Deletes a delivery that is done or dead, so that its id counts as new. Gives whether it was.
    fn remove(&self, key: DeliveryKey) -> StoreFuture<'_, bool>;

    /// Stores each delivery whose key is new, as pending and due now.
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, ()>;

    /// Makes deliveries running for `lease`, each with one more attempt and a random token of its
    /// own. It may take fewer than are due, but takes at least one if any is.
    fn claim<'a>(&'a self, due: &'a Due<'a>, lease: Duration) -> StoreFuture<'a, Vec<Job>>;

    /// Makes the lease end `lease` from now, if the claim holds. Gives whether it holds or has
    /// itself completed the delivery.
    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool>;

    /// Makes the delivery of each claim that holds done. Gives their number.
    fn complete<'a>(&'a self, claims: &'a [Claim]) -> StoreFuture<'a, u64>;

    /// Makes the delivery pending or dead. Gives `false`, and does nothing, unless the claim holds.
    fn fail<'a>(&'a self, claim: Claim, failure: Failure<'a>) -> StoreFuture<'a, bool>;

    /// Deletes some of the deliveries that have been done for `retention`. Gives their number,
    /// which is 0 only if there are none.
    fn prune<'a>(&'a self, namespace: &'a str, retention: Duration) -> StoreFuture<'a, u64>;
}

/// Where a stored delivery stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// It waits for its first attempt or its next.
    Pending,
    /// A worker has claimed it.
    Running,
    /// Its handler succeeded.
    Done,
    /// It has used up its attempts, or failed for good.
    Dead,
}

impl State {
    /// The state as it is stored, such as `pending`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

/// The number of one namespace's deliveries in each [`State`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

/// A stored delivery without its content. Quote its tenant, id and error when you print them.
#[derive(Clone, PartialEq, Eq)]
pub struct DeliverySummary {
    /// What to [retry](InboxStore::retry) it by.
    pub key: DeliveryKey,
    /// The namespace of the inbox that took it.
    pub namespace: String,
    /// The tenant whose key verified it.
    pub tenant: Option<String>,
    /// The sender's id for it.
    pub id: Option<String>,
    /// When it was stored.
    pub received_at: SystemTime,
    /// The attempts so far.
    pub attempts: u32,
    /// Why the last attempt failed. It may quote the body, so `Debug` leaves it out.
    pub error: Option<String>,
}

impl fmt::Debug for DeliverySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliverySummary")
            .field("key", &self.key)
            .field("id", &self.id)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}

/// Which deliveries [`InboxStore::claim`] takes. Those that have been due the longest go first.
#[derive(Clone, Debug)]
pub struct Due<'a> {
    /// Their namespace.
    pub namespace: &'a str,
    /// `Pending` for those whose wait is over, or `Running` for those whose lease has run out.
    pub state: State,
    /// The attempts that they have had.
    pub attempts: RangeInclusive<u32>,
    /// The most to take.
    pub limit: usize,
}

/// What [`InboxStore::fail`] records.
#[derive(Clone, Copy)]
pub struct Failure<'a> {
    /// Why the attempt failed. It has no control characters.
    pub error: &'a str,
    /// The attempts that count so far.
    pub attempts: u32,
    /// The wait until the next attempt, or `None` if the delivery is dead.
    pub retry_after: Option<Duration>,
}

impl fmt::Debug for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("retry_after", &self.retry_after)
            .finish_non_exhaustive()
    }
}
