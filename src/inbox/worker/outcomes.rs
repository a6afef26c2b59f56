//! The loop that records how jobs ended. Those that end during one write share the next.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{run::Run, schedule::Outcomes};
use crate::delivery::{Claim, StoreFuture, error::StoreErrorKind, timeout::with_timeout};

/// These keep a write well within the store's timeout.
const MAX_CLAIMS_PER_WRITE: usize = 4096;
const MAX_UPDATES_PER_WRITE: usize = 256;

impl Run {
    pub(super) async fn record_forever(self: &Arc<Self>) {
        let (store, keep_content) = (&self.inbox.store, self.settings.keep_content);
        loop {
            self.outcomes_ready.notified().await;
            // Jobs that started together end together, and can then share a write.
            tokio::task::yield_now().await;
            let Outcomes {
                done,
                released,
                failed,
            } = self.schedule().take_outcomes();
            for claims in done.chunks(MAX_CLAIMS_PER_WRITE) {
                let complete = |claims| store.complete(claims, keep_content);
                self.write("complete deliveries", claims, complete).await;
                self.recorded(claims.iter().copied(), false);
            }
            for updates in failed.chunks(MAX_UPDATES_PER_WRITE) {
                self.write("record failed attempts", updates, |updates| {
                    store.update(updates)
                })
                .await;
                self.recorded(updates.iter().map(|update| update.claim), true);
            }
            for claims in released.chunks(MAX_CLAIMS_PER_WRITE) {
                self.write("hand back deliveries", claims, |claims| {
                    store.release(claims)
                })
                .await;
                self.recorded(claims.iter().copied(), true);
            }
        }
    }

    /// Retries until the store accepts the write: a success still counts after a long outage,
    /// unless another worker has taken the delivery.
    ///
    /// An item that the store rejects as invalid is found by bisection and left for its lease to
    /// expire, so that it blocks no other.
    async fn write<'a, I, T>(
        &self,
        action: &'static str,
        items: &'a [I],
        call: impl Fn(&'a [I]) -> StoreFuture<'a, T>,
    ) {
        let (mut parts, mut pause) = (vec![items], Duration::ZERO);
        while let Some(part) = parts.pop() {
            let Some(error) = with_timeout(self.inbox.store_timeout, call(part))
                .await
                .err()
            else {
                continue;
            };
            error.log(action);
            if error.kind() != StoreErrorKind::InvalidData {
                parts.push(part);
                // The first retry is immediate, since the cause is often one broken connection.
                sleep(std::mem::replace(&mut pause, self.settings.tick())).await;
            } else if part.len() > 1 {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
        }
    }

    fn recorded(self: &Arc<Self>, claims: impl Iterator<Item = Claim>, are_pending: bool) {
        self.update_schedule(|schedule| schedule.forget(claims, are_pending));
        self.store_answered.notify_one();
    }
}
