//! `WEBHOOK_SECRET=whsec_… cargo run --example tonic`, then the same with `-- client`
//!
//! A gRPC server whose `Events` service takes only signed calls while its health checks stay open,
//! and a client that signs. The same layer guards `POST /webhooks` on the same port.

mod common;

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use axum::{http::StatusCode, routing::post};
use futures_util::future::BoxFuture;
use http::uri::PathAndQuery;
use tonic::{
    Request, Response, Status,
    body::Body,
    server::NamedService,
    service::{LayerExt, Routes},
    transport::{Endpoint, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{BoxError, Service, ServiceBuilder, service_fn};
use tower_webhook::{
    SignWebhookLayer, Signer, Verified, VerifyWebhookLayer, middleware::BufferedBody,
};

#[derive(Clone, prost::Message)]
struct Text {
    #[prost(string, tag = "1")]
    text: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    match std::env::args().nth(1).as_deref() {
        None | Some("server") => server().await,
        Some("client") => client().await,
        Some(_) => common::exit("the argument is `server` or `client`"),
    }
}

async fn server() -> Result<(), BoxError> {
    let layer = VerifyWebhookLayer::new(common::verifier());
    let (_, health) = tonic_health::server::health_reporter();
    let routes = Routes::new(health).add_service(layer.named_layer(EventsServer));
    let webhooks = post(|| async { StatusCode::NO_CONTENT }).layer(layer);
    Server::builder()
        .accept_http1(true)
        .add_routes(
            routes
                .into_axum_router()
                .route("/webhooks", webhooks)
                .into(),
        )
        .serve_with_incoming(TcpIncoming::from(common::listen().await).with_nodelay(Some(true)))
        .await?;
    Ok(())
}

async fn deliver(request: Request<Text>) -> Result<Response<Text>, Status> {
    let id = request
        .extensions()
        .get()
        .and_then(Verified::id)
        .unwrap_or_default();
    let text = format!("received {:?} as {id}", request.get_ref().text);
    Ok(Response::new(Text { text }))
}

async fn client() -> Result<(), BoxError> {
    let signer = common::from_secret("WEBHOOK_SECRET", |secret| Signer::new(secret));
    let channel = Endpoint::from_shared(format!("http://{}", common::address()))?
        .connect()
        .await?;
    // The framed body is what is signed, and an interceptor never sees that; a layer does.
    let channel = ServiceBuilder::new()
        .layer(SignWebhookLayer::new(signer))
        .map_request(|request: http::Request<BufferedBody>| request.map(Body::new))
        .service(channel);

    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await?;
    let request = Request::new(Text {
        text: "hello".to_owned(),
    });
    let method = PathAndQuery::from_static("/example.Events/Deliver");
    let response: Response<Text> = client.unary(request, method, ProstCodec::default()).await?;
    println!("{}", response.get_ref().text);
    Ok(())
}

/// Stands in for the server that tonic would generate from a `.proto` file.
#[derive(Clone)]
struct EventsServer;

impl NamedService for EventsServer {
    const NAME: &str = "example.Events";
}

impl Service<http::Request<BufferedBody>> for EventsServer {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<BufferedBody>) -> Self::Future {
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        Box::pin(async move { Ok(grpc.unary(service_fn(deliver), request).await) })
    }
}
