//! The layer that signs a client's requests.

use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::{Buf, Bytes};
use http::Request;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::body::BufferedBody;
use crate::{
    clock,
    signature::{Head, secret::random_bytes, time::Window},
    signer::Signer,
};

/// The same type as tower's.
type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Signs each request of a client, such as hyper's or a tonic channel.
///
/// It reads the whole body first, so a request stream must end. A request that has the scheme's id
/// header keeps that id, which is how to retry a delivery; any other gets a random one.
///
/// ```
/// use http::Request;
/// use tower::{BoxError, ServiceBuilder, ServiceExt};
/// use tower_webhook::{SignWebhookLayer, Signer, Verifier, middleware::BufferedBody};
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let secret = Signer::generate_secret()?;
/// let client = ServiceBuilder::new()
///     .layer(SignWebhookLayer::new(Signer::new(&secret)?))
///     // Stands in for an HTTP client, and returns what it would send.
///     .service_fn(async |request: Request<BufferedBody>| Ok::<_, BoxError>(request));
///
/// let (head, body) = client.oneshot(Request::new(String::from("{}"))).await?.into_parts();
/// assert!(Verifier::new(&secret)?.verify(&head.headers, body.into_bytes()).is_ok());
/// # Ok(()) }
/// ```
///
/// A tonic channel also needs `.map_request(|request| request.map(tonic::body::Body::new))` after
/// the layer, as in `examples/tonic.rs`.
#[derive(Clone, Debug)]
pub struct SignWebhookLayer {
    signer: Signer,
}

/// The service that [`SignWebhookLayer`] makes.
///
/// ```
/// use http::Request;
/// use tower::{BoxError, Layer, ServiceExt, service_fn};
/// use tower_webhook::{SignWebhookLayer, Signer, middleware::BufferedBody};
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let client = service_fn(async |request: Request<BufferedBody>| Ok::<_, BoxError>(request));
/// let service = SignWebhookLayer::new(Signer::new(Signer::generate_secret()?)?).layer(client);
///
/// // A retry keeps the id of the first attempt.
/// let retry = Request::post("/").header("webhook-id", "msg_1").body(String::from("{}"))?;
/// let sent = service.oneshot(retry).await?;
/// assert_eq!(sent.headers()["webhook-id"], "msg_1");
/// assert!(sent.headers().contains_key("webhook-signature"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct SignWebhook<S> {
    inner: S,
    signer: Signer,
}

pin_project! {
    /// The future of [`SignWebhook`], which has an example.
    pub struct SignFuture<S, B>
    where
        S: Service<Request<BufferedBody>>,
    {
        service: SignWebhook<S>,
        // `None` once all of its frames are in `request`.
        #[pin]
        body: Option<B>,
        request: Request<Vec<Bytes>>,
        #[pin]
        call: Option<S::Future>,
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

impl<S> SignWebhook<S> {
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
        let (head, body) = request.into_parts();
        SignFuture {
            service: self.clone(),
            body: Some(body),
            request: Request::from_parts(head, Vec::new()),
            call: None,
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
        let mut this = self.project();
        let SignWebhook { inner, signer } = this.service;
        while let Some(body) = this.body.as_mut().as_pin_mut() {
            let Some(frame) = ready!(body.poll_frame(cx)) else {
                this.body.set(None);
                break;
            };
            if let Ok(mut data) = frame.map_err(Into::into)?.into_data() {
                let data = data.copy_to_bytes(data.remaining());
                this.request.body_mut().push(data);
            }
        }
        loop {
            if let Some(call) = this.call.as_mut().as_pin_mut() {
                return call.poll(cx).map_err(Into::into);
            }
            ready!(inner.poll_ready(cx)).map_err(Into::into)?;
            let request = sign(signer, mem::take(this.request).map(join))?;
            this.call.set(Some(inner.call(request.map(Into::into))));
        }
    }
}

/// A body of one frame is not copied.
fn join(frames: Vec<Bytes>) -> Bytes {
    <[Bytes; 1]>::try_from(frames).map_or_else(|frames| frames.concat().into(), |[whole]| whole)
}

fn sign(signer: &Signer, request: Request<Bytes>) -> Result<Request<Bytes>, BoxError> {
    let head = Head {
        headers: request.headers(),
        target: None,
        window: Window::default(),
    };
    let id = match signer.keys.claimed_id(&head) {
        Some(id) => str::from_utf8(id)?.to_owned(),
        None => format!(
            "msg_{}",
            BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<18>()?)
        ),
    };
    Ok(signer.sign_delivery(request, &id, clock::now())?)
}

impl<S: Service<Request<BufferedBody>>, B> fmt::Debug for SignFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignFuture").finish_non_exhaustive()
    }
}
