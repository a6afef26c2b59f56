//! The services, futures and bodies behind the layers. Most programs never name them.
//!
//! # Five placements that need an adapter
//!
//! The inner service gets `Request<BufferedBody>`, and is cloned for each request. This code also uses
//! the crates `http`, `http-body` and `tower`, with its features `buffer` and `util`.
//!
//! ```rust,no_run
//! use std::convert::Infallible;
//! use axum::{Router, ServiceExt, body::Body, middleware::{Next, from_fn}, response::IntoResponse};
//! use http::{Request, Response};
//! use tower::{ServiceBuilder, service_fn};
//! use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody};
//! # fn takes_hyper_requests(_: impl tower::Service<Request<hyper::body::Incoming>>) {}
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let layer = VerifyWebhookLayer::new(Verifier::new(Signer::generate_secret()?)?);
//!
//! // 1. `from_fn` inside the same `ServiceBuilder` wants axum's body.
//! async fn audit(request: Request<Body>, next: Next) -> Response<Body> {
//!     next.run(request).await
//! }
//! let stack = ServiceBuilder::new()
//!     .layer(layer.clone())
//!     .map_request(|request: Request<BufferedBody>| request.map(Body::new))
//!     .layer(from_fn(audit));
//! let app: Router = Router::new().layer(stack);
//!
//! // 2. `option_layer` wants one response type from both of its arms.
//! let optional = ServiceBuilder::new().map_response(IntoResponse::into_response).layer(layer.clone());
//! let app = app.layer(tower::util::option_layer(Some(optional)));
//!
//! // 3. A handler that was written for `Request<Incoming>` takes any body instead.
//! async fn handler<B: http_body::Body>(request: Request<B>) -> Result<Response<String>, Infallible> {
//!     Ok(Response::default())
//! }
//! takes_hyper_requests(ServiceBuilder::new().layer(layer.clone()).service_fn(handler));
//!
//! // 4. A service that is not `Clone` goes behind a buffer.
//! let state = std::sync::Mutex::new(0);
//! let not_clone = service_fn(move |request: Request<BufferedBody>| {
//!     let _ = &state;
//!     handler(request)
//! });
//! takes_hyper_requests(ServiceBuilder::new().layer(layer.clone()).buffer(64).service(not_clone));
//!
//! // 5. `axum::serve` on a wrapped router wants axum's body back, and an explicit request type.
//! let wrapped = ServiceBuilder::new().map_response(IntoResponse::into_response).layer(layer).service(app);
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
//! axum::serve(listener, ServiceExt::<Request<Body>>::into_make_service(wrapped)).await?;
//! # Ok(()) }
//! ```

mod admission;
mod body;
pub(crate) mod budget;
mod buffer;
mod config;
mod future;
pub(crate) mod layer;
pub(crate) mod report;
pub(crate) mod response;
mod service;
pub(crate) mod signing;

pub use body::{BufferedBody, ResponseBody};
pub use future::VerifyFuture;
pub use service::VerifyWebhook;
pub use signing::{SignFuture, SignWebhook};
