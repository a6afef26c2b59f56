//! `WEBHOOK_SECRET=whsec_… cargo run --example metrics --features metrics,sqlite`
//!
//! An inbox with `/metrics` for Prometheus, `/health` for a load balancer, and a line for each dead
//! delivery. It uses `DATABASE_URL`, or `sqlite://inbox.db`. In production, serve the first two on a
//! port that senders cannot reach.

mod common;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    routing::{get, post_service},
};
use futures_util::FutureExt;
use metrics_exporter_prometheus::PrometheusBuilder;
use tower_webhook::{
    VerifyWebhookLayer,
    inbox::{Inbox, Job, JobError, JobReport, Worker},
    store::SqlStore,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A worker registers its metrics as it starts, so the recorder comes first.
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let unscraped = prometheus.clone();
    tokio::spawn(async move {
        loop {
            // Without this, histograms grow for as long as nobody scrapes them.
            unscraped.run_upkeep();
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    });

    let verify = VerifyWebhookLayer::new(common::verifier());
    let url = std::env::var("DATABASE_URL").unwrap_or_else(|_| "sqlite://inbox.db".to_owned());
    let store = SqlStore::connect(&url).await;
    let store = store.unwrap_or_else(|error| common::exit(format!("DATABASE_URL: {error}")));
    let inbox = Inbox::new(Arc::new(store), "example");
    let worker = Worker::new(&inbox, handle).on_outcome(report_deaths);
    let app = Router::new()
        .route("/webhooks", post_service(inbox.clone()).layer(verify))
        .route("/metrics", get(async move || prometheus.render()))
        .route("/health", get(async move || health(&inbox).await));

    let stop = common::shutdown_signal()?.shared();
    let (served, ()) = tokio::join!(common::serve_until(app, stop.clone()), worker.run(stop));
    Ok(served?)
}

async fn handle(job: Job) -> Result<(), JobError> {
    let event: serde_json::Value =
        serde_json::from_slice(&job.delivery.body).map_err(JobError::permanent)?;
    tracing::info!(kind = ?event["type"].as_str(), "handled");
    Ok(())
}

/// An error tracker would take `error.source()` here.
fn report_deaths(report: &JobReport<'_>) {
    if let (true, Some(error)) = (report.is_dead, report.error) {
        eprintln!("{} is dead: {:?}", report.delivery.key, error.to_string());
    }
}

/// A store that is down must not fail the probe: the inbox is holding deliveries for it.
async fn health(inbox: &Inbox) -> (StatusCode, String) {
    let health = inbox.health().await;
    let status = match health.worker_is_alive {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    (
        status,
        health
            .store
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default(),
    )
}
