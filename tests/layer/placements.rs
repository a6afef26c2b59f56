//! Everywhere that the layer must compile and run. `docs/frameworks.md` has those that need help.

use std::{collections::HashMap, convert::Infallible, fmt::Debug, io::Write, time::Duration};

use axum::{
    Extension, Form, Json, Router,
    body::Body,
    extract::Request,
    handler::Handler,
    middleware::{Next, from_fn},
    routing::post,
};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::{
    compression::CompressionLayer, cors::CorsLayer, decompression::RequestDecompressionLayer,
    limit::RequestBodyLimitLayer, timeout::TimeoutLayer, trace::TraceLayer,
};
use tower_webhook::Verified;

use crate::support::*;

/// Spawning proves that the stack's future is `Send`, which is where boxed futures fail.
async fn check<S, B>(name: &str, service: S)
where
    S: Service<
            http::Request<Full<Bytes>>,
            Response = Response<B>,
            Error: Debug + Send,
            Future: Send,
        > + Clone
        + Send
        + 'static,
    B: http_body::Body<Error: Debug> + Send + 'static,
{
    let forged = signed("other").map(|_| "{}".into());
    for (request, expected) in [
        (signed("{}"), (200, "{}")),
        (forged, (400, "no_matching_signature")),
    ] {
        let response = tokio::spawn(service.clone().oneshot(request))
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            status_and_text(&collected(response).await),
            expected,
            "{name}"
        );
    }
}

async fn bytes(Extension(_): Extension<Verified>, body: Bytes) -> Bytes {
    body
}

async fn pass(request: Request, next: Next) -> Response<Body> {
    next.run(request).await
}

#[tokio::test]
async fn axum() {
    let routed = |route| Router::new().route("/webhooks", route);
    let app = || routed(post(bytes));
    check("Router::layer", app().layer(layer())).await;
    check("Router::route_layer", app().route_layer(layer())).await;
    check("MethodRouter::layer", routed(post(bytes).layer(layer()))).await;
    check("Handler::layer", routed(post(bytes.layer(layer())))).await;
    check(
        "nested",
        Router::new().nest(
            "/webhooks",
            Router::new().route("/", post(bytes)).route_layer(layer()),
        ),
    )
    .await;
    check("from_fn inside", app().layer(from_fn(pass)).layer(layer())).await;
    check(
        "from_fn outside",
        app().layer(ServiceBuilder::new().layer(from_fn(pass)).layer(layer())),
    )
    .await;
}

#[tokio::test]
async fn axums_extractors() {
    type Fields = HashMap<String, String>;
    let json = post(|Json(fields): Json<Fields>| async move { fields["a"].clone() });
    let form = post(|Form(fields): Form<Fields>| async move { fields["a"].clone() });
    for (route, content_type, body) in [
        (json, "application/json", r#"{"a":"b"}"#),
        (form, "application/x-www-form-urlencoded", "a=b"),
    ] {
        let app = Router::new().route("/webhooks", route).route_layer(layer());
        let response = app
            .clone()
            .oneshot(with_header(signed(body), "content-type", content_type))
            .await
            .unwrap();
        assert_eq!(status_and_text(&collected(response).await), (200, "b"));
        assert_eq!(
            app.oneshot(Request::new(Body::empty()))
                .await
                .unwrap()
                .status(),
            404
        );
    }
}

async fn any_body(
    request: http::Request<impl http_body::Body<Error: Debug>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(
        request
            .into_body()
            .collect()
            .await
            .unwrap()
            .to_bytes()
            .into(),
    ))
}

#[tokio::test]
async fn inside_and_outside_of_tower_and_tower_http() {
    macro_rules! both_sides {
        ($($other:expr),* $(,)?) => {$(
            check(stringify!($other), ServiceBuilder::new().layer(layer()).layer($other).service_fn(any_body)).await;
            check(stringify!($other), ServiceBuilder::new().layer($other).layer(layer()).service_fn(any_body)).await;
        )*};
    }
    both_sides!(
        TraceLayer::new_for_http(),
        TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, Duration::from_secs(30)),
        tower::timeout::TimeoutLayer::new(Duration::from_secs(30)),
        CorsLayer::permissive(),
        RequestBodyLimitLayer::new(1024),
        RequestDecompressionLayer::new(),
        CompressionLayer::new(),
        tower::buffer::BufferLayer::new(4),
        tower::limit::ConcurrencyLimitLayer::new(1),
        tower::load_shed::LoadShedLayer::new(),
    );
}

#[tokio::test]
async fn the_order_of_decompression_decides_which_bytes_are_verified() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(b"{}").unwrap();
    let wire = encoder.finish().unwrap();
    let request = |signed_bytes: &[u8]| {
        with_header(
            signed(signed_bytes).map(|_| Full::<Bytes>::from(wire.clone())),
            "content-encoding",
            "gzip",
        )
    };
    let wire_first = ServiceBuilder::new()
        .layer(layer())
        .layer(RequestDecompressionLayer::new())
        .service_fn(any_body);
    let plain_first = ServiceBuilder::new()
        .layer(RequestDecompressionLayer::new())
        .layer(layer())
        .service_fn(any_body);
    for (signed_bytes, statuses) in [(&wire[..], [200, 400]), (b"{}", [400, 200])] {
        let wire_first = wire_first
            .clone()
            .oneshot(request(signed_bytes))
            .await
            .unwrap();
        let plain_first = plain_first
            .clone()
            .oneshot(request(signed_bytes))
            .await
            .unwrap();
        assert_eq!([wire_first.status(), plain_first.status()], statuses);
    }
}
