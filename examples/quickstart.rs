//! `cargo run --example quickstart`
//!
//! Starts a receiver on loopback, sends it four deliveries and prints each answer.

use std::time::{Duration, SystemTime};

use axum::{Extension, Router, body::Body, routing::post};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpListener;
use tower_webhook::{Signer, Verified, Verifier, VerifyWebhookLayer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let secret = Signer::generate_secret()?;

    let app = Router::new()
        .route("/webhooks", post(receive))
        .route_layer(VerifyWebhookLayer::new(Verifier::new(&secret)?));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/webhooks", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());

    let signer = Signer::new(&secret)?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let now = SystemTime::now();
    let event = r#"{"type":"invoice.paid","amount":100}"#;
    let tampered = r#"{"type":"invoice.paid","amount":999}"#;
    let oversized = &*"x".repeat(1024 * 1024 + 1);
    for (name, time, signed, sent) in [
        ("good", now, event, event),
        ("tampered", now, event, tampered),
        ("stale", now - Duration::from_mins(10), event, event),
        ("oversized", now, oversized, oversized),
    ] {
        let mut request = Request::post(&url).body(Body::from(sent.to_owned()))?;
        *request.headers_mut() = signer.sign("msg_1", time, signed)?;
        let response = client.request(request).await?;
        let status = response.status().as_u16();
        let answer = response.into_body().collect().await?.to_bytes();
        println!("{name:<10} {status} {}", str::from_utf8(&answer)?);
    }
    Ok(())
}

async fn receive(Extension(verified): Extension<Verified>) -> String {
    format!("received {}", verified.id().unwrap_or_default())
}
