//! axum and hyper, over HTTP/1 and HTTP/2.

use std::{convert::Infallible, net::SocketAddr, rc::Rc, time::Duration};

use axum::{Router, routing::post};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Version};
use http_body_util::BodyExt;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};
use tower::{Layer, ServiceBuilder, service_fn};
use tower_webhook::{VerifyWebhookLayer, middleware::BufferedBody};

use crate::support::{body::*, wire::*, *};

const CAP: usize = 30_000;

/// axum, and hyper with a boxed response body.
async fn servers(layer: VerifyWebhookLayer) -> [SocketAddr; 2] {
    let layer = layer.max_body_size(CAP);
    let boxed = ServiceBuilder::new()
        .map_response(|response: http::Response<_>| response.map(BodyExt::boxed))
        .service_fn(echo);
    let service = TowerToHyperService::new(layer.layer(boxed));
    let (listener, hyper) = listener().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = service.clone();
            tokio::spawn(async move {
                auto::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await
            });
        }
    });
    [
        serve(
            Router::new()
                .route("/webhooks", post(|body: Bytes| async { body }))
                .route_layer(layer),
        )
        .await,
        hyper,
    ]
}

async fn each_way(
    layer: VerifyWebhookLayer,
    request: impl Fn() -> Request<TestBody>,
    expected: (u16, &str),
) {
    for address in servers(layer).await {
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let mut request = request();
            *request.version_mut() = version;
            assert_eq!(
                status_and_text(&send_to(address, request).await),
                expected,
                "{version:?}"
            );
        }
    }
}

#[tokio::test]
async fn whole_chunked_paced_and_oversized_bodies() {
    let (body, oversized) = ("x".repeat(CAP), "x".repeat(CAP + 1));
    let whole =
        |body: &str| signed(body).map(|body| body.map_err(|never| match never {}).boxed_unsync());
    each_way(layer(), || whole(&body), (200, &body)).await;
    each_way(
        layer(),
        || signed(&body).map(|_| in_frames(&body, 700)),
        (200, &body),
    )
    .await;
    each_way(
        layer(),
        || signed(&body).map(|_| paced(&body, 4000)),
        (200, &body),
    )
    .await;
    each_way(
        layer(),
        || signed("other").map(|_| paced(&body, 4000)),
        (400, "no_matching_signature"),
    )
    .await;
    each_way(layer(), || whole(&oversized), (413, "body_too_large")).await;
    each_way(
        layer(),
        || signed(&oversized).map(|_| paced(&oversized, 4000)),
        (413, "body_too_large"),
    )
    .await;
}

#[tokio::test]
async fn a_stalled_body() {
    let layer = layer().deadline(Duration::from_millis(50));
    each_way(
        layer,
        || signed("{}").map(|_| stalling_after("{")),
        (408, "body_timeout"),
    )
    .await;
}

async fn read_answer(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn a_sender_that_reads_only_after_its_upload_gets_the_reason() {
    for address in servers(layer()).await {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let stale = with_header(signed(""), "webhook-timestamp", "1");
        stream
            .write_all(raw_head(&stale, "connection: close\r\ncontent-length: 20000").as_bytes())
            .await
            .unwrap();
        for _ in 0..10 {
            sleep(Duration::from_millis(5)).await;
            stream.write_all(&[b'x'; 2000]).await.unwrap();
        }
        assert!(
            read_answer(stream)
                .await
                .ends_with("\r\n\r\ntimestamp_too_old")
        );
    }
}

#[tokio::test]
async fn a_body_that_nobody_wants_is_not_waited_for() {
    for address in servers(layer().deadline(Duration::MAX)).await {
        for framing in [
            "content-length: 1125899906842624",
            "expect: 100-continue\r\ncontent-length: 30001",
        ] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream
                .write_all(
                    raw_head(&signed(""), &format!("connection: close\r\n{framing}")).as_bytes(),
                )
                .await
                .unwrap();
            assert!(read_answer(stream).await.starts_with("HTTP/1.1 413"));
        }
        let mut stream = TcpStream::connect(address).await.unwrap();
        let stale = with_header(signed("{}"), "webhook-timestamp", "1");
        let head = raw_head(
            &stale,
            "connection: close\r\nexpect: 100-continue\r\ncontent-length: 2",
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        assert!(read_answer(stream).await.starts_with("HTTP/1.1 400"));
    }
}

#[tokio::test]
async fn a_client_that_waits_is_not_asked_for_a_small_body_after_a_refused_head() {
    for address in servers(layer()).await {
        let stale = with_header(signed(""), "webhook-timestamp", "1");
        let framing = "connection: close\r\nexpect: 100-continue\r\ncontent-length: 2";
        let mut stream = TcpStream::connect(address).await.unwrap();
        let head = raw_head(&stale, framing);
        stream.write_all(head.as_bytes()).await.unwrap();
        assert!(read_answer(stream).await.starts_with("HTTP/1.1 400"));
    }
}

#[tokio::test]
async fn a_body_that_is_cut_off_never_passes() {
    let (report, mut reasons) = tokio::sync::mpsc::unbounded_channel();
    let layer = layer().on_rejection(move |rejection| {
        report.send(rejection.reason().as_str()).unwrap();
        http::Response::new("")
    });
    for address in servers(layer).await {
        // What did arrive is signed, so only the cut can refuse it.
        for (framing, sent) in [
            ("content-length: 5", "{}"),
            ("transfer-encoding: chunked", "2\r\n{}\r\n"),
        ] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream
                .write_all((raw_head(&signed("{}"), framing) + sent).as_bytes())
                .await
                .unwrap();
            stream.shutdown().await.unwrap();
            assert_eq!(reasons.recv().await, Some("body_unreadable"));
        }
    }
}

