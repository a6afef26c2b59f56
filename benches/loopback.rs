//! `cargo bench --bench loopback`; add part of a row's name to run only that.
//!
//! Real servers with and without the layer, each on one thread. `wrk` loads axum and hyper; a tonic
//! client loads tonic.

use std::{
    convert::Infallible,
    hint::black_box,
    io::Write,
    net::SocketAddr,
    process::Command,
    sync::{LazyLock, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use axum::{Router, routing::post};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Empty};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use sha2::Sha256;
use tokio::{net::TcpListener, runtime::Runtime};
use tonic::{
    service::LayerExt,
    transport::{Endpoint, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{BoxError, Layer, ServiceBuilder, layer::util::Identity, service_fn};
use tower_webhook::{
    SignWebhookLayer, Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody,
};

const SECRET: &str = "whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=";
const SIZES: [usize; 2] = [1024, 256 * 1024];
const CONNECTIONS: usize = 32;
const ROUNDS: usize = 7;

type Load = fn(SocketAddr, usize) -> Result<f64, BoxError>;

fn main() -> Result<(), BoxError> {
    let layer = VerifyWebhookLayer::new(Verifier::new(SECRET)?);
    let guards = || [None, Some(layer.clone())];
    let axum = guards().map(|layer| start(|listener| axum_server(listener, layer)));
    let hyper = guards().map(|layer| start(|listener| hyper_server(listener, layer)));
    let tonic = guards().map(|layer| start(|listener| tonic_server(listener, layer)));
    let servers: [(&str, [SocketAddr; 2], Load); 5] = [
        ("axum", axum, wrk),
        (
            "axum's limit: an empty layer and a bare HMAC",
            [axum[0], start(axum_floor)],
            wrk,
        ),
        ("axum, HTTP/2, each body late", axum, late_bodies),
        ("hyper", hyper, wrk),
        ("tonic", tonic, grpc_calls),
    ];
    println!(
        "| Server | Body | Requests a second, bare | With the layer | Share |\n|{}",
        " --- |".repeat(5)
    );
    let wanted = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or_default();
    for (name, [bare, layered], load) in servers.into_iter().filter(|it| it.0.contains(&wanted)) {
        for len in SIZES {
            let mut pairs = Vec::new();
            for _ in 0..ROUNDS {
                pairs.push((load(bare, len)?, load(layered, len)?));
            }
            pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
            let (bare, layered) = pairs[ROUNDS / 2];
            println!(
                "| {name} | {} KiB | {bare:.0} | {layered:.0} | {:.0}% |",
                len / 1024,
                100.0 * layered / bare
            );
        }
    }
    Ok(())
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}

fn start<F>(server: impl FnOnce(TcpListener) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = Result<(), BoxError>>,
{
    let (report, address) = mpsc::channel();
    thread::spawn(move || {
        runtime().block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            report.send(listener.local_addr()?)?;
            server(listener).await
        })
    });
    address.recv().expect("a free port")
}

async fn axum_server(
    listener: TcpListener,
    layer: Option<VerifyWebhookLayer>,
) -> Result<(), BoxError> {
    let mut app = Router::new().route("/", post(|_: Bytes| async {}));
    if let Some(layer) = layer {
        app = app.route_layer(layer);
    }
    Ok(axum::serve(listener, app.into_make_service()).await?)
}

/// The most that any verifying layer could keep of axum's rate.
async fn axum_floor(listener: TcpListener) -> Result<(), BoxError> {
    static KEYED: LazyLock<Hmac<Sha256>> = LazyLock::new(|| Hmac::new(&Default::default()));
    let hash = async |body: Bytes| drop(black_box(KEYED.clone().chain_update(body).finalize()));
    let app = Router::new()
        .route("/", post(hash))
        .route_layer(Identity::new());
    Ok(axum::serve(listener, app.into_make_service()).await?)
}

async fn hyper_server(
    listener: TcpListener,
    layer: Option<VerifyWebhookLayer>,
) -> Result<(), BoxError> {
    async fn receive(request: Request<impl Body>) -> Result<Response<Empty<Bytes>>, Infallible> {
        assert!(
            request
                .into_body()
                .collect()
                .await
                .map(|body| body.to_bytes())
                .is_ok()
        );
        Ok(Response::default())
    }
    let http = hyper::server::conn::http1::Builder::new();
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        match &layer {
            Some(layer) => tokio::spawn(http.serve_connection(
                stream,
                TowerToHyperService::new(layer.layer(service_fn(receive))),
            )),
            None => tokio::spawn(
                http.serve_connection(stream, TowerToHyperService::new(service_fn(receive))),
            ),
        };
    }
}

async fn tonic_server(
    listener: TcpListener,
    layer: Option<VerifyWebhookLayer>,
) -> Result<(), BoxError> {
    let (reporter, health) = tonic_health::server::health_reporter();
    for len in SIZES {
        reporter
            .set_service_status("x".repeat(len), tonic_health::ServingStatus::Serving)
            .await;
    }
    let router = match layer {
        Some(layer) => Server::builder().add_service(layer.named_layer(health)),
        None => Server::builder().add_service(health),
    };
    Ok(router
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?)
}

fn wrk(address: SocketAddr, len: usize) -> Result<f64, BoxError> {
    let mut script = tempfile::NamedTempFile::new()?;
    writeln!(
        script,
        "wrk.method = 'POST'\nwrk.body = string.rep('x', {len})"
    )?;
    for (name, value) in &Signer::new(SECRET)?.sign("msg_1", SystemTime::now(), "x".repeat(len))? {
        writeln!(script, "wrk.headers[{name:?}] = {value:?}")?;
    }
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        "-d1s",
        &format!("-c{CONNECTIONS}"),
        &format!("http://{address}/"),
        "-s",
    ])
    .arg(script.path());
    let report = String::from_utf8(
        wrk.output()
            .map_err(|error| format!("cannot run wrk: {error}"))?
            .stdout,
    )?;
    match report
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
    {
        Some(rate) if !report.contains("Non-2xx") => Ok(rate.trim().parse()?),
        _ => Err(report.into()),
    }
}

