//! A flood on loopback, mixed with valid deliveries. Bounded in count and time.
//!
//! `cargo test --release --all-features -- --ignored --nocapture flood`; `SOAK_DELIVERIES` shortens it.

#![cfg(target_os = "linux")]

mod support;

use std::{collections::HashMap, env, fs, net::SocketAddr, time::Duration, time::SystemTime};

use axum::{Router, routing::post};
use bytes::Bytes;
use fastrand::Rng;
use http::Request;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use support::{
    process::{Server, example},
    wire::*,
    *,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

const CAP: usize = 1024 * 1024;
/// A delivery up to this size must never be asked to retry.
const FIRST_TRY: usize = 64 * 1024;
const STALLED: usize = 800;
const SENDERS: usize = 16;
const ROUND_LIMIT: Duration = Duration::from_mins(3);
static FILLER: [u8; 2 * CAP] = [0; 2 * CAP];

fn deliveries_per_sender() -> usize {
    env::var("SOAK_DELIVERIES").map_or(100_000, |count| count.parse().unwrap()) / SENDERS
}

/// Opens a forged upload that declares `declared` bytes, and sends `sent` of them.
async fn upload(address: SocketAddr, declared: usize, sent: usize) -> std::io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address).await?;
    stream
        .write_all(raw_head(&signed("other"), &format!("content-length: {declared}")).as_bytes())
        .await?;
    stream.write_all(&FILLER[..sent]).await?;
    Ok(stream)
}

async fn stall(address: SocketAddr, stalling: mpsc::UnboundedSender<()>) {
    for _ in 0..20 {
        if let Ok(mut stream) = upload(address, CAP, CAP - 1).await {
            // Only the first 800 reports are waited for.
            let _ = stalling.send(());
            let _ = stream.read(&mut [0; 64]).await;
        }
    }
}

