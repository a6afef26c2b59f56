//! `WEBHOOK_SECRET=whsec_… cargo run --example hyper`
//!
//! A receiver with no framework. To try it with curl, use `--data-binary`, since `-d` drops a file's
//! newlines. `tower-webhook send URL --curl` writes such a command for any scheme.
//!
//! ```sh
//! export WEBHOOK_SECRET='whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw='
//! id=msg_1 time=$(date +%s) body='{"type":"ping"}'
//! key=$(printf %s "${WEBHOOK_SECRET#whsec_}" | base64 -d | od -An -v -tx1 | tr -d ' \n')
//! signature=$(printf %s "$id.$time.$body" | openssl dgst -sha256 -mac HMAC -macopt "hexkey:$key" -binary | base64)
//! curl -i http://127.0.0.1:3000/webhooks --data-binary "$body" -H 'content-type: application/json' \
//!   -H "webhook-id: $id" -H "webhook-timestamp: $time" -H "webhook-signature: v1,$signature"
//! ```

mod common;

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tower::ServiceBuilder;
use tower_webhook::{Verified, VerifyWebhookLayer, middleware::BufferedBody};

#[tokio::main]
async fn main() {
    let service = ServiceBuilder::new()
        .layer(VerifyWebhookLayer::new(common::verifier()))
        .service_fn(receive);

    let mut http = http1::Builder::new();
    // The layer sees a request only once its headers are in, so until then the limits are the
    // server's. By default each connection may keep a read buffer of 400 KiB.
    http.timer(TokioTimer::new())
        .header_read_timeout(Duration::from_secs(5))
        .max_buf_size(64 * 1024);

    let listener = common::listen().await;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let service = TowerToHyperService::new(service.clone());
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
            }
            // Running out of file descriptors passes, so it must not end the server.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn receive(request: Request<BufferedBody>) -> Result<Response<Empty<Bytes>>, Infallible> {
    let (request, body) = request.into_parts();
    let mut response = Response::new(Empty::new());
    *response.status_mut() = match (request.method, request.uri.path()) {
        (Method::POST, "/webhooks") => {
            let id = request.extensions.get().and_then(Verified::id);
            tracing::info!(id, bytes = body.into_bytes().len(), "received");
            StatusCode::NO_CONTENT
        }
        _ => StatusCode::NOT_FOUND,
    };
    Ok(response)
}
