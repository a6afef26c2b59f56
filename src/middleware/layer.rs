use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::Response;
use tower_layer::Layer;

use super::{
    NoTenants,
    budget::Budget,
    config::{BodyLimits, Config},
    service::VerifyWebhook,
};
use crate::verify::{rejection::Rejection, verifier::Verifier};

/// Lets only verified deliveries through.
///
/// It buffers the body under a cap and a deadline, verifies it, puts the same bytes back and adds a
/// [`Verified`](crate::Verified) to the request's extensions. Any other request is answered with
/// its [`Reason`](crate::Reason), has its [`Rejection`] in the response's extensions, and never
/// reaches the inner service. The layer also answers the sender's handshake.
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::post};
/// use tower_webhook::{Verifier, VerifyWebhookLayer};
///
/// let verifier = Verifier::new("whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=")?;
/// let layer = VerifyWebhookLayer::new(verifier)
///     .max_body_size(300 * 1024)
///     .deadline(Duration::from_secs(5));
/// let app: Router = Router::new().route("/webhooks", post(|| async {})).route_layer(layer);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
pub struct VerifyWebhookLayer<L = NoTenants> {
    config: Arc<Config<L>>,
}

impl<L> VerifyWebhookLayer<L> {
    /// A layer that checks each request with `verifier`.
    pub fn new(verifier: Verifier<L>) -> Self {
        let limits = BodyLimits {
            cap: verifier.rules.scheme.max_body_size,
            // Standard Webhooks tells senders to wait 15 to 30 s.
            deadline: Duration::from_secs(15),
            memory: 128 * 1024 * 1024,
            budget: Budget::default(),
        };
        Self {
            config: Arc::new(Config {
                verifier,
                limits,
                decoys: Arc::default(),
                on_rejection: None,
            }),
        }
    }

    /// The cap on a body, in bytes and inclusive; past it the answer is 413. The default is the
    /// scheme's: 1 MiB for Standard Webhooks.
    #[must_use]
    pub fn max_body_size(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).limits.cap = bytes;
        self
    }

    /// The time for the whole body to arrive, then for a tenant's lookup and the hashing; past it
    /// the answer is 408 for the body, and 503 for the rest. The default is 15 s.
    ///
    /// It takes tokio's timer to end a body that has stalled. Without one, the deadline is noticed
    /// only when more of the body arrives.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        Arc::make_mut(&mut self.config).limits.deadline = deadline;
        self
    }

    /// The unverified bytes that this layer and its clones may hold at once, not counting the
    /// first 64 KiB of each request; past it the answer is 503. The default is 128 MiB, and it is
    /// never less than the cap.
    #[must_use]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).limits.memory = bytes;
        self
    }

    /// Answers every refusal, gRPC ones too, with `respond`. Keep its [status](Rejection::status):
    /// a sender decides by it whether to retry. A 503 gains `Retry-After` if it has none.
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

impl<S, L> Layer<S> for VerifyWebhookLayer<L> {
    type Service = VerifyWebhook<S, L>;

    fn layer(&self, inner: S) -> Self::Service {
        VerifyWebhook {
            inner,
            config: self.config.clone(),
        }
    }
}

impl<L> Clone for VerifyWebhookLayer<L> {
    fn clone(&self) -> Self {
        Self {
            config: self.config.clone(),
        }
    }
}

impl<L> fmt::Debug for VerifyWebhookLayer<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VerifyWebhookLayer")
            .field(&self.config)
            .finish()
    }
}
