//! tonic, over real sockets.

use std::net::SocketAddr;

use http::Request;
use tonic::{
    Code, Status,
    body::Body,
    service::{LayerExt, interceptor::InterceptedService},
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tonic_health::{
    pb::{HealthCheckRequest, health_client::HealthClient},
    server::health_reporter,
};
use tower::ServiceBuilder;
use tower_webhook::{SignWebhookLayer, Signer, Verified, middleware::BufferedBody};

use crate::support::{wire::*, *};

macro_rules! start {
    ($router:expr) => {{
        let (listener, address) = listener().await;
        tokio::spawn($router.serve_with_incoming(TcpIncoming::from(listener)));
        address
    }};
}

fn channel(address: SocketAddr) -> Channel {
    Endpoint::from_shared(format!("http://{address}"))
        .unwrap()
        .connect_lazy()
}

/// A unary call and a server stream, signed with `secret`.
async fn call(address: SocketAddr, secret: &str, service: &str) -> Result<(), (Code, String)> {
    let signing = ServiceBuilder::new()
        .layer(SignWebhookLayer::new(Signer::new(secret).unwrap()))
        .map_request(|request: Request<BufferedBody>| request.map(Body::new));
    let mut client = HealthClient::new(signing.service(channel(address)));
    let request = || HealthCheckRequest {
        service: service.to_owned(),
    };
    client.check(request()).await.map_err(describe)?;
    assert!(
        client
            .watch(request())
            .await
            .unwrap()
            .into_inner()
            .message()
            .await
            .unwrap()
            .is_some()
    );
    Ok(())
}

fn describe(status: Status) -> (Code, String) {
    (status.code(), status.message().to_owned())
}

#[tokio::test]
async fn each_placement_takes_signed_calls_and_gives_others_a_status() {
    let (_reporter, health) = health_reporter();
    let layer = layer().max_body_size(100);
    let require_proof = |request: tonic::Request<()>| match request.extensions().get::<Verified>() {
        Some(_) => Ok(request),
        None => Err(Status::internal("not verified")),
    };
    for address in [
        start!(
            Server::builder()
                .layer(layer.clone())
                .add_service(health.clone())
        ),
        start!(Server::builder().add_service(layer.named_layer(health.clone()))),
        start!(
            Server::builder()
                .add_service(layer.named_layer(InterceptedService::new(health, require_proof)))
        ),
    ] {
        assert_eq!(call(address, SECRET, "").await, Ok(()));
        assert_eq!(
            call(address, OTHER_SECRET, "").await,
            Err((Code::Unauthenticated, "no_matching_signature".into()))
        );
        assert_eq!(
            call(address, SECRET, &"x".repeat(150)).await,
            Err((Code::ResourceExhausted, "body_too_large".into()))
        );
        let unsigned = HealthClient::new(channel(address))
            .check(HealthCheckRequest::default())
            .await;
        assert_eq!(
            describe(unsigned.unwrap_err()),
            (Code::Unauthenticated, "missing_headers".into())
        );
    }
}

#[tokio::test]
async fn a_message_may_come_in_pieces_but_its_stream_must_end() {
    let (_reporter, health) = health_reporter();
    let address = start!(
        Server::builder()
            .layer(layer().deadline(std::time::Duration::from_secs(1)))
            .add_service(health)
    );
    let empty_message = [0; 5];
    for (body, status) in [
        (body::in_frames(empty_message, 1), None),
        (body::paced(empty_message, 1), None),
        (body::stalling_after(empty_message.to_vec()), Some("4")),
    ] {
        let request =
            signed_by(&signer(), "/grpc.health.v1.Health/Check", empty_message).map(|_| body);
        let request = with_header(request, "te", "trailers");
        let mut request = with_header(request, "content-type", "application/grpc");
        *request.version_mut() = http::Version::HTTP_2;
        let response = send_to(address, request).await;
        assert_eq!(
            response
                .headers()
                .get("grpc-status")
                .map(|value| value.to_str().unwrap()),
            status
        );
        assert_eq!(response.body().is_empty(), status.is_some());
    }
}

#[tokio::test]
async fn only_a_true_grpc_call_is_refused_with_200() {
    use http::Version;

    let down =
        tower_webhook::Verifier::per_tenant(tower_webhook::scheme::Scheme::standard(), |_| async {
            Err("down")
        });
    let layer = tower_webhook::VerifyWebhookLayer::new(down.unwrap());
    let failed = (503, "key_lookup_failed");
    for (version, method, content_type, te, expected, grpc_status) in [
        (
            Version::HTTP_2,
            "POST",
            "Application/gRPC+proto",
            "trailers",
            (200, ""),
            Some("14"),
        ),
        (
            Version::HTTP_11,
            "POST",
            "application/grpc",
            "trailers",
            failed,
            Some("14"),
        ),
        (
            Version::HTTP_2,
            "POST",
            "application/grpc",
            "",
            failed,
            Some("14"),
        ),
        (
            Version::HTTP_2,
            "GET",
            "application/grpc",
            "trailers",
            failed,
            Some("14"),
        ),
        (
            Version::HTTP_2,
            "POST",
            "application/grpc-web+proto",
            "trailers",
            failed,
            Some("14"),
        ),
        (
            Version::HTTP_2,
            "POST",
            "application/grpcish",
            "trailers",
            failed,
            None,
        ),
    ] {
        let mut request = with_header(
            with_header(signed(""), "content-type", content_type),
            "te",
            te,
        );
        (*request.version_mut(), *request.method_mut()) = (version, method.parse().unwrap());
        let response = send(&layer, request).await;
        assert_eq!(
            status_and_text(&response),
            expected,
            "{version:?} {method} {content_type}"
        );
        let header = |name| response.headers().get(name).map(|it| it.to_str().unwrap());
        assert_eq!(header("grpc-status"), grpc_status);
        assert_eq!(
            header("grpc-message"),
            grpc_status.and(Some("key_lookup_failed"))
        );
    }
}
