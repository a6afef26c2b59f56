//! `cargo run --example custom_sender`
//!
//! A sender that has no preset and that the builder cannot describe: Plaid, in `plaid.rs`, with
//! keys that `keys.rs` fetches. It starts a receiver and a stand-in for Plaid on loopback, sends six
//! deliveries and prints each answer.

mod keys;
mod plaid;
mod stand_in;

use std::time::{Duration, SystemTime};

use axum::{Extension, Router, body::Body, routing::post};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use keys::KeyService;
use stand_in::StandIn;
use tokio::net::TcpListener;
use tower::BoxError;
use tower_webhook::{Verified, Verifier, VerifyWebhookLayer};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (sender, forger) = (StandIn::new()?, StandIn::new()?);
    let keys = KeyService::new(&serve(sender.key_service()).await?);

    let verifier = Verifier::with_key_lookup(plaid::scheme(), move |id| keys.clone().get(id))?;
    let app = Router::new()
        .route("/webhooks", post(receive))
        .route_layer(VerifyWebhookLayer::new(verifier));
    let url = format!("{}/webhooks", serve(app).await?);

    let client = Client::builder(TokioExecutor::new()).build_http();
    let (now, event) = (
        SystemTime::now(),
        r#"{"webhook_type":"ITEM","item_id":"item_1"}"#,
    );
    for (name, token) in [
        ("good", sender.token("current", now, event)?),
        ("tampered", sender.token("current", now, "{}")?),
        ("forged", forger.token("current", now, event)?),
        (
            "stale",
            sender.token("current", now - Duration::from_mins(10), event)?,
        ),
        ("retired", sender.token("retired", now, event)?),
        ("unknown", sender.token("made up", now, event)?),
    ] {
        let request = Request::post(&url).header(&plaid::HEADER, token);
        let response = client.request(request.body(Body::from(event))?).await?;
        let status = response.status().as_u16();
        let answer = response.into_body().collect().await?.to_bytes();
        println!("{name:<10} {status} {}", str::from_utf8(&answer)?);
    }
    Ok(())
}

async fn receive(Extension(verified): Extension<Verified>) -> String {
    format!(
        "from {} by key {}",
        verified.scheme(),
        verified.key_name().unwrap_or_default()
    )
}

/// Returns the server's origin.
async fn serve(app: Router) -> Result<String, BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(origin)
}
