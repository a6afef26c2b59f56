//! `cargo build --release --example lambda`, deployed as `bootstrap` with `WEBHOOK_SECRET` set.
//!
//! A receiver on AWS Lambda, behind API Gateway or a function URL.
//!
//! A REST API (payload version 1) hands over the query as a map, which loses its order. For a sender
//! that signs its URL, such as Twilio, use an HTTP API (version 2) or a function URL.

mod common;

use std::convert::Infallible;

use http::{Request, Response};
use tower::ServiceBuilder;
use tower_webhook::{Verified, VerifyWebhookLayer, middleware::BufferedBody};

#[tokio::main]
async fn main() -> Result<(), lambda_http::Error> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let service = ServiceBuilder::new()
        .layer(VerifyWebhookLayer::new(common::verifier()))
        .service_fn(receive);
    lambda_http::run(service).await
}

async fn receive(request: Request<BufferedBody>) -> Result<Response<String>, Infallible> {
    let (request, body) = request.into_parts();
    let id = request.extensions.get().and_then(Verified::id);
    let len = body.into_bytes().len();
    tracing::info!(id, bytes = len, "received");
    Ok(Response::new(format!("received {len} bytes")))
}
