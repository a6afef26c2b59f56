//! The layer and its settings.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::request::Parts;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

use super::{Dedupe, DedupeStore, config::Config, lease::Timing};
use crate::delivery::{budget::Budget, intake::Intake};

/// Runs the handler until it has succeeded once for a delivery, and answers every repeat with 200.
///
/// It goes inside [`VerifyWebhookLayer`](crate::VerifyWebhookLayer). The handler runs in a tokio
/// task, so it finishes even if the sender hangs up. The request's extensions gain its
/// [`DeliveryKey`](crate::delivery::DeliveryKey).
///
/// ```
/// use std::sync::Arc;
/// use axum::{Router, routing::post};
/// use tower_webhook::{Verifier, VerifyWebhookLayer, dedupe::DedupeLayer, store::MemoryStore};
///
/// let verifier = Verifier::new("whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=")?;
/// let app: Router = Router::new()
///     .route("/webhooks", post(|| async {}))
///     .route_layer(DedupeLayer::new(Arc::new(MemoryStore::default()), "forms"))
///     .route_layer(VerifyWebhookLayer::new(verifier));
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct DedupeLayer {
    config: Arc<Config>,
}

impl DedupeLayer {
    /// A layer that keeps its records in `store`.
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

    /// Tells deliveries apart by what `id_of` returns. Where that is `None` or empty, the sender's id
    /// counts as usual. Read only what the signature covers.
    #[must_use]
    pub fn key_by<T: Into<Bytes>>(
        mut self,
        id_of: impl Fn(&Parts, &Bytes) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.config).intake.key_by(id_of);
        self
    }

    /// The time for the handler; past it the handler is stopped and the answer is 503. The default
    /// is 60 s.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.deadline = deadline;
        self
    }

    /// How long a delivery stays blocked after its process dies. The default is 30 s, and a running
    /// handler's lease is renewed after each third of it.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.lease = lease;
        self
    }

    /// How long a finished delivery is remembered. The default is 7 days.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.retention = retention;
        self
    }

    /// The time for one call to the store. The default is 2 s.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.config).timing.store_timeout = timeout;
        self
    }

    /// The deliveries that this layer and its clones may run at once; past it the answer is 503.
    /// The default is 1,024, and it is never less than 1.
    #[must_use]
    pub fn concurrency(mut self, deliveries: usize) -> Self {
        let slots = Semaphore::new(deliveries.clamp(1, Semaphore::MAX_PERMITS));
        Arc::make_mut(&mut self.config).slots = Arc::new(slots);
        self
    }

    /// The bytes of bodies that this layer and its clones may hold; past it the answer is 503. The
    /// default is 256 MiB. Bodies over 1 MiB may fill half, and those over 64 KiB three quarters.
    #[must_use]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).intake.budget = Budget::new(bytes);
        self
    }

    /// Answers new deliveries with 503, and waits for those that are running on this layer and its
    /// clones. A server's graceful shutdown does not wait for a handler whose sender has left.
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
