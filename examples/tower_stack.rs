//! `WEBHOOK_SECRET=whsec_… cargo run --example tower_stack`
//!
//! The layer inside an existing stack.

mod common;

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::post};
use tower::{ServiceBuilder, limit::GlobalConcurrencyLimitLayer};
use tower_http::{
    timeout::TimeoutLayer,
    trace::{DefaultOnResponse, TraceLayer},
};
use tower_webhook::VerifyWebhookLayer;
use tracing::Level;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let stack = ServiceBuilder::new()
        // Outside, so that rejections are traced too.
        .layer(TraceLayer::new_for_http().on_response(DefaultOnResponse::new().level(Level::INFO)))
        // Longer than the layer's own 15 s, so that a slow sender is told why.
        .layer(TimeoutLayer::with_status_code(
            StatusCode::SERVICE_UNAVAILABLE,
            Duration::from_secs(30),
        ))
        .layer(VerifyWebhookLayer::new(common::verifier()))
        // Inside, so that only verified deliveries take a permit.
        .layer(GlobalConcurrencyLimitLayer::new(64));

    let app = Router::new()
        .route("/webhooks", post(|| async { StatusCode::NO_CONTENT }))
        .route_layer(stack);
    axum::serve(common::listen().await, app).await
}
