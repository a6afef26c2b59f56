//! Fetches the keys that a sender publishes over HTTPS. A request chooses the key, but never the
//! host.

mod cache;
#[cfg(feature = "https")]
mod https;

use std::sync::Arc;

use http::{Request, Response};
use http_body::Body;
#[cfg(feature = "https")]
pub use https::HttpsClient;
use tower_service::Service;

use self::cache::Cache;
use super::client::{BoxError, Client};
use crate::{
    middleware::BufferedBody,
    signature::{ConfigError, ConfigErrorKind, Scheme},
    verify::verifier::{KeySource, Verifier},
};

impl Verifier {
    /// A verifier that fetches the sender's keys with `client`. It is for the presets `sns`, `paypal`,
    /// `google_pubsub` and `github_secret_scanning`.
    ///
    /// Pass `senders::HttpsClient`, with the feature `https`, or any tower service that sends a
    /// GET. That service must check the server's certificate and must not follow redirects, since
    /// HTTPS to the sender's host is all that vouches for a key. For `github_secret_scanning` it should
    /// spawn the whole GET, as `HttpsClient` does, or a GET whose request hangs up waits for the next
    /// request, and the server may close it meanwhile.
    ///
    /// - The host follows from the settings. The account and the key's URL are checked before any fetch.
    /// - A fetch has 5 s and 64 KiB, and concurrent requests for a key share it. If it fails they get
    ///   503, since SNS counts a 4xx as delivered.
    /// - Up to 128 keys are kept, each for an hour or for as long as its `Cache-Control` says, if that
    ///   is less. While a refresh fails, the key stays in use for up to a day.
    /// - An unknown key is fetched at once. Anyone can make up key ids, so at most 256 such fetches
    ///   run at a time, and requests past that get 503. They never block the refresh of a known key.
    ///   Google's key set is fetched at most once a second, and GitHub's once in two minutes. Until
    ///   then, an id that is not in GitHub's gets 503.
    ///
    /// ```
    /// use http::{Request, Response};
    /// use tower::{Layer, ServiceExt, service_fn};
    /// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody, senders};
    ///
    /// # #[cfg(not(feature = "rsa"))] fn main() {}
    /// # #[cfg(feature = "rsa")] #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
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
        S::Error: Into<BoxError>,
        B: Body<Data: Send, Error: Into<BoxError>> + Send,
    {
        let Some(location) = scheme.summary().key_location else {
            let message = format!("{} has no keys to fetch", scheme.id());
            return Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message)
                .advise("use Verifier::for_scheme"));
        };
        let client = Client::new(client);
        let scheme = scheme.configure(|settings| {
            settings.client = Some(client.clone());
            Ok(())
        });
        let schemes = Arc::new([scheme.into_ring()?]);
        let find = Cache::new(client, location, schemes[0].clone()).into_lookup();
        Ok(Self::assemble(schemes, KeySource::ByKeyId(Arc::new(find))))
    }
}
