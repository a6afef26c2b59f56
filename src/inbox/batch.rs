//! Group commit: concurrent deliveries share one write to the store.
//!
//! Nothing waits for a batch to fill: a batch is whatever arrived during the commit before it.
//! Deliveries queue by size, so that a small one never waits for a large one's transfer. Those whose
//! commit failed are *held* in a further queue, which is tried until the store is back.

use std::{
    collections::{HashSet, VecDeque},
    mem::{self, DropGuard},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{Notify, oneshot};

use super::{Delivery, InboxStore, metrics};
use crate::delivery::{
    StoreError,
    budget::Reservation,
    error::StoreErrorKind,
    timeout::{transfer_time, with_timeout},
};

const MAX_BATCH_LEN: usize = 256;

/// A larger delivery gets a batch of its own.
const MAX_BATCH_BYTES: usize = 1024 * 1024;

/// The sizes from which a delivery goes in the second queue, and in the third.
const QUEUE_BOUNDS: [usize; 2] = [256 * 1024, 4 * 1024 * 1024];
const HELD: usize = QUEUE_BOUNDS.len() + 1;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// A held delivery that fails this often while others are stored is itself the cause. It is
/// dropped, so that it does not block those behind it for ever.
const MAX_LONE_FAILURES: u32 = 40;

pub(super) struct Batcher {
    store: Arc<dyn InboxStore>,
    timeout: Duration,
    arrived: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: [Queue; HELD + 1],
    arrivals: u64,
    /// The order keys of the held deliveries, which later ones must not overtake.
    held_order_keys: HashSet<i64>,
    /// The last commit's error, until every delivery that it left held has been stored.
    outage: Option<StoreError>,
    /// Whether any commit has succeeded since the held deliveries last failed.
    store_works: bool,
}

#[derive(Default)]
struct Queue {
    writes: VecDeque<Write>,
    /// The bytes of those writes, and of the batch that is being committed.
    bytes: usize,
    has_committer: bool,
}

struct Write {
    delivery: Delivery,
    size: usize,
    /// Its place in the order of arrival.
    number: u64,
    /// One with no dedupe key is never held: its sender's retry would be stored as a second delivery.
    is_keyed: bool,
    /// Whether it is still to be stored.
    is_wanted: bool,
    lone_failures: u32,
    reply: Option<oneshot::Sender<Result<bool, StoreError>>>,
    _reservation: Reservation,
}

/// Logs and counts a verified delivery that is given up. Every one is logged, since its id is what
/// an operator needs to have it sent again.
pub(super) fn report_dropped(namespace: &str, id: Option<&str>, cause: &str) {
    let id = id.map(tracing::field::debug);
    tracing::error!(target: "tower_webhook", namespace, id, cause, "delivery dropped");
    metrics::count_dropped(namespace);
}

impl Batcher {
    /// `arrived` is notified of each commit that stores something new.
    pub(super) fn new(
        store: &Arc<dyn InboxStore>,
        timeout: Duration,
        arrived: &Arc<Notify>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            timeout,
            arrived: arrived.clone(),
            state: Mutex::default(),
        })
    }

    /// Fails while deliveries are held for the store.
    pub(super) fn status(&self) -> Result<(), StoreError> {
        self.state().outage.clone().map_or(Ok(()), Err)
    }

    /// Returns whether `delivery` is new, once it is committed. After an error it may or may not
    /// have been stored, and it is held if it `is_keyed`.
    pub(super) async fn write(
        self: &Arc<Self>,
        delivery: Delivery,
        is_keyed: bool,
        reservation: Reservation,
    ) -> Result<bool, StoreError> {
        let (size, (reply, replied)) = (delivery.size(), oneshot::channel());
        let queue = QUEUE_BOUNDS.partition_point(|&bound| bound <= size);
        let bytes_to_send = {
            let mut state = self.state();
            state.arrivals += 1;
            let write = Write {
                delivery,
                size,
                number: state.arrivals,
                is_keyed,
                is_wanted: true,
                lone_failures: 0,
                reply: Some(reply),
                _reservation: reservation,
            };
            state.push(queue, write);
            state.queues[queue].bytes
        };
        self.start_committers();
        // Time for the batch before its own, and for its own.
        let limit = self
            .timeout
            .saturating_mul(2)
            .saturating_add(transfer_time(bytes_to_send));
        let cut_off = |_| StoreError::unavailable("the commit was cut off");
        with_timeout(limit, async { replied.await.map_err(cut_off)? }).await
    }

    /// Starts a task for each queue that has writes and no task.
    fn start_committers(self: &Arc<Self>) {
        for queue in 0..=HELD {
            if !self.state().queues[queue].needs_committer() {
                continue;
            }
            // The task ends early only if its runtime shuts down, or the store panics.
            let batcher = DropGuard::new(self.clone(), move |batcher| {
                let mut state = batcher.state();
                let abandoned = mem::take(&mut state.queues[queue]);
                state.outage.take_if(|_| queue == HELD);
                drop((state, abandoned));
            });
            tokio::spawn(async move {
                while batcher.commit_next(queue).await {}
                DropGuard::dismiss(batcher);
            });
        }
    }

    /// Commits the queue's next batch. Returns `false` if there is none.
    async fn commit_next(self: &Arc<Self>, queue: usize) -> bool {
        let batch = self.state().take_batch(queue);
        self.start_committers();
        let Some(batch) = batch else {
            return false;
        };
        let bytes: usize = batch.iter().map(|write| write.size).sum();
        let failed = self.commit(batch).await;
        let must_wait = queue == HELD && failed.is_some();
        self.state().end_batch(queue, bytes, failed);
        if must_wait {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        true
    }

    /// If the store rejects one of the batch's rows, bisects the batch so that the others are
    /// stored. If the store itself fails, returns its error and the writes that are left.
    async fn commit(&self, batch: Vec<Write>) -> Option<(StoreError, Vec<Write>)> {
        let mut parts = vec![batch];
        while let Some(mut part) = parts.pop() {
            let deliveries: Vec<_> = part.iter().map(|write| write.delivery.clone()).collect();
            let limit = self
                .timeout
                .saturating_add(transfer_time(part.iter().map(|write| write.size).sum()));
            match with_timeout(limit, self.store.enqueue(&deliveries)).await {
                Ok(are_new) => {
                    if are_new.contains(&true) {
                        self.arrived.notify_one();
                    }
                    for (mut write, is_new) in part.into_iter().zip(are_new) {
                        write.is_wanted = false;
                        write.respond(Ok(is_new));
                    }
                }
                Err(error) if error.kind() != StoreErrorKind::InvalidData => {
                    return Some((error, parts.into_iter().flatten().chain(part).collect()));
                }
                Err(error) => match &mut part[..] {
                    [rejected] => {
                        rejected.give_up("the store rejects it");
                        rejected.respond(Err(error));
                    }
                    _ => parts.extend([part.split_off(part.len() / 2), part]),
                },
            }
        }
        None
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn push(&mut self, queue: usize, mut write: Write) {
        write.delivery.was_held |= self.outage.is_some();
        let Queue { writes, bytes, .. } = &mut self.queues[queue];
        *bytes += write.size;
        writes.insert(
            writes.partition_point(|earlier| earlier.number < write.number),
            write,
        );
    }

    /// Without a batch, the queue's task must end.
    fn take_batch(&mut self, queue: usize) -> Option<Vec<Write>> {
        let (mut batch, mut bytes) = (Vec::<Write>::new(), 0);
        while let Some(mut write) = self.queues[queue].writes.pop_front_if(|next| {
            let fits = batch.len() < MAX_BATCH_LEN && bytes + next.size <= MAX_BATCH_BYTES;
            // One that may be the cause of a failure goes alone, so that no other is dropped with it.
            batch
                .first()
                .is_none_or(|first| fits && first.lone_failures == 0)
        }) {
            if queue != HELD
                && write
                    .delivery
                    .order_key
                    .is_some_and(|key| self.held_order_keys.contains(&key))
            {
                self.queues[queue].bytes -= write.size;
                self.push(HELD, write);
            } else {
                // It may have queued behind the call that showed the outage.
                write.delivery.was_held |= self.outage.is_some();
                bytes += write.size;
                batch.push(write);
            }
        }
        self.queues[queue].has_committer = !batch.is_empty();
        if queue == HELD && batch.is_empty() {
            self.held_order_keys.clear();
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }

    fn end_batch(&mut self, queue: usize, bytes: usize, failed: Option<(StoreError, Vec<Write>)>) {
        self.queues[queue].bytes -= bytes;
        match failed {
            Some((error, failed)) => self.hold(queue, error, failed),
            None => self.store_works = true,
        }
        // New deliveries with a held order key can keep this queue busy, but have had no 503.
        let held = &self.queues[HELD];
        let are_all_new = || held.writes.iter().all(|write| write.reply.is_some());
        if held.bytes == 0 || queue == HELD && are_all_new() {
            self.outage = None;
        }
    }

    fn hold(&mut self, queue: usize, error: StoreError, failed: Vec<Write>) {
        let failed_alone = queue == HELD && mem::take(&mut self.store_works);
        for mut write in failed {
            write.lone_failures += u32::from(failed_alone);
            if write.lone_failures >= MAX_LONE_FAILURES {
                write.give_up("the store fails on it, but takes others");
            }
            self.held_order_keys.extend(write.delivery.order_key);
            self.push(HELD, write);
        }
        // Every sender gets its response now, and each key is held once.
        let (Queue { writes, bytes, .. }, mut keys) = (&mut self.queues[HELD], HashSet::new());
        writes.retain_mut(|write| {
            write.respond(Err(error.clone()));
            if !write.is_keyed {
                write.give_up("it has no dedupe key");
            }
            write.is_wanted = write.is_wanted && keys.insert(write.delivery.key);
            *bytes -= if write.is_wanted { 0 } else { write.size };
            write.is_wanted
        });
        self.outage = Some(error);
    }
}

impl Queue {
    /// Returns `true` if the caller must start a task for it.
    fn needs_committer(&mut self) -> bool {
        !self.writes.is_empty() && !mem::replace(&mut self.has_committer, true)
    }
}

impl Write {
    fn respond(&mut self, result: Result<bool, StoreError>) {
        // The request may have timed out.
        drop(self.reply.take().map(|reply| reply.send(result)));
    }

    fn give_up(&mut self, cause: &str) {
        if mem::take(&mut self.is_wanted) {
            report_dropped(&self.delivery.namespace, self.delivery.id.as_deref(), cause);
        }
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        self.give_up("the process is shutting down");
    }
}