/// Each body follows its head by a turn of the executor, so that the layer has to wait for it.
fn late_bodies(address: SocketAddr, len: usize) -> Result<f64, BoxError> {
    let body = Bytes::from("x".repeat(len));
    let headers = Signer::new(SECRET)?.sign("msg_1", SystemTime::now(), &body)?;
    runtime().block_on(async {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new())
            .http2_only(true)
            .build(connector);
        rate(async || {
            let body = body.clone();
            let late = futures_util::stream::once(async {
                tokio::task::yield_now().await;
                Ok::<_, Infallible>(body)
            });
            let mut request = Request::post(format!("http://{address}/"))
                .body(axum::body::Body::from_stream(late))?;
            *request.headers_mut() = headers.clone();
            assert_eq!(client.request(request).await?.status(), 200);
            Ok(())
        })
        .await
    })
}

/// Calls a second, from concurrent callers.
async fn rate(call: impl AsyncFn() -> Result<(), BoxError>) -> Result<f64, BoxError> {
    let started = Instant::now();
    let caller = |_| async {
        let mut calls = 0.0;
        while started.elapsed() < Duration::from_secs(1) {
            call().await?;
            calls += 1.0;
        }
        Ok::<f64, BoxError>(calls)
    };
    let calls = futures_util::future::try_join_all((0..CONNECTIONS).map(caller)).await?;
    Ok(calls.iter().sum::<f64>() / started.elapsed().as_secs_f64())
}

/// The client signs for both servers, so that only the server's work differs.
fn grpc_calls(address: SocketAddr, len: usize) -> Result<f64, BoxError> {
    runtime().block_on(async {
        let channel = ServiceBuilder::new()
            .layer(SignWebhookLayer::new(Signer::new(SECRET)?))
            .map_request(|request: Request<BufferedBody>| request.map(tonic::body::Body::new))
            .service(
                Endpoint::from_shared(format!("http://{address}"))?
                    .connect()
                    .await?,
            );
        rate(async || {
            let service = "x".repeat(len);
            HealthClient::new(channel.clone())
                .check(HealthCheckRequest { service })
                .await?;
            Ok(())
        })
        .await
    })
}
