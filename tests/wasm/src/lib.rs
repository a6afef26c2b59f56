//! The layer on `wasm32-unknown-unknown`, for `test.mjs` to call.

#![cfg(target_family = "wasm")]

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tower::{ServiceBuilder, ServiceExt};
use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn generate_secret() -> Result<String, JsError> {
    Ok(Signer::generate_secret()?)
}

/// Returns the status and the body of the answer. `headers` alternates names and values.
#[wasm_bindgen]
pub async fn deliver(
    secret: String,
    headers: Vec<String>,
    body: String,
    stalls: bool,
) -> Result<String, JsError> {
    let echo = async |request: Request<BufferedBody>| {
        Ok::<_, Infallible>(Response::new(request.into_body()))
    };
    let layer =
        VerifyWebhookLayer::new(Verifier::new(secret)?).deadline(Duration::from_millis(200));

    let frames = stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(body)))]);
    let frames = frames.chain(stream::pending().take(stalls.into()));
    let request = headers.chunks(2).fold(Request::post("/"), |request, line| {
        request.header(&line[0], &line[1])
    });
    let service = ServiceBuilder::new().layer(layer).service_fn(echo);
    let (head, body) = service
        .oneshot(request.body(StreamBody::new(frames))?)
        .await?
        .into_parts();
    let body = body.collect().await?.to_bytes();
    Ok(format!(
        "{} {}",
        head.status.as_u16(),
        str::from_utf8(&body)?
    ))
}
