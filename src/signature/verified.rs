//! [`Verified`], which a handler receives. Its constructor runs the checks that no sender can skip.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use bytes::Bytes;

use super::{
    Coverage, Proof, Reason, Rejection,
    headers::check_id,
    profile::Profile,
    proof::{Id, ProofDetails},
    time::Window,
};

/// Proof that a delivery was verified, with what is known about it. Only verification makes one.
///
/// The layer puts it in the request's extensions.
///
/// ```
/// use axum::{Extension, Router, body::Body, http::Request, routing::post};
/// use tower_webhook::{Signer, Verified, Verifier, VerifyWebhookLayer};
///
/// async fn receive(Extension(verified): Extension<Verified>) {
///     assert_eq!((verified.scheme(), verified.id()), ("standard", Some("msg_1")));
///     assert!(verified.id_is_signed() && verified.timestamp_is_signed());
///     assert_eq!(verified.body(), "{}");
/// }
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # let secret = Signer::generate_secret()?;
/// # let layer = VerifyWebhookLayer::new(Verifier::new(&secret)?);
/// # let app = Router::new().route("/", post(receive)).route_layer(layer);
/// # let (request, now) = (Request::post("/").body("{}")?, std::time::SystemTime::now());
/// # let request = Signer::new(&secret)?.sign_delivery(request, "msg_1", now)?.map(Body::from);
/// # assert_eq!(tower::ServiceExt::oneshot(app, request).await?.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Verified {
    /// Empty if there is none, or if it is in the body.
    id: Id,
    /// The id in the body, which is parsed on first use.
    body_id: OnceLock<Option<Box<str>>>,
    details: ProofDetails,
    source: Arc<Source>,
    pub(crate) body: Bytes,
    /// The name of the layer that verified it.
    pub(crate) layer: Option<Arc<str>>,
}

/// The scheme, tenant and key that verified a delivery.
pub(super) struct Source {
    pub(super) profile: Arc<Profile>,
    pub(super) tenant: Option<Arc<str>>,
    pub(super) key_index: usize,
    pub(super) key_name: Option<Arc<str>>,
}

impl Verified {
    /// The one place where a `Verified` is made.
    #[inline(always)]
    pub(super) fn new(
        proof: Proof<'_>,
        source: &Arc<Source>,
        window: Window,
    ) -> Result<Self, Rejection> {
        let Proof { id, details } = proof;
        let sent = details.time.filter(|_| details.time_is_signed);
        if sent.is_some() || details.expires.is_some() {
            let freshness = window.check(sent, details.expires);
            freshness.map_err(Rejection::after_match)?;
        }
        let id = match check_id(&id) {
            _ if source.profile.ignores_proofs_id => &[],
            Ok(()) => &*id,
            Err(problem) if details.id_is_signed => {
                let note = format!("the signed id {problem}");
                return Err(Rejection::new(Reason::InvalidHeaders, note).after_match());
            }
            // An unsigned id is only reported, so a bad one costs the id and not the delivery.
            Err(_) => &[],
        };
        Ok(Self {
            id: Id::from(id),
            body_id: OnceLock::new(),
            details,
            source: source.clone(),
            body: Bytes::new(),
            layer: None,
        })
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.source.profile
    }

    /// The bytes that were verified. A handler that reads them here cannot be mounted without the
    /// layer, and meets no second limit, such as the 2 MB of axum's extractors.
    ///
    /// It is empty after [`Verifier::verify`](crate::Verifier::verify), which only borrows the body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The [id](crate::scheme::Scheme::id) of the scheme that verified the delivery.
    pub fn scheme(&self) -> &str {
        &self.source.profile.id
    }

    /// How much of the delivery the signature covers.
    pub fn coverage(&self) -> Coverage {
        self.details.coverage
    }

    /// The delivery's id, if the sender sends one. Standard Webhooks always does.
    ///
    /// An id in the body, such as Stripe's, is parsed at the first call. That works behind the
    /// layer; [`Verifier::verify`](crate::Verifier::verify) keeps no copy of the body, so after it
    /// use [`id_in`](Self::id_in).
    pub fn id(&self) -> Option<&str> {
        let in_body = || self.profile().id_in(&self.body).map(Into::into);
        match &*self.id {
            [] => self.body_id.get_or_init(in_body).as_deref(),
            id => str::from_utf8(id).ok(),
        }
    }

    /// The delivery's id, from its header or from `body`, which must be the body that was verified.
    pub fn id_in(&self, body: &[u8]) -> Option<Cow<'_, str>> {
        let known = self.id().map(Cow::Borrowed);
        known.or_else(|| self.profile().id_in(body).map(Cow::Owned))
    }

    /// Whether [`id`](Self::id) returns an id that the signature covers. Anyone who replays the
    /// request can change one that it does not.
    pub fn id_is_signed(&self) -> bool {
        let is_covered = match self.id.is_empty() {
            true => self.details.coverage == Coverage::Body,
            false => self.details.id_is_signed,
        };
        is_covered && self.id().is_some()
    }

    /// When the sender says that it sent this attempt.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.details.time?.to_system_time()
    }

    /// Whether the signature covers a time or an expiry. If not, a captured request can be replayed
    /// for as long as the key is valid.
    pub fn timestamp_is_signed(&self) -> bool {
        self.details.time_is_signed || self.details.expires.is_some()
    }

    /// Whether the signature covers the request's whole query.
    pub fn query_is_signed(&self) -> bool {
        self.details.query_is_signed
    }

    /// The index of the matching key in the list of keys; the first, if several match.
    pub fn key_index(&self) -> usize {
        self.source.key_index
    }

    /// The [name](crate::Key::named) of the matching key. Unlike its index, it stays the same
    /// across a rotation.
    pub fn key_name(&self) -> Option<&str> {
        self.source.key_name.as_deref()
    }

    /// The tenant whose key matched, with [a key per tenant](crate::Verifier::per_tenant).
    pub fn tenant(&self) -> Option<&str> {
        self.source.tenant.as_deref()
    }
}

impl fmt::Debug for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verified")
            .field("scheme", &self.scheme())
            .field("coverage", &self.coverage())
            .field("id", &self.id())
            .field("timestamp", &self.timestamp())
            .field("key_index", &self.key_index())
            .field("key_name", &self.key_name())
            .field("tenant", &self.tenant())
            .finish_non_exhaustive()
    }
}