async fn misbehave(address: SocketAddr, mut rng: Rng) {
    for _ in 0..10_000 {
        let (declared, sent) = rng
            .choice([
                (900, 900),
                (200_000, 200_000),
                (CAP + 1, CAP + 1),
                (1 << 50, 0),
                (90_000, 70_000),
            ])
            .unwrap();
        let mut stream = upload(address, declared, sent).await.unwrap();
        if declared == sent {
            let mut status = [0; 12];
            stream.read_exact(&mut status).await.unwrap();
            assert!([&b"400"[..], b"413", b"503"].contains(&&status[9..]));
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// Sends deliveries of up to the cap, and returns the length of each by its id.
async fn deliver(address: SocketAddr, seed: usize, echoes: bool) -> HashMap<String, usize> {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut client, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .unwrap();
    tokio::spawn(connection);
    let (mut rng, signer, mut sent) = (Rng::with_seed(seed as u64), signer(), HashMap::new());
    let noise: Bytes = (0..2 * CAP).map(|_| rng.u8(..)).collect();
    for nth in 0..deliveries_per_sender() {
        let (start, len) = (
            rng.usize(..64 * 1024),
            rng.usize(
                ..=match nth % 200 {
                    0 => CAP,
                    50 | 100 | 150 => FIRST_TRY,
                    _ => 2048,
                },
            ),
        );
        let (id, body) = (
            format!("valid_{seed}_{nth}"),
            noise.slice(start..start + len),
        );
        let mut request = Request::post("/webhooks")
            .body(Full::new(body.clone()))
            .unwrap();
        *request.headers_mut() = signer.sign(&id, SystemTime::now(), &body).unwrap();
        let response = loop {
            client.ready().await.unwrap();
            let response = collected(client.send_request(request.clone()).await.unwrap()).await;
            // On loopback the flood can upload a whole budget between two reads of a large body.
            if len <= FIRST_TRY || response.status() != 503 {
                break response;
            }
        };
        assert!(response.status().is_success(), "{response:?}");
        assert!(!echoes || response.body() == &body);
        sent.insert(id, len);
    }
    sent
}

async fn round(address: SocketAddr, number: usize, echoes: bool) -> HashMap<String, usize> {
    let flooded = async {
        let (mut flood, (stalling, mut stalled)) = (JoinSet::new(), mpsc::unbounded_channel());
        for _ in 0..STALLED {
            flood.spawn(stall(address, stalling.clone()));
            stalled.recv().await;
        }
        for seed in 0..4 {
            flood.spawn(misbehave(address, Rng::with_seed(seed)));
        }
        let senders: JoinSet<_> = (0..SENDERS)
            .map(|nth| deliver(address, number * SENDERS + nth, echoes))
            .collect();
        let sent = senders.join_all().await.into_iter().flatten().collect();
        flood.abort_all();
        while let Some(ended) = flood.join_next().await {
            assert!(!ended.is_err_and(|error| error.is_panic()));
        }
        sent
    };
    timeout(ROUND_LIMIT, flooded).await.unwrap()
}

fn peak_mib(server: &Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"))
        .unwrap();
    kib.parse::<usize>().unwrap() / 1024
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs 4,096 file descriptors and a minute"]
async fn a_flood_leaves_memory_bounded_and_the_handler_to_valid_deliveries() {
    // glibc otherwise moves this threshold as it goes, which makes the peak vary by 80 MiB.
    let server = Server::start(example("hyper").env("MALLOC_MMAP_THRESHOLD_", "131072"));
    let mut sent = round(server.address, 0, false).await;
    let first = peak_mib(&server);
    sent.extend(round(server.address, 1, false).await);
    let second = peak_mib(&server);
    println!("peak memory: {first} MiB after one round, {second} MiB after two");
    // The peak still depends on how many uploads happen to be in flight at once.
    assert!(second < 550 && second < first + 64);

    let log = server.output();
    for line in log
        .lines()
        .filter_map(|line| line.split_once("received id=\""))
    {
        let (id, len) = line.1.split_once("\" bytes=").unwrap();
        assert_eq!(sent.remove(id), len.parse().ok(), "{id}");
    }
    assert!(sent.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs 4,096 file descriptors and a minute"]
async fn a_flood_leaves_each_valid_delivery_intact() {
    let address = serve(
        Router::new()
            .route("/webhooks", post(|body: Bytes| async { body }))
            .route_layer(layer()),
    )
    .await;
    assert_eq!(
        round(address, 0, true).await.len(),
        SENDERS * deliveries_per_sender()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "sends 1.2 GB over loopback"]
async fn a_flood_of_small_http2_streams_leaves_memory_bounded() {
    use futures_util::{StreamExt, stream};

    const CONNECTIONS: usize = 100;
    const STREAMS: usize = 200;
    let server = Server::start(&mut example("axum"));
    let (mut flood, (stalling, mut stalled)) = (JoinSet::new(), mpsc::unbounded_channel());
    let flooded = async {
        for _ in 0..CONNECTIONS {
            let stream = TokioIo::new(TcpStream::connect(server.address).await.unwrap());
            let handshake =
                hyper::client::conn::http2::handshake(hyper_util::rt::TokioExecutor::new(), stream);
            let (mut client, connection) = handshake.await.unwrap();
            tokio::spawn(connection);
            for _ in 0..STREAMS {
                let stalling = stalling.clone();
                let stall = stream::once(async move {
                    stalling.send(()).unwrap();
                    std::future::pending().await
                });
                let frames = stream::iter([Ok(Bytes::from_static(&FILLER[..60_000]))]).chain(stall);
                let uri = format!("http://{}/webhooks", server.address);
                flood.spawn(client.send_request(
                    signed_by(&signer(), &uri, "other").map(|_| body::streamed(frames)),
                ));
            }
            for _ in 0..STREAMS {
                stalled.recv().await;
            }
        }
        let event = format!("{IKIFORM_TEST_EVENT}{}", " ".repeat(200_000));
        send_to(
            server.address,
            signed(&event).map(|_| body::paced(&event, 50_000)),
        )
        .await
    };
    assert_eq!(timeout(ROUND_LIMIT, flooded).await.unwrap().status(), 204);
    let peak = peak_mib(&server);
    println!("peak memory: {peak} MiB");
    assert!(peak < 450);
}
