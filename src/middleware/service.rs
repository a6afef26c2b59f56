//! [`VerifyWebhook`], the service of the verifying layer.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::{
    body::{BufferedBody, ResponseBody},
    config::Config,
    future::VerifyFuture,
};

/// The service that [`VerifyWebhookLayer`](crate::VerifyWebhookLayer) makes.
///
/// A rejection is a response, never an error. It is always ready: a clone of the inner service is
/// readied only once a request is verified.
///
/// A gRPC request is refused with a gRPC status: `UNAUTHENTICATED` for a failed check,
/// `RESOURCE_EXHAUSTED` for size, `DEADLINE_EXCEEDED` for time and `UNAVAILABLE` for a 5xx. A true
/// gRPC call, which is a POST over HTTP/2 with `te: trailers`, gets that with the HTTP status 200.
/// gRPC-Web and other requests with a gRPC content type get the same headers with the real status.
///
/// ```
/// use std::convert::Infallible;
/// use http::{Request, Response};
/// use tower::{Layer, ServiceExt, service_fn};
/// use tower_webhook::{Reason, Rejection, Signer, Verifier, VerifyWebhookLayer};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let handler = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
/// let service = VerifyWebhookLayer::new(Verifier::new(Signer::generate_secret()?)?).layer(handler);
///
/// let response = service.oneshot(Request::new(String::from("unsigned"))).await?;
/// let rejection = response.extensions().get::<Rejection>();
/// assert_eq!(rejection.map(Rejection::reason), Some(Reason::MissingHeaders));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct VerifyWebhook<S> {
    pub(super) inner: S,
    pub(super) config: Arc<Config>,
}

impl<S> VerifyWebhook<S> {
    /// Returns a reference to the inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Returns a mutable reference to the inner service, which is cloned for each request.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Consumes `self` and returns the inner service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S, B, R> Service<Request<B>> for VerifyWebhook<S>
where
    S: Service<Request<BufferedBody>, Response = Response<R>> + Clone,
    B: Body,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = VerifyFuture<S, B>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        VerifyFuture::new(self.config.clone(), self.inner.clone(), request)
    }
}
