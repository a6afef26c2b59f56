//! The layer in each framework that verification supports. tonic has a file of its own.

use std::{convert::Infallible, net::SocketAddr};

use axum::{
    Extension, Json, Router,
    handler::Handler,
    middleware::{Next, from_fn},
    routing::post,
};
use bytes::Bytes;
use http::{Response, StatusCode, Version};
use http_body_util::Full;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use tower::{BoxError, ServiceBuilder};
use tower_http::{
    compression::CompressionLayer, cors::CorsLayer, decompression::RequestDecompressionLayer,
    limit::RequestBodyLimitLayer, timeout::TimeoutLayer, trace::TraceLayer,
};
use tower_webhook::{dedupe::DedupeLayer, delivery::DeliveryKey};

use crate::{
    fixture::{Backend, LONG, delivery, summary},
    support::{layer, wire, with_header},
};

async fn dedupe() -> DedupeLayer {
    Backend::memory().dedupe().await.0
}

async fn assert_handles_once(address: SocketAddr) {
    for (id, version) in [("a", Version::HTTP_11), ("b", Version::HTTP_2)] {
        for expected in ["200 handled", "200"] {
            let mut request = with_header(
                delivery(id, r#""handled""#),
                "content-type",
                "application/json",
            );
            *request.version_mut() = version;
            assert_eq!(summary(&wire::send_to(address, request).await), expected);
        }
    }
}

async fn handle(_: Extension<DeliveryKey>, Json(text): Json<String>) -> String {
    text
}

#[tokio::test]
async fn axum() {
    let at = |route| Router::new().route("/webhooks", route);
    let between = from_fn(|request, next: Next| next.run(request));
    for app in [
        at(post(handle)).layer(dedupe().await).layer(layer()),
        at(post(handle))
            .route_layer(dedupe().await)
            .route_layer(between)
            .route_layer(layer()),
        at(post(handle)).route_layer(ServiceBuilder::new().layer(layer()).layer(dedupe().await)),
        at(post(handle).layer((layer(), dedupe().await))),
        at(post(handle.layer(dedupe().await).layer(layer()))),
    ] {
        assert_handles_once(wire::serve(app).await).await;
    }
}

/// Serves verification, the given layers and a handler with hyper, and checks them.
macro_rules! with_hyper {
    ($($layer:expr),+) => {
        let service = ServiceBuilder::new()
            .layer(layer())
            $(.layer($layer))+
            .service_fn(|_| async { Ok::<_, Infallible>(Response::new(Full::new(Bytes::from("handled")))) });
        let (listener, address) = wire::listener().await;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = TowerToHyperService::new(service.clone());
                tokio::spawn(async move {
                    let served: Result<(), BoxError> =
                        Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
                    drop(served);
                });
            }
        });
        assert_handles_once(address).await;
    };
}

macro_rules! on_either_side {
    ($($name:ident: $layer:expr,)+) => {$(
        #[tokio::test]
        async fn $name() {
            with_hyper!($layer, dedupe().await);
            with_hyper!(dedupe().await, $layer);
        }
    )+};
}

on_either_side! {
    trace: TraceLayer::new_for_http(),
    timeout: TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, LONG),
    cors: CorsLayer::new(),
    body_limit: RequestBodyLimitLayer::new(1024),
    decompression: RequestDecompressionLayer::new(),
    compression: CompressionLayer::new(),
    buffer: tower::buffer::BufferLayer::new(4),
    concurrency_limit: tower::limit::ConcurrencyLimitLayer::new(1),
    load_shed: tower::load_shed::LoadShedLayer::new(),
}
