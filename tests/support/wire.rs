//! HTTP over real sockets on loopback.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response, Version};
use http_body::Body;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpListener;
use tower::BoxError;

pub(crate) async fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub(crate) async fn serve(app: axum::Router) -> SocketAddr {
    let (listener, address) = listener().await;
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// Sends a request, whose URI is only a path, over a new connection in the request's HTTP version.
pub(crate) async fn send_to<B>(address: SocketAddr, mut request: Request<B>) -> Response<Bytes>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    *request.uri_mut() = format!("http://{address}{}", request.uri()).parse().unwrap();
    let client = Client::builder(TokioExecutor::new()).http2_only(request.version() == Version::HTTP_2).build_http();
    super::collected(client.request(request).await.unwrap()).await
}

/// An HTTP/1.1 request's head, with `framing` as its last header line.
pub(crate) fn raw_head<B>(request: &Request<B>, framing: &str) -> String {
    let headers = request.headers().iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    let headers: String = headers.collect();
    format!("{} {} HTTP/1.1\r\nhost: localhost\r\n{headers}{framing}\r\n\r\n", request.method(), request.uri())
}
