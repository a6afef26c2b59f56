//! Senders that post signed deliveries of 1 KiB over HTTP/1.1 on loopback, each on one connection.

use std::{
    net::SocketAddr,
    time::{Duration, Instant, SystemTime},
};

use axum::{Router, routing::MethodRouter};
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tower_webhook::{Signer, Verifier, VerifyWebhookLayer};

const SECRET: &str = "whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=";
pub(crate) const BODY: Bytes = Bytes::from_static(&[b'x'; 1024]);

pub(crate) async fn serve(route: MethodRouter) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let verify = VerifyWebhookLayer::new(Verifier::new(SECRET).unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            Router::new().route("/", route).route_layer(verify),
        )
        .into_future(),
    );
    address
}

/// Sends for `period`. Returns each acknowledged delivery's latency in µs, and their number per second.
pub(crate) async fn send(address: SocketAddr, senders: usize, period: Duration) -> (Vec<f64>, f64) {
    let started = Instant::now();
    let tasks: JoinSet<_> = (0..senders)
        .map(|_| send_until(address, started + period))
        .collect();
    let answers = tasks.join_all().await.concat();
    // Only the period counts, so that a straggler does not lower the rate.
    let in_time = answers
        .iter()
        .filter(|(at, _)| *at <= started + period)
        .count();
    let latencies = answers
        .iter()
        .map(|(_, latency)| latency.as_secs_f64() * 1e6)
        .collect();
    (latencies, in_time as f64 / period.as_secs_f64())
}

async fn send_until(address: SocketAddr, end: Instant) -> Vec<(Instant, Duration)> {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut client, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .unwrap();
    tokio::spawn(connection);
    let (signer, mut answers) = (Signer::new(SECRET).unwrap(), Vec::new());
    while Instant::now() < end {
        let mut request = Request::post("/").body(Full::new(BODY)).unwrap();
        let id = format!("msg_{:032x}", fastrand::u128(..));
        request
            .headers_mut()
            .extend(signer.sign(&id, SystemTime::now(), BODY).unwrap());
        client.ready().await.unwrap();
        let sent = Instant::now();
        let response = client.send_request(request).await.unwrap();
        if response.status().is_success() {
            answers.push((Instant::now(), sent.elapsed()));
        }
        response.collect().await.unwrap();
    }
    answers
}
