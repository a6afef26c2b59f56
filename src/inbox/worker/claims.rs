//! The loops that claim deliveries and renew their leases.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{run::Run, schedule::Schedule};
use crate::{
    delivery::timeout::with_timeout,
    inbox::{backend::ClaimRequest, batch::transfer_time},
};

/// For a claim's timeout, since its size is not known until it returns.
const ASSUMED_DELIVERY_SIZE: usize = 256 * 1024;

impl Run {
    pub(super) async fn claim_forever(self: &Arc<Self>) {
        let (namespace, interval) = (&self.inbox.intake.namespace, self.settings.poll_interval);
        let mut poll = pin!(sleep(interval));
        loop {
            let request = self.schedule().begin_claim(namespace, self.settings.lease);
            if let Some(request) = request {
                self.claim(&request).await;
                continue;
            }
            tokio::select! {
                () = &mut poll => {
                    poll.set(sleep(interval));
                    self.schedule().mark_maybe_due();
                }
                () = self.inbox.arrived.notified() => self.schedule().mark_maybe_due(),
                () = self.schedule_changed.notified() => {}
            }
        }
    }

    async fn claim(self: &Arc<Self>, request: &ClaimRequest) {
        let bytes = request
            .limit
            .saturating_mul(ASSUMED_DELIVERY_SIZE)
            .min(request.max_bytes);
        let limit = self
            .inbox
            .store_timeout
            .saturating_add(transfer_time(bytes));
        let requested_at = Instant::now();
        let claimed = with_timeout(limit, self.inbox.store.claim(request)).await;
        let has_failed = claimed
            .as_ref()
            .inspect_err(|error| error.log("claim deliveries"))
            .is_err();
        self.update_schedule(|schedule| {
            schedule.end_claim(requested_at, claimed.unwrap_or_default());
            if has_failed {
                schedule.mark_maybe_due();
            }
        });
        self.store_answered.notify_one();
        if has_failed {
            sleep(self.settings.tick()).await;
        }
        // A store that answers at once must not keep the worker's other loops from running.
        tokio::task::coop::consume_budget().await;
    }

    /// Renews leases, and cancels the handlers of those that are lost.
    ///
    /// The store is always asked first. After the runtime itself has stalled, an expired lease can
    /// usually still be renewed.
    pub(super) async fn renew_forever(self: &Arc<Self>) {
        let (lease, timeout) = (self.settings.lease, self.inbox.store_timeout);
        let heartbeat = self
            .inbox
            .heartbeats
            .add(timeout.saturating_add(Duration::from_secs(10)));
        loop {
            sleep(self.settings.tick()).await;
            heartbeat.beat();
            self.update_schedule(Schedule::release_stale);
            let claims = self.schedule().due_for_renewal(lease);
            if claims.is_empty() {
                continue;
            }
            let requested_at = Instant::now();
            match with_timeout(timeout, self.inbox.store.renew(&claims, lease)).await {
                Ok(lost) => self.update_schedule(|schedule| {
                    schedule.renewed(&claims, requested_at);
                    schedule.mark_lost(&lost);
                }),
                Err(error) => {
                    error.log("renew leases");
                    self.update_schedule(|schedule| schedule.mark_expired_lost(lease));
                }
            }
        }
    }
}
