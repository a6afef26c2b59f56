//! `WEBHOOK_SECRET=… cargo run --example senders --features senders`
//!
//! Three senders in one app, at `POST /webhooks/stripe`, `/webhooks/github` and `/webhooks/acme`.
//! `STRIPE_SECRET`, `GITHUB_SECRET` and `ACME_SECRET` give each a secret of its own, as real senders
//! have; one that is unset falls back to `WEBHOOK_SECRET`.

mod common;

use std::env;

use axum::{
    Extension, Router,
    http::StatusCode,
    routing::{MethodRouter, post},
};
use tower_webhook::{
    Verified, Verifier, VerifyWebhookLayer,
    scheme::{Encoding, Scheme, TimeFormat},
    senders,
};

/// A sender that has no preset.
fn acme() -> Scheme {
    Scheme::new("acme", "x-acme-signature", Encoding::Hex)
        .signature_prefix("sha256=")
        .id_header("x-acme-delivery")
        .timestamp_header("x-acme-time", TimeFormat::Seconds)
        .signs("{id}:{timestamp}:{body}")
}

fn endpoint(scheme: Scheme, variable: &str) -> MethodRouter {
    let variable = if env::var_os(variable).is_some() {
        variable
    } else {
        "WEBHOOK_SECRET"
    };
    let verifier = common::from_secret(variable, |secret| Verifier::for_scheme(scheme, [secret]));
    post(receive).layer(VerifyWebhookLayer::new(verifier))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route(
            "/webhooks/stripe",
            endpoint(senders::stripe(), "STRIPE_SECRET"),
        )
        .route(
            "/webhooks/github",
            endpoint(senders::github(), "GITHUB_SECRET"),
        )
        .route("/webhooks/acme", endpoint(acme(), "ACME_SECRET"));
    axum::serve(common::listen().await, app).await
}

async fn receive(Extension(verified): Extension<Verified>) -> StatusCode {
    tracing::info!(
        scheme = verified.scheme(),
        id = verified.id(),
        id_is_signed = verified.id_is_signed(),
        "received"
    );
    // Some senders count nothing but 200 as success.
    StatusCode::OK
}
