use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderName, Request, Response, request::Parts};
use http_body::Body;
use tokio::sync::Notify;
use tower::Service;

use super::{Delivery, InboxStore, batch::Batcher, headers};
use crate::{
    Rejection, Verified,
    delivery::{
        AnswerBody, AnswerFuture, DeliveryKey,
        answer::{Responder, store_unavailable},
        intake::{Intake, Received},
        lease::{STORE_TIMEOUT, random},
    },
};

/// The service at the end of a route: it commits a verified delivery, and only then answers 200.
///
/// It goes inside [`VerifyWebhookLayer`](crate::VerifyWebhookLayer), and a [`Worker`](super::Worker)
/// handles what it stores. A repeat is answered 200 and not stored again.
///
/// ```
/// use std::sync::Arc;
/// use axum::{Router, routing::post_service};
/// use tower_webhook::{Verifier, VerifyWebhookLayer, inbox::{Inbox, InboxStore}};
///
/// fn app(store: Arc<dyn InboxStore>, verifier: Verifier) -> Router {
///     Router::new()
///         .route("/webhooks", post_service(Inbox::new(store, "forms")))
///         .route_layer(VerifyWebhookLayer::new(verifier))
/// }
/// ```
#[derive(Clone)]
pub struct Inbox {
    pub(super) config: Arc<Config>,
}

#[derive(Clone)]
pub(super) struct Config {
    pub(super) store: Arc<dyn InboxStore>,
    pub(super) intake: Intake,
    pub(super) store_timeout: Duration,
    /// Spares a worker in this process the wait for its next poll.
    pub(super) arrived: Arc<Notify>,
    headers: Option<Vec<HeaderName>>,
    batcher: Arc<Batcher<Delivery>>,
}

impl Inbox {
    /// An inbox that keeps its deliveries in `store`.
    ///
    /// Give each endpoint a `namespace` of its own: some senders use one id for all endpoints, and
    /// a worker takes every delivery in its namespace.
    pub fn new(store: Arc<dyn InboxStore>, namespace: &str) -> Self {
        Self {
            config: Arc::new(Config {
                batcher: Batcher::new(store.clone(), STORE_TIMEOUT),
                store,
                intake: Intake::new(namespace),
                store_timeout: STORE_TIMEOUT,
                arrived: Arc::default(),
                headers: None,
            }),
        }
    }

    /// Tells deliveries apart by what `id_of` gives. Where that is `None` or empty, the sender's id
    /// counts as usual. Read only what the signature covers.
    #[must_use]
    pub fn key_by<T: Into<Bytes>>(
        mut self,
        id_of: impl Fn(&Parts, &Bytes) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.config).intake.key_by(id_of);
        self
    }

    /// Stores only these headers. The default is all whose names do not suggest a credential or a
    /// signature. `Authorization`, `Proxy-Authorization` and `Cookie` are never stored.
    #[must_use]
    pub fn keep_headers(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        Arc::make_mut(&mut self.config).headers = Some(names.into_iter().collect());
        self
    }

    /// The time for one call to the store, by this inbox or its workers. The default is 2 s, and a
    /// sender waits for at most twice as long.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        let config = Arc::make_mut(&mut self.config);
        config.store_timeout = timeout;
        config.batcher = Batcher::new(config.store.clone(), timeout);
        self
    }
}

impl Config {
    async fn accept(&self, head: Parts, body: impl Body) -> Result<(), Rejection> {
        let Received { head, body, key } = self.intake.receive(head, body).await?;
        let verified = head.extensions.get::<Verified>();
        let delivery = Delivery {
            key: key
                .map_or_else(|| random().map(DeliveryKey), Ok)
                .map_err(store_unavailable)?,
            namespace: self.intake.namespace.clone(),
            tenant: verified.and_then(Verified::tenant).map(str::to_owned),
            id: verified.and_then(Verified::id).map(str::to_owned),
            timestamp: verified.and_then(Verified::timestamp),
            path_and_query: headers::kept_path_and_query(&head.uri),
            headers: headers::kept(&head.headers, self.headers.as_deref()),
            body,
        };
        self.batcher
            .write(delivery)
            .await
            .map_err(store_unavailable)?;
        self.arrived.notify_one();
        Ok(())
    }
}

impl<B> Service<Request<B>> for Inbox
where
    B: Body<Data: Send> + Send + 'static,
{
    type Response = Response<AnswerBody>;
    type Error = Infallible;
    type Future = AnswerFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let (config, responder) = (self.config.clone(), Responder::new(&head));
        AnswerFuture::new(async move {
            Ok(match config.accept(head, body).await {
                Ok(()) => responder.acknowledge(),
                Err(refusal) => responder.refuse(refusal),
            })
        })
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox")
            .field("store", &self.config.store)
            .field("namespace", &self.config.intake.namespace)
            .finish_non_exhaustive()
    }
}
