//! The loops that prune the store and measure the backlog.

use std::time::Duration;

use tokio::time::sleep;

use super::{metrics::WorkerMetrics, run::Run};
use crate::delivery::timeout::with_timeout;

const INTERVAL: Duration = Duration::from_secs(10);

impl Run {
    pub(super) async fn prune_forever(&self) {
        let settings = &self.settings;
        let keep_content = Some(settings.keep_content).filter(|keep| !keep.is_zero());
        let shortest = settings.retention.min(keep_content.unwrap_or(INTERVAL));
        loop {
            if !self.prune().await {
                sleep(shortest.max(settings.poll_interval).min(INTERVAL)).await;
            }
        }
    }

    /// Returns `true` if there may be more to prune.
    pub(super) async fn prune(&self) -> bool {
        let prune = self
            .inbox
            .store
            .prune(&self.inbox.intake.namespace, self.settings.retention);
        let more = with_timeout(self.inbox.store_timeout, prune).await;
        more.inspect_err(|error| error.log("prune the inbox"))
            .unwrap_or(false)
    }

    pub(super) async fn measure_backlog_forever(&self) {
        if !WorkerMetrics::ARE_RECORDED {
            return;
        }
        loop {
            match with_timeout(
                INTERVAL,
                self.inbox.store.backlog(&self.inbox.intake.namespace),
            )
            .await
            {
                Ok(Some(counts)) => self.metrics.backlog(&counts),
                Ok(None) => return,
                Err(error) => error.log("measure the backlog"),
            }
            sleep(INTERVAL).await;
        }
    }
}
