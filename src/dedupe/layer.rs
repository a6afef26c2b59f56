//! The layer and its settings.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::request::Parts;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

use super::{Dedupe, DedupeStore, config::Config, lease::Timing};
use crate::delivery::{budget::Budget, intake::Intake};

/// A layer that runs the handler until it has succeeded once for a delivery, and acknowledges every
/// duplicate after that.
///
/// It goes inside [`VerifyWebhookLayer`](crate::VerifyWebhookLayer). The handler runs in a tokio
/// task, so it finishes even if the sender hangs up. The request's extensions gain its
/// [`DeliveryKey`](crate::delivery::DeliveryKey).
///
/// A 2xx is held back until its body has ended. One of over 16 MiB goes out, but does not count as
/// a success.
///
/// ```
/// use std::{sync::Arc, time::SystemTime};
/// use axum::{Router, body::Body, http::{Request, StatusCode}, routing::post};
/// use tower::ServiceExt;
/// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, dedupe::DedupeLayer, store::MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let secret = Signer::generate_secret()?;
/// let app = Router::new()
///     .route("/", post(|| async { StatusCode::CREATED }))
///     .route_layer(DedupeLayer::new(Arc::new(MemoryStore::default()), "forms"))
///     .route_layer(VerifyWebhookLayer::new(Verifier::new(&secret)?));
///
/// // The second request does not reach the handler.
/// for status in [StatusCode::CREATED, StatusCode::OK] {
///     let mut request = Request::post("/").body(Body::from("{}"))?;
///     *request.headers_mut() = Signer::new(&secret)?.sign("msg_1", SystemTime::now(), "{}")?;
///     assert_eq!(app.clone().oneshot(request).await?.status(), status);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct DedupeLayer {
    config: Arc<Config>,
}

impl DedupeLayer {
    /// Creates a layer that keeps its records in `store`.
    ///
    /// Give each endpoint a `namespace` of its own: some senders use one id for all endpoints.
    pub fn new(store: Arc<dyn DedupeStore>, namespace: &str) -> Self {
        Self {
            config: Arc::new(Config {
                store,
                intake: Intake::new(namespace),
                timing: Timing::default(),
                slots: Arc::new(Semaphore::new(1024)),
                running: Arc::default(),
                tasks: TaskTracker::new(),
            }),
        }
    }

    /// Deduplicates by the id that `id_of` returns, or as usual if that is `None` or empty.
    ///
    /// Read only what the signature covers: whoever replays a request can change the rest.
    #[must_use]
    pub fn key_by<T: Into<Bytes>>(
        mut self,
        id_of: impl Fn(&Parts, &Bytes) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.config).intake.key_by(id_of);
        self
    }

    /// Sets the timeout for the handler, after which it is cancelled and the response is 503. The
    /// default is 60 s.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.deadline = deadline;
        self
    }

    /// Sets how long a delivery stays claimed after its process dies. The default is 30 s. A
    /// running handler's lease is renewed after each third of it.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.lease = lease;
        self
    }

    /// Sets how long a finished delivery is remembered. The default is 7 days, or as long as
    /// [its sender may repeat it](crate::Verified::repeats_within) if that is longer.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.retention = Some(retention);
        self
    }

    /// Sets the timeout for one call to the store. The default is 2 s.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.store_timeout = timeout;
        self
    }

    /// Sets how many deliveries this layer and its clones may run at once; further ones get 503.
    /// The default is 1,024, and the minimum 1.
    #[must_use]
    pub fn concurrency(mut self, deliveries: usize) -> Self {
        let slots = Semaphore::new(deliveries.clamp(1, Semaphore::MAX_PERMITS));
        Arc::make_mut(&mut self.config).slots = Arc::new(slots);
        self
    }

    /// Sets how many bytes of bodies this layer and its clones may hold; further deliveries get
    /// 503. The default is 256 MiB. Bodies over 1 MiB may fill half, and those over 64 KiB three
    /// quarters. Each request counts 4 KiB more than its size.
    ///
    /// A body that another layer expands after verification gets 413 above 64 MiB.
    #[must_use]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).intake.budget = Budget::new(bytes);
        self
    }

    /// Answers new deliveries with 503, and waits for those that are running on this layer and its
    /// clones.
    ///
    /// Call it after the server's graceful shutdown, which does not wait for a handler whose sender
    /// has hung up.
    pub async fn drain(&self) {
        self.config.tasks.close();
        self.config.tasks.wait().await;
    }
}

impl<S> Layer<S> for DedupeLayer {
    type Service = Dedupe<S>;

    fn layer(&self, inner: S) -> Dedupe<S> {
        Dedupe {
            inner,
            config: self.config.clone(),
        }
    }
}
