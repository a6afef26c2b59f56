//! Set-up that the test binaries share.

#![allow(dead_code, reason = "each test binary uses a part of it")]

pub(crate) mod body;
#[cfg(feature = "senders")]
pub(crate) mod presets;
pub(crate) mod process;
pub(crate) mod wire;

use std::{
    convert::Infallible,
    fmt::Debug,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Signer, Verified, Verifier, VerifyWebhookLayer, middleware::BufferedBody};

pub(crate) const SECRET: &str = "whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=";
pub(crate) const OTHER_SECRET: &str = "whsec_4YWiO+F83kohh/SGNr2zcgChkpVJ65ySVeV23Qabr2A=";
pub(crate) const IKIFORM_TEST_EVENT: &str = r#"{"id":"dlv_01k7v2d4n8r2p6s0w3y5b7c9e1","type":"endpoint.test","timestamp":"2026-10-17T12:00:00.000Z","api_version":"2026-10-17","data":{"endpoint_id":"whk_01k7v2e1b3d5f7h9k1m3n5q7s9","message":"This is a test event from Ikiform."}}"#;

pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

pub(crate) fn verifier() -> Verifier {
    Verifier::new(SECRET).unwrap()
}

pub(crate) fn signer() -> Signer {
    Signer::new(SECRET).unwrap()
}

pub(crate) fn layer() -> VerifyWebhookLayer {
    VerifyWebhookLayer::new(verifier())
}

/// A POST to `/webhooks` with the id `msg_1`, signed now with [`SECRET`].
pub(crate) fn signed(body: impl AsRef<[u8]>) -> Request<Full<Bytes>> {
    signed_by(&signer(), "/webhooks", body)
}

pub(crate) fn signed_by(
    signer: &Signer,
    uri: &str,
    body: impl AsRef<[u8]>,
) -> Request<Full<Bytes>> {
    let request = Request::post(uri).body(body.as_ref().to_vec()).unwrap();
    signer
        .sign_delivery(request, "msg_1", SystemTime::now())
        .unwrap()
        .map(Full::new)
}

pub(crate) fn with_header<B>(
    mut request: Request<B>,
    name: &'static str,
    value: &str,
) -> Request<B> {
    request.headers_mut().insert(name, value.parse().unwrap());
    request
}

/// Answers 200 with the request's body, and passes its `Verified` on in the response's extensions.
pub(crate) async fn echo(
    request: Request<BufferedBody>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let verified: Verified = request.extensions().get().cloned().unwrap();
    let mut response = Response::new(request.into_body().into_bytes().into());
    response.extensions_mut().insert(verified);
    Ok(response)
}

/// Sends a request through `layer` to [`echo`].
pub(crate) async fn send(
    layer: &VerifyWebhookLayer,
    request: Request<impl Body>,
) -> Response<Bytes> {
    collected(
        layer
            .layer(service_fn(echo))
            .oneshot(request)
            .await
            .unwrap(),
    )
    .await
}

pub(crate) async fn collected(response: Response<impl Body<Error: Debug>>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

pub(crate) fn status_and_text(response: &Response<Bytes>) -> (u16, &str) {
    (
        response.status().as_u16(),
        str::from_utf8(response.body()).unwrap(),
    )
}

/// What [`echo`] was given, if the request reached it.
pub(crate) fn handled(response: &Response<Bytes>) -> Option<&Verified> {
    response.extensions().get()
}
