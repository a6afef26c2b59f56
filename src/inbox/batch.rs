//! Lets concurrent writes share a commit.
//!
//! Nothing waits for a batch to fill: a batch is whatever arrived during the commit before it.

use std::{
    collections::VecDeque,
    slice,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Delivery, InboxStore};
use crate::delivery::{Claim, StoreError, StoreFuture, error::within};

const MAX_BATCH_LEN: usize = 64;

/// Keeps a commit well within the store's timeout. A larger delivery goes alone.
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

pub(super) trait Write: Sized + Send + Sync + 'static {
    /// The most that may wait for a commit.
    const MAX_WAITING: usize;

    /// Whether other tasks are likely to be about to write, so that they should run first.
    const COMES_IN_BURSTS: bool;

    fn size(&self) -> usize;

    /// Must do no harm if it is repeated.
    fn commit<'a>(store: &'a dyn InboxStore, batch: &'a [Self]) -> StoreFuture<'a, ()>;
}

impl Write for Delivery {
    const MAX_WAITING: usize = 4096;
    const COMES_IN_BURSTS: bool = false;

    fn size(&self) -> usize {
        self.body.len()
    }

    fn commit<'a>(store: &'a dyn InboxStore, batch: &'a [Self]) -> StoreFuture<'a, ()> {
        store.enqueue(batch)
    }
}

/// The completion of a claim.
impl Write for Claim {
    // The worker's concurrency bounds them.
    const MAX_WAITING: usize = usize::MAX;
    const COMES_IN_BURSTS: bool = true;

    fn size(&self) -> usize {
        size_of::<Self>()
    }

    fn commit<'a>(store: &'a dyn InboxStore, batch: &'a [Self]) -> StoreFuture<'a, ()> {
        // The count says nothing: a handler may have completed its delivery itself.
        Box::pin(async { store.complete(batch).await.map(drop) })
    }
}

type Reply = oneshot::Sender<Result<(), StoreError>>;

pub(super) struct Batcher<T> {
    store: Arc<dyn InboxStore>,
    timeout: Duration,
    waiting: Mutex<VecDeque<(T, Reply)>>,
    /// Held by the one task that commits. Unlike a flag, it is freed if that task dies.
    committer: Arc<Semaphore>,
}

impl<T: Write> Batcher<T> {
    pub(super) fn new(store: Arc<dyn InboxStore>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            store,
            timeout,
            waiting: Mutex::default(),
            committer: Arc::new(Semaphore::new(1)),
        })
    }

    /// Resolves once `item` is committed. After an error it may or may not have been.
    pub(super) async fn write(self: &Arc<Self>, item: T) -> Result<(), StoreError> {
        let (reply, replied) = oneshot::channel();
        {
            let mut waiting = self.waiting();
            if waiting.len() >= T::MAX_WAITING {
                let message = format_args!("{} writes are waiting for the store", T::MAX_WAITING);
                return Err(StoreError::unavailable(message));
            }
            waiting.push_back((item, reply));
        }
        if let Ok(permit) = self.committer.clone().try_acquire_owned() {
            tokio::spawn(self.clone().commit_all(permit));
        }
        // Time for its batch, and then for a try alone.
        within(self.timeout.saturating_mul(2), async {
            replied
                .await
                .map_err(|_| StoreError::unavailable("the commit was cut off"))?
        })
        .await
    }

    async fn commit_all(self: Arc<Self>, permit: OwnedSemaphorePermit) {
        loop {
            if T::COMES_IN_BURSTS {
                tokio::task::yield_now().await;
            }
            let (items, replies) = {
                let mut waiting = self.waiting();
                let batch = take_batch(&mut waiting);
                if batch.0.is_empty() {
                    // Under the lock, so that the next write finds the permit free.
                    return drop(permit);
                }
                batch
            };
            let result = self.commit(&items).await;
            // One bad row must not fail its neighbours.
            let try_alone = result.is_err() && items.len() > 1;
            for (item, reply) in items.into_iter().zip(replies) {
                if try_alone && !reply.is_closed() {
                    let this = self.clone();
                    tokio::spawn(
                        async move { reply.send(this.commit(slice::from_ref(&item)).await) },
                    );
                } else {
                    // The sender may have left.
                    let _ = reply.send(result.clone());
                }
            }
        }
    }

    async fn commit(&self, batch: &[T]) -> Result<(), StoreError> {
        within(self.timeout, T::commit(&*self.store, batch)).await
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<(T, Reply)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take_batch<T: Write>(waiting: &mut VecDeque<(T, Reply)>) -> (Vec<T>, Vec<Reply>) {
    let (mut items, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
    while waiting.front().is_some_and(|(item, _)| {
        items.is_empty() || (items.len() < MAX_BATCH_LEN && bytes + item.size() <= MAX_BATCH_BYTES)
    }) && let Some((item, reply)) = waiting.pop_front()
    {
        // A hung store must not make the bodies of abandoned writes pile up.
        if !reply.is_closed() {
            bytes += item.size();
            items.push(item);
            replies.push(reply);
        }
    }
    (items, replies)
}
