//! A worker's running handlers, and the claims that fill its free slots.

use std::{ops::RangeInclusive, sync::Arc};

use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinSet},
    time::Instant,
};
use tracing::Instrument;

use super::{Due, State, runner::Runner};
use crate::delivery::error::within;

/// Keeps a claim well within the store's timeout, whatever the concurrency.
const MAX_CLAIMED_AT_ONCE: usize = 256;

pub(super) struct Slots<'a> {
    runner: Arc<Runner>,
    namespace: &'a str,
    capacity: usize,
    /// A handler gives its permit back as it ends, so the next claim overlaps with its record.
    permits: Arc<Semaphore>,
    /// Handlers, and those whose outcome is still being recorded.
    running: JoinSet<()>,
    suspect: Option<AbortHandle>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(runner: Arc<Runner>, namespace: &'a str, capacity: usize) -> Self {
        Self {
            runner,
            namespace,
            capacity,
            permits: Arc::new(Semaphore::new(capacity)),
            running: JoinSet::new(),
            suspect: None,
        }
    }

    pub(super) fn free(&mut self) -> usize {
        while self.running.try_join_next().is_some() {}
        // A store that is slow to record must not let finished work pile up for a crash to repeat.
        let unrecorded_room = (2 * self.capacity).saturating_sub(self.running.len());
        self.permits.available_permits().min(unrecorded_room)
    }

    pub(super) fn is_idle(&mut self) -> bool {
        self.free() > 0 && self.running.is_empty()
    }

    pub(super) async fn one_ended(&mut self) {
        let all_taken = self.permits.available_permits() == 0;
        tokio::select! {
            Some(_) = self.running.join_next() => {}
            _ = self.permits.acquire(), if all_taken => {}
            else => std::future::pending().await,
        }
        // Those that started with it may end too, so one claim can replace them all.
        tokio::task::yield_now().await;
    }

    pub(super) async fn all_ended(&mut self) {
        while self.running.join_next().await.is_some() {}
    }

    /// Starts deliveries whose wait is over. Gives whether it found any.
    pub(super) async fn start_pending(&mut self) -> bool {
        self.start(State::Pending, 0..=u32::MAX, MAX_CLAIMED_AT_ONCE)
            .await
            .is_some()
    }

    /// Starts deliveries whose worker died. Gives whether it found any.
    ///
    /// Those that died together come back together, so a payload that kills the process would take
    /// its neighbours to `dead` with it. Suspects therefore run one at a time.
    pub(super) async fn start_lapsed(&mut self) -> bool {
        let suspect_from = self.runner.retries.suspect_from();
        if self.suspect.as_ref().is_none_or(AbortHandle::is_finished) {
            self.suspect = self.start(State::Running, suspect_from..=u32::MAX, 1).await;
        }
        self.start(State::Running, 0..=suspect_from - 1, MAX_CLAIMED_AT_ONCE)
            .await
            .is_some()
    }

    /// Gives the last task that it started.
    async fn start(
        &mut self,
        state: State,
        attempts: RangeInclusive<u32>,
        limit: usize,
    ) -> Option<AbortHandle> {
        let due = Due {
            namespace: self.namespace,
            state,
            attempts,
            limit: limit.min(self.free()),
        };
        let (Runner { store, timing, .. }, asked) = (&*self.runner, Instant::now());
        // A claim that is given up on may still land, and would cost its deliveries an attempt.
        let patience = timing.store_timeout.max(timing.lease / 2);
        let claimed = within(patience, store.claim(&due, timing.lease)).await;
        let mut last = None;
        for job in claimed
            .inspect_err(|error| error.log("claim deliveries"))
            .ok()?
        {
            let span = tracing::info_span!(
                target: "tower_webhook", "job", namespace = self.namespace, key = %job.claim.key, attempt = job.attempt
            );
            let permit = self.permits.clone().try_acquire_owned().ok();
            last = Some(
                self.running
                    .spawn(self.runner.clone().run(job, asked, permit).instrument(span)),
            );
        }
        last
    }
}
