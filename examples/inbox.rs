//! `WEBHOOK_SECRET=whsec_… cargo run --example inbox --features sqlite`
//!
//! A receiver that stores each delivery before it answers, and handles it afterwards. It uses
//! `DATABASE_URL`: `sqlite://inbox.db` by default, or `postgres://…` with the feature `postgres`.

mod common;

use std::sync::Arc;

use axum::{Router, routing::post_service};
use futures_util::FutureExt;
use tower_webhook::{
    VerifyWebhookLayer,
    inbox::{Inbox, InboxStore, Job, JobError, Worker},
};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let verify = VerifyWebhookLayer::new(common::verifier());
    let inbox = Inbox::new(open_store().await, "example");
    let worker = Worker::new(&inbox, handle);
    let app = Router::new()
        .route("/webhooks", post_service(inbox))
        .route_layer(verify);

    let stop = common::shutdown_signal()?.shared();
    let server = common::serve_until(app, stop.clone());
    let (served, ()) = tokio::join!(server, worker.run(stop));
    served
}

async fn handle(job: Job) -> Result<(), JobError> {
    println!(
        "handled {}",
        job.delivery.id.unwrap_or_default().escape_debug()
    );
    Ok(())
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
async fn open_store() -> Arc<dyn InboxStore> {
    let url = std::env::var("DATABASE_URL").unwrap_or_else(|_| "sqlite://inbox.db".to_owned());
    match tower_webhook::store::SqlStore::connect(&url).await {
        Ok(store) => Arc::new(store),
        Err(error) => common::exit(format!("DATABASE_URL: {error}")),
    }
}

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
async fn open_store() -> Arc<dyn InboxStore> {
    common::exit("the inbox needs `--features sqlite` or `--features postgres`")
}
