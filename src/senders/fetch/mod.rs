//! Fetches the keys that a sender publishes over HTTPS. A request chooses the key, but never the
//! host.

mod cache;
pub(super) mod client;
#[cfg(feature = "https")]
mod https;

use std::{fmt, sync::Arc};

use http::{Request, Response, request::Parts};
use http_body::Body;
#[cfg(feature = "https")]
pub use https::HttpsClient;
use tower_service::Service;

use self::{cache::Cache, client::Client};
use super::preset::Preset;
use crate::{
    middleware::BufferedBody,
    scheme::{ConfigErrorKind, Scheme, erased::BoxFuture, error::ConfigError},
    verify::{
        keys::KeySource,
        lookup::{Tenant, TenantLookup, sealed::Sealed},
        prepared::PreparedScheme,
        verifier::Verifier,
    },
};

/// The key lookup and cache of a verifier from [`Verifier::fetching`], which has an example.
pub struct FetchedKeys(Arc<Cache>);

/// The future of a lookup in [`FetchedKeys`]. See [`Verifier::fetching`] for an example.
// A `dyn` in a service's type would keep a server's task from proving `Send`.
pub struct FetchFuture(BoxFuture<'static, Result<Option<Tenant>, String>>);

impl Verifier<FetchedKeys> {
    /// A verifier for [`sns`](super::sns()), [`paypal`](super::paypal()) or
    /// [`google_pubsub`](super::google_pubsub()), which fetches the sender's keys with `client`.
    ///
    /// Pass `senders::HttpsClient`, with the feature `https`, or any tower service that sends a
    /// GET. That service must check the server's certificate and must not follow redirects, since
    /// HTTPS to the sender's host is all that vouches for a key. The
    /// [manual](crate::manual::senders#fetched-keys) has the limits.
    ///
    /// ```
    /// use http::{Request, Response};
    /// use tower::{Layer, ServiceExt, service_fn};
    /// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody, senders};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
    /// let scheme = senders::sns("arn:aws:sns:eu-west-1:123456789012:orders");
    /// let pair = Signer::generate_key_pair(&scheme)?;
    /// let signer = Signer::for_scheme(scheme.clone(), [pair.private_key()])?;
    ///
    /// // Serves a test key, in place of `senders::HttpsClient::new()?`.
    /// let client = service_fn(move |request: Request<BufferedBody>| {
    ///     assert_eq!(request.uri().host(), Some("sns.eu-west-1.amazonaws.com"));
    ///     std::future::ready(Response::builder().body(pair.public_key().to_owned()))
    /// });
    /// let layer = VerifyWebhookLayer::new(Verifier::fetching(scheme, client)?);
    ///
    /// # let handler = service_fn(async |_| Response::builder().body(String::new()));
    /// let request = signer.sign_delivery(Request::new("a message"), "1", std::time::SystemTime::now())?;
    /// assert_eq!(layer.layer(handler).oneshot(request.map(BufferedBody::from)).await?.status(), 200);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the scheme lacks a setting, or is not one whose keys are fetched.
    pub fn fetching<S, B>(scheme: Scheme, client: S) -> Result<Self, ConfigError>
    where
        S: Service<Request<BufferedBody>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<client::BoxError>,
        B: Body<Data: Send, Error: Into<client::BoxError>> + Send,
    {
        let Some(location) = Preset::of(&scheme).and_then(|preset| preset.description.key_location)
        else {
            let message = format!("{} has no keys to fetch", scheme.id());
            return Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message)
                .advise("use Verifier::for_scheme"));
        };
        let client = Arc::new(Client::new(client));
        let scheme =
            PreparedScheme::new(&scheme.edit(|preset| preset.client = Some(client.clone())))?;
        let keys = FetchedKeys(Arc::new(Cache::new(client, location, scheme.clone())));
        Ok(Self::assemble(
            vec![scheme],
            KeySource::Lookup(Arc::new(keys)),
        ))
    }
}

impl Sealed for FetchedKeys {}

impl TenantLookup for FetchedKeys {
    type Found = Tenant;
    type Error = String;
    type Future = FetchFuture;

    fn lookup(&self, _: &Parts, key_id: &str) -> FetchFuture {
        FetchFuture(Box::pin(self.0.clone().get(key_id.to_owned())))
    }
}

impl Future for FetchFuture {
    type Output = Result<Option<Tenant>, String>;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for FetchedKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FetchedKeys").finish_non_exhaustive()
    }
}

impl fmt::Debug for FetchFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FetchFuture").finish_non_exhaustive()
    }
}
