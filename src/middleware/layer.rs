//! [`VerifyWebhookLayer`] and its settings.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Response;
use tower_layer::Layer;

use super::{budget::Budget, config::Config, service::VerifyWebhook};
use crate::{signature::Rejection, verify::verifier::Verifier};

/// A [`Layer`] that verifies webhook signatures, and lets only verified deliveries through.
///
/// It buffers the body under a cap and a deadline, verifies it, puts the same bytes back and adds a
/// [`Verified`](crate::Verified) to the request's extensions. Any other request is answered with
/// its [`Reason`](crate::Reason), has its [`Rejection`] in the response's extensions, and never
/// reaches the inner service. The layer also answers the sender's handshake.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use axum::{Router, body::Body, http::Request, routing::post};
/// use tower::ServiceExt;
/// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let secret = Signer::generate_secret()?;
/// let layer = VerifyWebhookLayer::new(Verifier::new(&secret)?)
///     .max_body_size(300 * 1024)
///     .deadline(Duration::from_secs(5));
/// let app = Router::new().route("/webhooks", post(|| async {})).route_layer(layer);
///
/// let unsigned = || Request::post("/webhooks").body("{}");
/// let signed = Signer::new(&secret)?.sign_delivery(unsigned()?, "msg_1", SystemTime::now())?;
/// assert_eq!(app.clone().oneshot(signed.map(Body::from)).await?.status(), 200);
/// assert_eq!(app.oneshot(unsigned()?.map(Body::from)).await?.status(), 400);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct VerifyWebhookLayer {
    config: Arc<Config>,
}

impl VerifyWebhookLayer {
    /// A layer that checks each request with `verifier`.
    pub fn new(verifier: Verifier) -> Self {
        let caps = verifier
            .schemes
            .iter()
            .map(|scheme| scheme.profile.max_body_size);
        let config = Arc::new(Config {
            max_body_size: caps.max().unwrap_or_default(),
            // Standard Webhooks tells senders to wait 15 to 30 s.
            deadline: Duration::from_secs(15),
            budget: Budget::new(128 * 1024 * 1024),
            name: None,
            on_rejection: None,
            verifier,
        });
        Self { config }
    }

    /// Names the layer, for the log field and the metric label `layer`. That tells two endpoints of one
    /// sender apart.
    #[must_use]
    pub fn name(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.config).name = Some(name.into());
        self
    }

    /// Sets the largest body that is accepted, in bytes. A larger one gets 413. The default is the
    /// scheme's: 1 MiB for Standard Webhooks.
    ///
    /// A refused body is read and thrown away, so that the sender can finish its upload and read the
    /// reason. Past twice the cap the layer answers at once, and the sender may see only a closed
    /// connection.
    ///
    /// Plain Ed25519, and presets that parse a body for its fields, take one step over the whole body
    /// without yielding, so keep their caps small.
    #[must_use]
    pub fn max_body_size(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).max_body_size = bytes;
        self
    }

    /// Sets the total time allowed for the body to arrive and for its keys to be looked up. A late
    /// body gets 408, and a late lookup 503. The default is 15 s.
    ///
    /// The layer runs on any executor: the first request that has to wait starts one thread for the
    /// deadlines. They follow real time, even where a test has paused tokio's clock.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        Arc::make_mut(&mut self.config).deadline = deadline;
        self
    }

    /// Sets the bytes of memory for all requests that wait in this layer and its clones: for their
    /// body, their keys or the inner service. The default is 128 MiB, and one request alone always
    /// fits. This makes a new budget, which earlier clones do not share.
    ///
    /// A request counts as its head, its buffer and 4 KiB, and also as a working copy of its body
    /// while a scheme that needs one checks it. The buffer grows by doubling with the bytes that have
    /// arrived, never with a declared length. A small delivery that arrives whole never waits, and a
    /// body that the inner service has begun to read no longer counts.
    ///
    /// When the budget is full, the unverified request that has waited longest gets 503.
    ///
    /// - An upload moves to the back of the queue each time its buffer doubles, so one that makes
    ///   progress outlasts one that stalls or trickles.
    /// - Requests with little or no body have their own queue, since an attacker can send thousands at
    ///   no cost. They are evicted first while they hold over a quarter of the budget, and last
    ///   otherwise.
    /// - A whole body that is being hashed is never evicted, and neither is a verified delivery. Once
    ///   verified deliveries alone fill the budget, any further request gets 503.
    #[must_use]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).budget = Budget::new(bytes);
        self
    }

    /// Builds the response to every rejection with `respond`, including gRPC rejections and those of a
    /// `DedupeLayer` or an `Inbox` inside this layer. Keep the rejection's
    /// [status](Rejection::status), since it tells the sender whether to retry. The scheme's
    /// [`Retry-After`](crate::scheme::Scheme::retry_after), if it has one, is added to a 503.
    ///
    /// ```
    /// # use tower_webhook::{Signer, Verifier, VerifyWebhookLayer};
    /// # let verifier = Verifier::new(Signer::generate_secret()?)?;
    /// let layer = VerifyWebhookLayer::new(verifier).on_rejection(|rejection| {
    ///     let mut response = http::Response::new(format!(r#"{{"error":"{}"}}"#, rejection.reason()));
    ///     *response.status_mut() = rejection.status();
    ///     response
    /// });
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    #[must_use]
    pub fn on_rejection<T: Into<Bytes>>(
        mut self,
        respond: impl Fn(&Rejection) -> Response<T> + Send + Sync + 'static,
    ) -> Self {
        let respond = move |rejection: &Rejection| respond(rejection).map(Into::into);
        Arc::make_mut(&mut self.config).on_rejection = Some(Arc::new(respond));
        self
    }
}

impl<S> Layer<S> for VerifyWebhookLayer {
    type Service = VerifyWebhook<S>;

    fn layer(&self, inner: S) -> Self::Service {
        VerifyWebhook {
            inner,
            config: self.config.clone(),
        }
    }
}
