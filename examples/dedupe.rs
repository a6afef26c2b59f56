//! `WEBHOOK_SECRET=whsec_… cargo run --example dedupe --features dedupe`
//!
//! A receiver that handles each delivery once. It remembers them in memory, or at `DATABASE_URL`
//! (feature `postgres` or `sqlite`) or `REDIS_URL` (feature `redis`) if one is set.

mod common;

use std::{env, sync::Arc};

use axum::{Extension, Router, http::StatusCode, routing::post};
use tower_webhook::{
    Verified, VerifyWebhookLayer,
    dedupe::{DedupeLayer, DedupeStore},
    store,
};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let verify = VerifyWebhookLayer::new(common::verifier());
    let dedupe = DedupeLayer::new(open_store().await, "example");
    // The layer that is added last runs first.
    let app = Router::new()
        .route("/webhooks", post(receive))
        .route_layer(dedupe.clone())
        .route_layer(verify);

    common::serve_until(app, common::shutdown_signal()?).await?;
    dedupe.drain().await;
    Ok(())
}

async fn receive(Extension(verified): Extension<Verified>) -> StatusCode {
    println!(
        "handled {}",
        verified.id().unwrap_or_default().escape_debug()
    );
    StatusCode::NO_CONTENT
}

async fn open_store() -> Arc<dyn DedupeStore> {
    match (env::var("DATABASE_URL"), env::var("REDIS_URL")) {
        #[cfg(any(feature = "postgres", feature = "sqlite"))]
        (Ok(url), _) => match store::SqlStore::connect(&url).await {
            Ok(store) => Arc::new(store),
            Err(error) => common::exit(format!("DATABASE_URL: {error}")),
        },
        #[cfg(not(any(feature = "postgres", feature = "sqlite")))]
        (Ok(_), _) => {
            common::exit("DATABASE_URL needs `--features postgres` or `--features sqlite`")
        }
        #[cfg(feature = "redis")]
        (_, Ok(url)) => match store::RedisStore::connect(&url).await {
            Ok(store) => Arc::new(store),
            Err(error) => common::exit(format!("REDIS_URL: {error}")),
        },
        #[cfg(not(feature = "redis"))]
        (_, Ok(_)) => common::exit("REDIS_URL needs `--features redis`"),
        _ => Arc::new(store::MemoryStore::default()),
    }
}
