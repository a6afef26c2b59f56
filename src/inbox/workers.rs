//! Several workers that start, stop and report their health together.

use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};

use super::{Health, Worker};

/// The workers of a service that has several inboxes. Its clones share them.
///
/// ```
/// use axum::{Router, http::StatusCode, routing::get};
/// use tower_webhook::inbox::{Worker, Workers};
///
/// async fn serve(listener: tokio::net::TcpListener, stripe: Worker, github: Worker) -> std::io::Result<()> {
///     let workers = Workers::new([stripe, github]);
///     let checked = workers.clone();
///     let app = Router::new().route("/health", get(async move || match checked.health().await.worker_is_alive {
///         true => StatusCode::OK,
///         false => StatusCode::SERVICE_UNAVAILABLE,
///     }));
///     let stop = || async { tokio::signal::ctrl_c().await.unwrap() };
///     tokio::join!(axum::serve(listener, app).with_graceful_shutdown(stop()), workers.run(stop())).0
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "workers do nothing until they are run"]
pub struct Workers(Arc<[Worker]>);

impl Workers {
    /// Groups the workers.
    pub fn new(workers: impl IntoIterator<Item = Worker>) -> Self {
        Self(workers.into_iter().collect())
    }

    /// [Runs](Worker::run) every worker until `shutdown` resolves, and waits for all to stop.
    pub async fn run(&self, shutdown: impl Future<Output = ()>) {
        let shutdown = shutdown.shared();
        join_all(
            self.0
                .iter()
                .map(|worker| worker.clone().run(shutdown.clone())),
        )
        .await;
    }

    /// Checks the [health](super::Inbox::health) of every worker's inbox. The result has the first
    /// error of a store and every pause, and says whether each inbox has a live worker.
    pub async fn health(&self) -> Health {
        let each = join_all(self.0.iter().map(|worker| worker.inbox.health())).await;
        let mut pauses: Vec<_> = each
            .iter()
            .flat_map(|health| health.pauses.clone())
            .collect();
        pauses.sort();
        pauses.dedup();
        Health {
            store: each.iter().try_for_each(|health| health.store.clone()),
            worker_is_alive: each.iter().all(|health| health.worker_is_alive),
            pauses,
        }
    }
}