#[tokio::test]
async fn a_handler_need_not_be_send() {
    let local = Rc::new(());
    let handler = service_fn(|request: Request<BufferedBody>| {
        let local = local.clone();
        async move { Ok::<_, Infallible>((echo(request).await?, local).0) }
    });
    let service = TowerToHyperService::new(layer().layer(handler));
    let (listener, address) = listener().await;
    for (request, status) in [
        (signed("{}"), 200),
        (signed("other").map(|_| "{}".into()), 400),
    ] {
        let server = async {
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            hyper::server::conn::http1::Builder::new()
                .keep_alive(false)
                .serve_connection(stream, &service)
                .await
                .unwrap();
        };
        assert_eq!(
            tokio::join!(server, send_to(address, request)).1.status(),
            status
        );
    }
}

#[tokio::test]
async fn an_http2_stream_that_is_reset_never_passes() {
    let arrived = std::sync::Arc::new(tokio::sync::Notify::new());
    let on_arrival = arrived.clone();
    let clock = move || {
        on_arrival.notify_one();
        std::time::SystemTime::now()
    };
    let (report, mut reasons) = tokio::sync::mpsc::unbounded_channel();
    let layer = VerifyWebhookLayer::new(verifier().clock(clock)).on_rejection(move |rejection| {
        report.send(rejection.reason().as_str()).unwrap();
        http::Response::new("")
    });
    let (listener, tonic) = listener().await;
    let router = tonic::transport::Server::builder()
        .layer(layer.clone())
        .add_service(tonic_health::server::health_reporter().1);
    tokio::spawn(router.serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)));
    let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .http2_only(true)
        .build_http();
    for address in servers(layer).await.into_iter().chain([tonic]) {
        let arrived = arrived.clone();
        let reset = stream::once(async move {
            arrived.notified().await;
            Err(std::io::Error::other("reset"))
        });
        // What did arrive is signed, so only the reset can refuse it.
        let body = streamed(stream::iter([Ok(Bytes::from("{}"))]).chain(reset));
        let request =
            signed_by(&signer(), &format!("http://{address}/webhooks"), "{}").map(|_| body);
        assert!(client.request(request).await.is_err());
        let reason = tokio::time::timeout(Duration::from_secs(10), reasons.recv()).await;
        assert_eq!(reason, Ok(Some("body_unreadable")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_upload_of_a_burst_past_the_budget_reads_its_answer() {
    const LEN: usize = 1 << 20;
    let app = Router::new().route("/webhooks", post(|| async {}));
    let address = serve(app.route_layer(layer().memory_budget(4 * LEN))).await;
    let head = raw_head(&signed(vec![0; LEN]), &format!("content-length: {LEN}"));
    let mut uploads = Vec::new();
    for _ in 0..40 {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.write_all(&vec![0; LEN / 2]).await.unwrap();
        uploads.push(stream);
    }
    let mut statuses = std::collections::BTreeSet::new();
    for mut stream in uploads {
        stream.write_all(&vec![0; LEN / 2]).await.unwrap();
        let mut line = [0; 12];
        stream.read_exact(&mut line).await.unwrap();
        statuses.insert(String::from_utf8_lossy(&line[9..]).into_owned());
    }
    assert_eq!(Vec::from_iter(statuses), ["200", "503"]);
}
