//! gRPC, whose failures are HTTP 200.

use std::{convert::Infallible, io, net::SocketAddr};

use axum::{Router, routing::post_service};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, Response, uri::PathAndQuery};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::{
    Code, Status,
    transport::{Endpoint, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_webhook::middleware::BufferedBody;

use crate::{
    fixture::{Backend, Counter, delivery, states},
    support::{layer, wire, with_header},
};

#[derive(Clone, prost::Message)]
struct Text {
    #[prost(string, tag = "1")]
    text: String,
}

/// Calls as a tonic client does, always under the id `a`.
async fn call(address: SocketAddr) -> Result<String, Code> {
    let channel = Endpoint::from_shared(format!("http://{address}"))
        .unwrap()
        .connect()
        .await
        .unwrap();
    // An empty message is five zero bytes on the wire.
    let signed = delivery("a", [0; 5]).headers().clone();
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let mut request = tonic::Request::new(Text::default());
    *request.metadata_mut() = tonic::metadata::MetadataMap::from_headers(signed);
    let method = PathAndQuery::from_static("/test.Events/Deliver");
    let response: Result<tonic::Response<Text>, _> =
        client.unary(request, method, ProstCodec::default()).await;
    response
        .map(|response| response.into_inner().text)
        .map_err(|status| status.code())
}

#[tokio::test]
async fn a_tonic_call_counts_only_once_its_status_is_ok() {
    let attempts = Counter::default();
    let events = service_fn(move |request: Request<axum::body::Body>| {
        let attempt = attempts.add();
        let deliver = service_fn(move |_: tonic::Request<Text>| async move {
            let item = match attempt {
                0 => return Err(Status::internal("in the headers")),
                1 => Err(Status::aborted("in the trailers")),
                _ => Ok(Text {
                    text: format!("attempt {attempt}"),
                }),
            };
            Ok(tonic::Response::new(stream::iter([item])))
        });
        async move {
            let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
            Ok::<_, Infallible>(grpc.server_streaming(deliver, request).await)
        }
    });
    let routes = Router::new().route("/test.Events/Deliver", post_service(events));
    let (listener, address) = wire::listener().await;
    let layers = ServiceBuilder::new()
        .layer(layer())
        .layer(Backend::memory().dedupe().await.0);
    let server = Server::builder().layer(layers).add_routes(routes.into());
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    assert_eq!(call(address).await, Err(Code::Internal));
    assert_eq!(call(address).await, Err(Code::Aborted));
    assert_eq!(call(address).await.as_deref(), Ok("attempt 2"));
    assert_eq!(call(address).await.as_deref(), Ok(""));
}

#[tokio::test]
async fn a_tonic_client_takes_the_inboxes_answers() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    let address = wire::serve(Router::new().fallback_service(inbox).layer(layer())).await;
    assert_eq!(call(address).await.as_deref(), Ok(""));
    assert_eq!(states(&store).await, [1, 0, 0, 0]);
    backend.sql("DROP TABLE tower_webhook_keys").await;
    assert_eq!(call(address).await, Err(Code::Unavailable));
}

#[tokio::test]
async fn only_a_response_that_ends_in_ok_is_done_and_each_goes_out_unchanged() {
    const MESSAGE: &[u8] = b"\0\0\0\0\x0egrpc-status:0\n";
    let web = |status: &str| [b"\x80\0\0\0\x10grpc-status: ", status.as_bytes(), b"\r\n"].concat();
    let text = |bytes: &[u8]| BASE64_STANDARD.encode(bytes).into_bytes();
    let huge = vec![0; 17 * 1024 * 1024];
    for (case, content_type, chunks, trailer, is_done) in [
        (
            "ok",
            "application/grpc",
            vec![MESSAGE.to_vec()],
            Some("0"),
            true,
        ),
        (
            "failed after a message",
            "application/grpc",
            vec![MESSAGE.to_vec()],
            Some("13"),
            false,
        ),
        (
            "no status",
            "application/grpc",
            vec![MESSAGE.to_vec()],
            None,
            false,
        ),
        (
            "too large to hold",
            "application/grpc",
            vec![huge, MESSAGE.to_vec()],
            Some("0"),
            false,
        ),
        (
            "web, ok",
            "application/grpc-web",
            vec![MESSAGE.to_vec(), web("0")],
            None,
            true,
        ),
        (
            "web, failed",
            "application/grpc-web",
            vec![MESSAGE.to_vec(), web("2")],
            None,
            false,
        ),
        (
            "text, ok",
            "application/grpc-web-text",
            vec![text(MESSAGE), text(&web("0"))],
            None,
            true,
        ),
        (
            "text, failed",
            "application/grpc-web-text",
            vec![text(MESSAGE), text(&web("2"))],
            None,
            false,
        ),
    ] {
        let (runs, sent) = (Counter::default(), chunks.concat());
        let trailers = trailer.map(|status| {
            HeaderMap::from_iter([("grpc-status".parse().unwrap(), status.parse().unwrap())])
        });
        let (counted, sent_trailers) = (runs.clone(), trailers.clone());
        let handler = service_fn(move |_: Request<BufferedBody>| {
            counted.add();
            let data = chunks
                .iter()
                .map(|chunk| Frame::data(Bytes::from(chunk.clone())));
            let frames: Vec<_> = data
                .chain(trailers.clone().map(Frame::trailers))
                .map(Ok::<_, io::Error>)
                .collect();
            let response = Response::builder().header("content-type", content_type);
            std::future::ready(response.body(StreamBody::new(stream::iter(frames))))
        });
        let service = layer().layer(Backend::memory().dedupe().await.0.layer(handler));
        let request = || with_header(delivery("a", ""), "content-type", content_type);
        let first = service
            .clone()
            .oneshot(request())
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        assert_eq!(first.trailers(), sent_trailers.as_ref(), "{case}");
        assert!(first.to_bytes() == sent, "{case}");
        let second = service
            .oneshot(request())
            .await
            .unwrap()
            .collect()
            .await
            .unwrap()
            .to_bytes();
        assert_eq!(runs.get(), if is_done { 1 } else { 2 }, "{case}");
        let acknowledgement = b"\0\0\0\0\0\x80\0\0\0\x0fgrpc-status:0\r\n";
        match case {
            "web, ok" => assert_eq!(second, acknowledgement[..]),
            "text, ok" => assert_eq!(second, text(acknowledgement)),
            _ => {}
        }
    }
}
