//! The service that stores a delivery and then answers it.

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
use tracing::Instrument;

use super::{
    Delivery, Health, InboxStore,
    batch::{Batcher, report_dropped},
    health::Heartbeats,
    redact::Redaction,
};
use crate::{
    Reason, Rejection,
    delivery::{
        DeliveryKey, ResponseFuture,
        budget::Budget,
        claim::random_bytes,
        intake::{Intake, Received, verified},
        responder::{Responder, store_unavailable},
        timeout::{STORE_TIMEOUT, with_timeout},
    },
    middleware::ResponseBody,
};

/// A service that commits a verified delivery to a store, and only then acknowledges it.
///
/// It takes the place of a route's handler, inside
/// [`VerifyWebhookLayer`](crate::VerifyWebhookLayer), and a [`Worker`](super::Worker) handles what
/// it stores. A duplicate is acknowledged and not stored again. Concurrent deliveries share a commit
/// of up to 256 deliveries or 1 MiB, and a small one never waits for a large one.
///
/// While the store is down it answers 503. Some senders never retry, so it also holds each delivery
/// that has a dedupe key in [memory](Self::memory_budget), and stores it once the store is back.
///
/// ```
/// use std::{sync::Arc, time::SystemTime};
/// use axum::{Router, body::Body, http::Request, routing::post_service};
/// use tower::ServiceExt;
/// use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, inbox::Inbox};
/// # #[cfg(feature = "sqlite")]
/// use tower_webhook::store::SqlStore;
///
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let (store, secret) = (Arc::new(SqlStore::connect(&url).await?), Signer::generate_secret()?);
/// let app = Router::new()
///     .route("/", post_service(Inbox::new(store.clone(), "forms")))
///     .route_layer(VerifyWebhookLayer::new(Verifier::new(&secret)?));
///
/// let mut request = Request::post("/").body(Body::from("{}"))?;
/// *request.headers_mut() = Signer::new(&secret)?.sign("msg_1", SystemTime::now(), "{}")?;
/// assert_eq!(app.oneshot(request).await?.status(), 200);
/// assert_eq!(store.counts().await?[0].pending, 1);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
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
    /// Wakes a worker in this process, so that it need not wait for its next poll.
    pub(super) arrived: Arc<Notify>,
    pub(super) heartbeats: Arc<Heartbeats>,
    order_by: Option<Arc<OrderBy>>,
    redaction: Redaction,
    batcher: Arc<Batcher>,
}

type OrderBy = dyn Fn(&Parts, &Bytes) -> Option<Bytes> + Send + Sync;

