//! Prunes the store and measures the backlog, for as long as a worker runs.

use std::time::Duration;

use tokio::time::sleep;

use super::settings::Settings;
use crate::{
    delivery::timeout::with_timeout,
    inbox::{metrics::WorkerMetrics, service::Config},
};

const INTERVAL: Duration = Duration::from_secs(10);

pub(super) async fn run(inbox: &Config, settings: &Settings, metrics: &WorkerMetrics) -> ! {
    let keep_content = Some(settings.scheduler.keep_content).filter(|keep| !keep.is_zero());
    let shortest = settings
        .retention
        .unwrap_or(INTERVAL)
        .min(keep_content.unwrap_or(INTERVAL));
    let pruning = async {
        loop {
            if !prune(inbox, settings).await {
                sleep(shortest.max(settings.scheduler.poll_interval).min(INTERVAL)).await;
            }
        }
    };
    tokio::join!(pruning, measure_backlog(inbox, metrics)).0
}

/// Returns `true` if there may be more to prune.
pub(super) async fn prune(inbox: &Config, settings: &Settings) -> bool {
    let prune = inbox
        .store
        .prune(&inbox.intake.namespace, settings.retention);
    let more = with_timeout(inbox.store_timeout.max(INTERVAL), prune).await;
    more.inspect_err(|error| error.log("prune the inbox"))
        .unwrap_or(false)
}

async fn measure_backlog(inbox: &Config, metrics: &WorkerMetrics) {
    if !cfg!(feature = "metrics") {
        return;
    }
    loop {
        match with_timeout(INTERVAL, inbox.store.backlog(&inbox.intake.namespace)).await {
            Ok(Some(counts)) => metrics.backlog(&counts),
            Ok(None) => return,
            Err(error) => error.log("measure the backlog"),
        }
        sleep(INTERVAL).await;
    }
}
