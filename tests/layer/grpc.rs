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

#[cfg(feature = "tokio")]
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
async fn our_own_faults_are_unavailable_in_each_flavour_of_grpc() {
    let verifier =
        tower_webhook::Verifier::per_tenant(tower_webhook::scheme::Scheme::standard(), |_| async {
            Err("down")
        });
    let layer = tower_webhook::VerifyWebhookLayer::new(verifier.unwrap());
    for (sent, answered) in [
        ("Application/gRPC+proto", "application/grpc"),
        ("application/grpc-web+proto", "application/grpc-web"),
    ] {
        let response = send(&layer, with_header(signed(""), "content-type", sent)).await;
        assert_eq!(status_and_text(&response), (200, ""));
        assert_eq!(
            ["content-type", "grpc-status", "grpc-message"].map(|name| &response.headers()[name]),
            [answered, "14", "key_lookup_failed"]
        );
    }
}
