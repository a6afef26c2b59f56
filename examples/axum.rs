//! `WEBHOOK_SECRET=whsec_… cargo run --example axum`
//!
//! A receiver for the form service Ikiform.

mod common;

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use serde::Deserialize;
use tower_webhook::VerifyWebhookLayer;

/// Ikiform's payloads stop at 256 KB.
const MAX_BODY_SIZE: usize = 300 * 1024;

#[derive(Deserialize)]
struct Event {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    /// Its fields depend on the kind of event.
    data: serde_json::Value,
}

#[derive(Deserialize)]
struct Submission {
    submission_id: String,
    fields: serde_json::Value,
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route("/webhooks", post(receive))
        .route_layer(VerifyWebhookLayer::new(common::verifier()).max_body_size(MAX_BODY_SIZE));
    axum::serve(common::listen().await, app).await
}

async fn receive(body: Bytes) -> Result<StatusCode, (StatusCode, &'static str)> {
    let invalid = |_: serde_json::Error| (StatusCode::BAD_REQUEST, "invalid_payload");
    let event: Event = serde_json::from_slice(&body).map_err(invalid)?;
    if event.kind == "submission.created" {
        let Submission {
            submission_id,
            fields,
        } = serde_json::from_value(event.data).map_err(invalid)?;
        // The answers themselves are personal data, so they stay out of the log.
        let answers = fields
            .as_object()
            .map(|fields| fields.len())
            .or(fields.as_array().map(Vec::len));
        tracing::info!(id = event.id, submission_id, answers, "submission.created");
    }
    Ok(StatusCode::NO_CONTENT)
}
