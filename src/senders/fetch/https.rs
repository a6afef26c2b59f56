//! A ready client for fetching keys.

use std::{
    fmt,
    task::{Context, Poll},
};

use http::{Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;

use crate::{
    middleware::BufferedBody,
    senders::client::{BoxError, read_body},
    signature::{BoxFuture, ConfigErrorKind, error::ConfigError},
};

/// A ready HTTPS client for [`Verifier::fetching`](crate::Verifier::fetching).
///
/// It speaks only HTTPS, trusts the system's certificates and follows no redirect. It needs a tokio
/// runtime, and uses no proxy. It buffers each response, up to the
/// [limit](crate::limits::MAX_FETCHED_KEY_LEN) for a key.
///
/// ```
/// use tower_webhook::{Verifier, scheme::ConfigErrorKind, senders};
///
/// # #[tokio::main] async fn main() {
/// let verifier = senders::HttpsClient::new()
///     .and_then(|client| Verifier::fetching(senders::paypal("the webhook's id"), client));
///
/// // A slim container image may have no certificates, which shows at start-up.
/// if let Err(error) = verifier {
///     assert_eq!(error.kind(), ConfigErrorKind::NoRootCertificates);
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct HttpsClient(Client<HttpsConnector<HttpConnector>, BufferedBody>);

impl HttpsClient {
    /// Reads the system's certificates, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`.
    ///
    /// # Errors
    ///
    /// If there are none, as in a container without `ca-certificates`.
    pub fn new() -> Result<Self, ConfigError> {
        // Named here, since rustls has no default when a program has two providers.
        let builder = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider());
        let builder = builder.map_err(|error| {
            let message =
                format!("no root certificates for HTTPS; is ca-certificates installed? ({error})");
            ConfigError::new(ConfigErrorKind::NoRootCertificates, message)
        })?;
        // Fetches are an hour apart, so no connection is kept.
        let mut client = Client::builder(TokioExecutor::new());
        Ok(Self(
            client
                .pool_max_idle_per_host(0)
                .build(builder.https_only().enable_http1().build()),
        ))
    }
}

impl Service<Request<BufferedBody>> for HttpsClient {
    type Response = Response<BufferedBody>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<BufferedBody>) -> Self::Future {
        let response = self.0.request(request);
        // The cache keeps some fetches that nothing polls, and the server must not give up on them.
        let task = tokio::spawn(async { read_body(response.await?).await });
        let task = AbortOnDropHandle::new(task);
        Box::pin(async { Ok(task.await??.map(Into::into)) })
    }
}

impl fmt::Debug for HttpsClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpsClient").finish_non_exhaustive()
    }
}
