//! Group commit: concurrent deliveries share one write to the store.
//!
//! Nothing waits for a batch to fill: a batch is whatever arrived during the commit before it.
//! Deliveries queue by size, so that a small one never waits for a large one's transfer.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Delivery, InboxStore};
use crate::delivery::{
    StoreError, budget::Reservation, error::StoreErrorKind, timeout::with_timeout,
};

const MAX_BATCH_LEN: usize = 256;

/// A larger delivery gets a batch of its own.
const MAX_BATCH_BYTES: usize = 1024 * 1024;

/// The sizes from which a delivery goes in the second queue, and in the third.
const QUEUE_BOUNDS: [usize; 2] = [256 * 1024, 4 * 1024 * 1024];

/// The time allowed for `bytes` to travel to or from the store: enough for a link of 8 Mbit/s.
pub(super) fn transfer_time(bytes: usize) -> Duration {
    Duration::from_micros(bytes as u64)
}

pub(super) struct Batcher {
    queues: [Arc<Queue>; QUEUE_BOUNDS.len() + 1],
}

struct Queue {
    store: Arc<dyn InboxStore>,
    timeout: Duration,
    backlog: Mutex<Backlog>,
    /// Held by the one task that commits. Unlike a flag, it is freed if that task dies.
    committer: Arc<Semaphore>,
}

/// The writes that wait for the next batch.
#[derive(Default)]
struct Backlog {
    writes: VecDeque<(Delivery, Waiter)>,
    bytes: usize,
    /// The bytes of the batch that is being committed.
    bytes_in_flight: usize,
}

/// A request that waits for its delivery's commit.
struct Waiter {
    size: usize,
    reply: oneshot::Sender<Result<bool, StoreError>>,
    _reservation: Reservation,
}

impl Batcher {
    pub(super) fn new(store: &Arc<dyn InboxStore>, timeout: Duration) -> Arc<Self> {
        let queues = std::array::from_fn(|_| {
            Arc::new(Queue {
                store: store.clone(),
                timeout,
                backlog: Mutex::default(),
                committer: Arc::new(Semaphore::new(1)),
            })
        });
        Arc::new(Self { queues })
    }

    /// Returns whether `delivery` is new, once it is committed. After an error it may or may not
    /// have been stored.
    ///
    /// The write goes on if this future is dropped: some senders that hang up never retry.
    pub(super) async fn write(
        &self,
        delivery: Delivery,
        reservation: Reservation,
    ) -> Result<bool, StoreError> {
        let size = delivery.size();
        let queue = &self.queues[QUEUE_BOUNDS.partition_point(|&bound| bound <= size)];
        let (reply, replied) = oneshot::channel();
        let bytes_to_send = {
            let mut backlog = queue.backlog();
            let waiter = Waiter {
                size,
                reply,
                _reservation: reservation,
            };
            backlog.writes.push_back((delivery, waiter));
            backlog.bytes += size;
            backlog.bytes + backlog.bytes_in_flight
        };
        if let Ok(permit) = queue.committer.clone().try_acquire_owned() {
            tokio::spawn(queue.clone().commit_all(permit));
        }
        // Time for the batch before its own, and for its own.
        let limit = queue
            .timeout
            .saturating_mul(2)
            .saturating_add(transfer_time(bytes_to_send));
        let cut_off = |_| StoreError::unavailable("the commit was cut off");
        with_timeout(limit, async { replied.await.map_err(cut_off)? }).await
    }
}

impl Queue {
    /// Commits batches until the queue is empty.
    async fn commit_all(self: Arc<Self>, permit: OwnedSemaphorePermit) {
        loop {
            let (deliveries, waiters) = {
                let mut backlog = self.backlog();
                let batch = backlog.take_batch();
                if batch.0.is_empty() {
                    // Under the lock, so that the next write finds the permit free.
                    return drop(permit);
                }
                batch
            };
            let results = self.commit(&deliveries, &waiters).await;
            if results.iter().all(Result::is_err) {
                self.backlog().drop_abandoned();
            }
            for (waiter, result) in waiters.into_iter().zip(results) {
                // The sender may have hung up.
                let _ = waiter.reply.send(result);
            }
        }
    }

    /// Commits a batch. If the store rejects one of its rows, bisects the batch so that the others
    /// are stored.
    async fn commit(
        &self,
        deliveries: &[Delivery],
        waiters: &[Waiter],
    ) -> Vec<Result<bool, StoreError>> {
        let mut results = Vec::with_capacity(deliveries.len());
        let mut parts = Vec::from([Range {
            start: 0,
            end: deliveries.len(),
        }]);
        while let Some(part) = parts.pop() {
            let bytes = waiters[part.clone()].iter().map(|waiter| waiter.size).sum();
            let limit = self.timeout.saturating_add(transfer_time(bytes));
            match with_timeout(limit, self.store.enqueue(&deliveries[part.clone()])).await {
                Ok(are_new) => results.extend(are_new.into_iter().map(Ok)),
                Err(error) if error.kind() == StoreErrorKind::InvalidData && part.len() > 1 => {
                    let middle = part.start.midpoint(part.end);
                    parts.extend([middle..part.end, part.start..middle]);
                }
                Err(error) => results.extend(part.map(|_| Err(error.clone()))),
            }
        }
        results
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backlog {
    fn take_batch(&mut self) -> (Vec<Delivery>, Vec<Waiter>) {
        let (mut deliveries, mut waiters, mut bytes) = (Vec::new(), Vec::new(), 0);
        while self.writes.front().is_some_and(|(_, next)| {
            waiters.is_empty()
                || (waiters.len() < MAX_BATCH_LEN && bytes + next.size <= MAX_BATCH_BYTES)
        }) && let Some((delivery, waiter)) = self.writes.pop_front()
        {
            bytes += waiter.size;
            deliveries.push(delivery);
            waiters.push(waiter);
        }
        self.bytes -= bytes;
        self.bytes_in_flight = bytes;
        (deliveries, waiters)
    }

    /// While the store fails, writes that nobody waits for must not hold up those that come later.
    fn drop_abandoned(&mut self) {
        self.writes.retain(|(_, waiter)| !waiter.reply.is_closed());
        self.bytes = self.writes.iter().map(|(_, waiter)| waiter.size).sum();
    }
}
