use std::{
    convert::Infallible,
    future::{Ready, ready},
    hint::black_box,
    pin::pin,
    task::{Context, Poll, Waker},
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::stream;
use hmac::{KeyInit, Mac};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::{Empty, StreamBody};
use tower::Service;

use crate::timing::{Contender, consuming, repeating};

pub(crate) const SECRET: &str = "whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=";
pub(crate) const OTHER_SECRET: &str = "whsec_4YWiO+F83kohh/SGNr2zcgChkpVJ65ySVeV23Qabr2A=";
pub(crate) const ID: &str = "dlv_01k7v2d4n8r2p6s0w3y5b7c9e1";
pub(crate) const KIB: usize = 1024;

/// A JSON event of exactly `len` bytes, made of small records.
pub(crate) fn event(len: usize) -> Bytes {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .expect("a clock after 1970")
        .as_millis();
    let record = r#"{"name":"Ada Lovelace","seats":12,"paid":true},"#;
    let (start, end) = (
        r#"{"id":"evt_1","type":"demo","rows":["#,
        format!(r#""],"webhookTimestamp":{now}}}"#),
    );
    let room = len - start.len() - end.len() - 1;
    [
        start,
        &record.repeat(room / record.len()),
        "\"",
        &"x".repeat(room % record.len()),
        &end,
    ]
    .concat()
    .into()
}

/// Adds what a real request has beside its signature.
pub(crate) fn with_usual_headers(mut headers: HeaderMap, len: usize) -> HeaderMap {
    for (name, value) in [
        ("host", "example.com"),
        ("user-agent", "Sender/1.0"),
        ("accept", "*/*"),
        ("content-type", "application/json"),
        ("content-length", &len.to_string()),
        ("x-forwarded-for", "192.0.2.1"),
    ] {
        headers
            .entry(name)
            .or_insert(value.parse().expect("a header value"));
    }
    headers
}

/// What Standard Webhooks signs.
pub(crate) fn signed_content(headers: &HeaderMap, body: &[u8]) -> Vec<u8> {
    [ID.as_bytes(), headers["webhook-timestamp"].as_bytes(), body].join(&b'.')
}

/// The floor: an HMAC that is already keyed, over bytes that are already joined.
pub(crate) fn bare_hmac<M: Mac + KeyInit + Clone + 'static>(
    content: Vec<u8>,
) -> Contender<'static> {
    let keyed = M::new_from_slice(&[7; 32]).expect("any length will do");
    repeating(move || keyed.clone().chain_update(black_box(&content)).finalize())
}

pub(crate) fn handler<B>(request: Request<B>) -> Ready<Result<Response<Empty<Bytes>>, Infallible>> {
    black_box(&request);
    ready(Ok(Response::default()))
}

pub(crate) fn frames(
    body: &Bytes,
    size: usize,
) -> impl Body<Data = Bytes, Error = Infallible> + Send + use<> {
    let (starts, body) = ((0..body.len()).step_by(size), body.clone());
    let frame =
        move |start: usize| Ok(Frame::data(body.slice(start..body.len().min(start + size))));
    StreamBody::new(stream::iter(starts.map(frame)))
}

/// Whole requests through a service, each of which must be answered with `expected`.
pub(crate) fn serving<'a, S, B: 'a, R>(
    mut service: S,
    headers: &'a HeaderMap,
    body: impl Fn() -> B + 'a,
    expected: StatusCode,
) -> Contender<'a>
where
    S: Service<Request<B>, Response = Response<R>> + 'a,
{
    let request = move || {
        let mut request = Request::new(body());
        *request.headers_mut() = headers.clone();
        request
    };
    consuming(request, move |request| {
        let cx = &mut Context::from_waker(Waker::noop());
        assert!(service.poll_ready(cx).is_ready());
        let mut response = pin!(service.call(request));
        loop {
            if let Poll::Ready(response) = response.as_mut().poll(cx) {
                break assert!(response.is_ok_and(|response| response.status() == expected));
            }
        }
    })
}
