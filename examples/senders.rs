//! `STRIPE_SECRET=… GITHUB_SECRET=… SQUARE_SECRET=… cargo run --example senders --features senders`
//!
//! Several senders in one app, from `senders.toml` or the file that the first argument names. The
//! handler takes its event through an extractor that is built on `Verified`.

mod common;

use std::{env, fs, io};

use axum::{
    Router,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    routing::post,
};
use serde::{Deserialize, de::DeserializeOwned};
use tower_webhook::{Verified, senders::Endpoint};

#[derive(Deserialize)]
struct Config {
    endpoint: Vec<Route>,
}

#[derive(Deserialize)]
struct Route {
    path: String,
    #[serde(flatten)]
    endpoint: Endpoint,
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let text = match env::args_os().nth(1) {
        Some(file) => fs::read_to_string(file)?,
        None => include_str!("senders.toml").to_owned(),
    };
    // The whole error would quote the file, which may hold a secret.
    let config: Config = toml::from_str(&text).unwrap_or_else(|it| common::exit(it.message()));
    let mut app = Router::new();
    for (number, Route { path, endpoint }) in (1..).zip(config.endpoint) {
        let layer = endpoint.layer();
        let layer = layer.unwrap_or_else(|it| common::exit(format!("endpoint {number}: {it}")));
        app = app.route(&path, post(receive).layer(layer));
    }
    axum::serve(common::listen().await, app).await
}

/// A verified delivery, with its JSON parsed. Unlike `axum::Json`, it cannot be mounted without the
/// layer, and has no size limit beside the layer's.
struct Webhook<T>(Verified, T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Webhook<T> {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let verified = request.extensions.get::<Verified>().cloned();
        let verified = verified.ok_or((StatusCode::INTERNAL_SERVER_ERROR, "not_verified"))?;
        match serde_json::from_slice(verified.body()) {
            Ok(event) => Ok(Self(verified, event)),
            Err(_) => Err((StatusCode::BAD_REQUEST, "invalid_payload")),
        }
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type", alias = "action")]
    kind: Option<String>,
}

async fn receive(Webhook(verified, event): Webhook<Event>) -> StatusCode {
    tracing::info!(
        scheme = verified.scheme(),
        id = verified.id(),
        event.kind,
        "received"
    );
    // Some senders count nothing but 200 as success.
    StatusCode::OK
}