impl Inbox {
    /// Creates an inbox that keeps its deliveries in `store`.
    ///
    /// Give each endpoint a `namespace` of its own: some senders use one id for all endpoints, and
    /// a worker takes every delivery in its namespace.
    pub fn new(store: Arc<dyn InboxStore>, namespace: &str) -> Self {
        let arrived = Arc::default();
        Self {
            config: Arc::new(Config {
                batcher: Batcher::new(&store, STORE_TIMEOUT, &arrived),
                store,
                intake: Intake::new(namespace),
                store_timeout: STORE_TIMEOUT,
                arrived,
                heartbeats: Arc::default(),
                order_by: None,
                redaction: Redaction::default(),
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

    /// Runs the deliveries for which `key_of` returns the same key one at a time, in the order of
    /// their arrival, across all workers. Those with other keys, or none, run concurrently.
    ///
    /// A delivery that waits for a retry blocks those behind it, and
    /// [so does a dead one](super::Worker::dead_blocks_key). Keys are scoped to a tenant. An empty
    /// key counts as `None`.
    ///
    /// ```
    /// use tower_webhook::inbox::Inbox;
    ///
    /// fn by_repository(inbox: Inbox) -> Inbox {
    ///     inbox.order_by(|_head, body| {
    ///         let event: serde_json::Value = serde_json::from_slice(body).ok()?;
    ///         Some(event["repository"]["id"].as_u64()?.to_string())
    ///     })
    /// }
    /// ```
    #[must_use]
    pub fn order_by<T: Into<Bytes>>(
        mut self,
        key_of: impl Fn(&Parts, &Bytes) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let key_of = move |head: &Parts, body: &Bytes| key_of(head, body).map(Into::into);
        Arc::make_mut(&mut self.config).order_by = Some(Arc::new(key_of));
        self
    }

    /// Leaves out the headers and query parameters for whose names `rule` returns `true`. The default
    /// is [`is_credential`](super::is_credential), which keeps a name that could be data, such as `code`
    /// or `key`. A header's name comes in lower case.
    ///
    /// A header that quotes such a parameter, as a copy of the URL does, is left out too. A query
    /// that the signature covers is always kept whole. Whatever the rule says, the scheme's own
    /// [signature or token](crate::scheme::Scheme::credential_in) is left out, and so are
    /// `Authorization`, `Proxy-Authorization` and `Cookie`.
    ///
    /// ```
    /// use tower_webhook::inbox::{Inbox, is_credential};
    ///
    /// /// Azure Functions passes its key as `code`.
    /// fn without_code(inbox: Inbox) -> Inbox {
    ///     inbox.redact(|name| name == "code" || is_credential(name))
    /// }
    /// ```
    #[must_use]
    pub fn redact(mut self, rule: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.config).redaction.rule = Arc::new(rule);
        self
    }

    /// Stores only these headers, whatever the [rule](Self::redact) says of them.
    #[must_use]
    pub fn keep_headers(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        Arc::make_mut(&mut self.config).redaction.only_headers = Some(names.into_iter().collect());
        self
    }

    /// Sets how many bytes of bodies may wait for their commit in this inbox and its clones;
    /// further deliveries get 503. The default is 256 MiB. Bodies over 1 MiB may fill half, and
    /// those over 64 KiB three quarters. Each request counts 4 KiB more than its size.
    ///
    /// What is held during an outage counts too. A body that another layer expands after
    /// verification gets 413 above 64 MiB.
    #[must_use]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.config).intake.budget = Budget::new(bytes);
        self
    }

    /// Sets the timeout for one call to the store, by this inbox or its workers. The default is 2
    /// s, and a sender waits for at most twice as long. Each megabyte that a call carries adds a
    /// second.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        let config = Arc::make_mut(&mut self.config);
        config.store_timeout = timeout;
        config.batcher = Batcher::new(&config.store, timeout, &config.arrived);
        self
    }

    /// Checks that the store is writable, and that a worker is running.
    ///
    /// A probe should look only at the worker. While the store is down, a restart would drop what the
    /// inbox holds, and without requests it could hold nothing more.
    ///
    /// ```
    /// use axum::{Router, http::StatusCode, routing::get};
    /// use tower_webhook::inbox::Inbox;
    ///
    /// fn health_route(inbox: Inbox) -> Router {
    ///     Router::new().route("/health", get(async move || match inbox.health().await.worker_is_alive {
    ///         true => StatusCode::OK,
    ///         false => StatusCode::SERVICE_UNAVAILABLE,
    ///     }))
    /// }
    /// ```
    pub async fn health(&self) -> Health {
        let Config {
            store,
            intake,
            batcher,
            ..
        } = &*self.config;
        let ask = async {
            store.ping().await?;
            store.pauses(&intake.namespace).await
        };
        let pauses = with_timeout(self.config.store_timeout, ask).await;
        let workers = self.config.heartbeats.of_live_workers();
        Health {
            worker_is_alive: !workers.is_empty(),
            pauses: pauses.clone().unwrap_or_default(),
            store: pauses
                .and(batcher.status())
                .and(workers.into_iter().collect()),
        }
    }
}

impl Config {
    /// Stores a request. Returns whether its delivery is new.
    async fn accept(&self, head: Parts, body: impl Body) -> Result<bool, Rejection> {
        let verified = verified(&head)?.clone();
        let received = self
            .intake
            .receive(head, body)
            .await
            .inspect_err(|rejection| {
                if rejection.reason() == Reason::Overloaded {
                    report_dropped(
                        &self.intake.namespace,
                        verified.id(),
                        "the memory budget is used up",
                    );
                }
            });
        let Received {
            head,
            body,
            key,
            reservation,
        } = received?;
        let is_keyed = key.is_some();
        // A delivery with nothing to deduplicate by gets a random key, so it is always new.
        let key = key
            .map_or_else(|| random_bytes().map(DeliveryKey), Ok)
            .map_err(store_unavailable)?;
        let delivery = self.delivery(key, head, body)?;
        // The job's span has the same `key`, which joins it to this request.
        let span = tracing::info_span!(target: "tower_webhook", "enqueue", %key);
        let is_new = self
            .batcher
            .write(delivery, is_keyed, reservation)
            .instrument(span.clone())
            .await
            .map_err(store_unavailable)?;
        tracing::debug!(target: "tower_webhook", parent: &span, is_new, "delivery stored");
        Ok(is_new)
    }

    fn delivery(&self, key: DeliveryKey, head: Parts, body: Bytes) -> Result<Delivery, Rejection> {
        let verified = verified(&head)?;
        let (namespace, tenant) = (&self.intake.namespace, verified.tenant());
        let order_key = self
            .order_by
            .as_ref()
            .and_then(|key_of| key_of(&head, &body));
        let mut headers = self.redaction.headers(&head.headers, verified);
        let body = verified.without_credentials(body);
        // A handler may forward the headers with the body, whose length may have changed.
        if let Some(len) = headers.get_mut(http::header::CONTENT_LENGTH) {
            *len = body.len().into();
        }
        Ok(Delivery {
            scheme: Some(verified.scheme().to_owned()),
            tenant: tenant.map(str::to_owned),
            id: verified.id().map(str::to_owned),
            timestamp: verified.timestamp(),
            repeats_within: Some(verified.repeats_within()),
            // A hash collision is harmless: the two keys would only wait for each other.
            order_key: order_key.filter(|key| !key.is_empty()).and_then(|key| {
                let hash = DeliveryKey::new(namespace, tenant, key).0;
                hash.first_chunk().copied().map(i64::from_be_bytes)
            }),
            path_and_query: self.redaction.path_and_query(&head.uri, verified),
            headers,
            ..Delivery::new(key, namespace.clone(), body)
        })
    }
}

impl<B> Service<Request<B>> for Inbox
where
    B: Body<Data: Send> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = ResponseFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let (config, responder) = (self.config.clone(), Responder::new(&head));
        ResponseFuture::new(async move {
            // A task of its own goes on if the sender hangs up, as some do that never retry.
            let accept = async move { config.accept(head, body).await };
            let accepted = tokio::spawn(accept.in_current_span())
                .await
                .unwrap_or_else(|_| {
                    Err(Rejection::new(
                        Reason::HandlerPanicked,
                        "the delivery's key could not be derived",
                    ))
                });
            Ok(match accepted {
                Ok(true) => responder.acknowledge(),
                Ok(false) => responder.acknowledge_duplicate(),
                Err(rejection) => responder.reject(rejection),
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
