//! A worker's running handlers, and the claims that fill its free slots.

use std::{ops::RangeInclusive, sync::Arc};

use tokio::{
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
    running: JoinSet<()>,
    suspect: Option<AbortHandle>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(runner: Arc<Runner>, namespace: &'a str, capacity: usize) -> Self {
        Self {
            runner,
            namespace,
            capacity,
            running: JoinSet::new(),
            suspect: None,
        }
    }

    pub(super) fn free(&mut self) -> usize {
        while self.running.try_join_next().is_some() {}
        self.capacity.saturating_sub(self.running.len())
    }

    pub(super) fn is_idle(&mut self) -> bool {
        self.free() == self.capacity
    }

    pub(super) async fn one_ended(&mut self) {
        if self.running.join_next().await.is_none() {
            std::future::pending().await
        }
        // Those that shared its commit end too, so one claim can replace them all.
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
            last = Some(
                self.running
                    .spawn(self.runner.clone().run(job, asked).instrument(span)),
            );
        }
        last
    }
}
