//! The layer that signs a client's requests.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::SystemTime,
};

use http::{Request, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, combinators::Collect};
use pin_project_lite::pin_project;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{body::BufferedBody, call::Call};
use crate::{
    scheme::Encoding,
    sign::{generate::random_bytes, signer::Signer},
};

/// Signs each request of a client, such as hyper's or a tonic channel.
///
/// It reads the whole body first, so a request stream must end. A request that has the scheme's id
/// header keeps that id, which is how to repeat a delivery; any other gets a random one.
///
/// ```
/// use tower::ServiceBuilder;
/// use tower_webhook::{SignWebhookLayer, Signer, middleware::BufferedBody};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # let secret = Signer::generate_secret()?;
/// let channel = tonic::transport::Endpoint::from_static("http://127.0.0.1:3000").connect_lazy();
/// let signing_channel = ServiceBuilder::new()
///     .layer(SignWebhookLayer::new(Signer::new(&secret)?))
///     .map_request(|request: http::Request<BufferedBody>| request.map(tonic::body::Body::new))
///     .service(channel);
/// let client = tonic_health::pb::health_client::HealthClient::new(signing_channel);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct SignWebhookLayer {
    signer: Signer,
}

/// The service that [`SignWebhookLayer`](crate::SignWebhookLayer) makes.
#[derive(Clone, Debug)]
pub struct SignWebhook<S> {
    inner: S,
    signer: Signer,
}

pin_project! {
    /// The future of [`SignWebhook`].
    pub struct SignFuture<S, B>
    where
        S: Service<Request<BufferedBody>>,
        B: Body,
    {
        #[pin]
        call: Call<Signing<B>, S>,
    }
}

pin_project! {
    struct Signing<B>
    where
        B: Body,
    {
        signer: Signer,
        request: Option<Parts>,
        #[pin]
        body: Collect<B>,
    }
}

impl SignWebhookLayer {
    /// A layer that signs each request with `signer`.
    pub fn new(signer: Signer) -> Self {
        Self { signer }
    }
}

impl<S> Layer<S> for SignWebhookLayer {
    type Service = SignWebhook<S>;

    fn layer(&self, inner: S) -> SignWebhook<S> {
        SignWebhook {
            inner,
            signer: self.signer.clone(),
        }
    }
}

impl<S, B> Service<Request<B>> for SignWebhook<S>
where
    S: Service<Request<BufferedBody>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = SignFuture<S, B>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (request, body) = request.into_parts();
        let signing = Signing {
            signer: self.signer.clone(),
            request: Some(request),
            body: body.collect(),
        };
        SignFuture {
            call: Call::new(signing, self.inner.clone()),
        }
    }
}

impl<S, B> Future for SignFuture<S, B>
where
    S: Service<Request<BufferedBody>, Error: Into<BoxError>>,
    B: Body<Error: Into<BoxError>>,
{
    type Output = Result<S::Response, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(ready!(self.project().call.poll(cx))?.map_err(Into::into))
    }
}

impl<B: Body<Error: Into<BoxError>>> Future for Signing<B> {
    type Output = Result<Request<BufferedBody>, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let body = ready!(this.body.poll(cx)).map_err(Into::into)?.to_bytes();
        let mut request = this.request.take().expect("polled after completion");
        let id_header = this.signer.rules.scheme.headers.id.as_ref();
        let id = match id_header.and_then(|name| request.headers.get(name)) {
            Some(id) => str::from_utf8(id.as_bytes())?.to_owned(),
            None => format!(
                "msg_{}",
                Encoding::Base64Url.encode(&*random_bytes::<18>()?)
            ),
        };
        this.signer
            .sign_request(&mut request, &id, SystemTime::now(), &body)?;
        Poll::Ready(Ok(Request::from_parts(request, body.into())))
    }
}

impl<S: Service<Request<BufferedBody>>, B: Body> fmt::Debug for SignFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignFuture").finish_non_exhaustive()
    }
}
