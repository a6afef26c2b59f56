//! [`Verified`], which a handler receives. Its constructor runs the checks that no sender can skip.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use bytes::Bytes;
use http::Response;

use super::{
    Coverage, EventKey, Proof,
    definition::Profile,
    handshake::plain_text,
    headers::check_id,
    proof::{Id, ProofDetails},
    rejection::{Reason, Rejection},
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
    /// Empty if there is none.
    id: Id,
    details: ProofDetails,
    pub(crate) origin: Arc<Origin>,
    /// For a scheme whose id is in the body: the body, and the id, which is parsed on first use.
    body_id: Option<Box<(Bytes, OnceLock<Option<String>>)>>,
}

/// The scheme, tenant and key that verified a delivery.
pub(crate) struct Origin {
    pub(crate) profile: Arc<Profile>,
    pub(crate) tenant: Option<Arc<str>>,
    pub(crate) key_index: usize,
    pub(crate) key_name: Option<Arc<str>>,
}

impl Verified {
    /// The one place where a `Verified` is made.
    #[inline(always)]
    pub(super) fn new(
        proof: Proof<'_>,
        origin: &Arc<Origin>,
        window: Window,
    ) -> Result<Self, Rejection> {
        let Proof { id, details } = proof;
        if details.time_is_signed || details.expires.is_some() {
            window.check(
                details.time.filter(|_| details.time_is_signed),
                details.expires,
            )?;
        }
        let id = match check_id(&id) {
            Ok(()) => &*id,
            Err(problem) if details.id_is_signed => {
                let note = format!("the signed id {problem}");
                return Err(Rejection::new(Reason::InvalidHeaders, note));
            }
            // An unsigned id is only reported, so a bad one costs the id and not the delivery.
            Err(_) => &[],
        };
        Ok(Self {
            id: Id::from(id),
            details,
            origin: origin.clone(),
            body_id: None,
        })
    }

    /// Lets [`Verified::id`] read an id that is in the body.
    #[inline]
    pub(crate) fn attach_body(&mut self, body: &Bytes) {
        if self.origin.profile.id_in_body.is_some() {
            self.body_id = Some(Box::new((body.clone(), OnceLock::new())));
        }
    }

    /// The [id](crate::scheme::Scheme::id) of the scheme that verified the delivery.
    pub fn scheme(&self) -> &str {
        &self.origin.profile.id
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
        match self.body_id.as_deref() {
            Some((body, id)) => id.get_or_init(|| self.read_body_id(body)).as_deref(),
            None => str::from_utf8(&self.id).ok().filter(|id| !id.is_empty()),
        }
    }

    /// The delivery's id, from its header or from `body`, which must be the body that was verified.
    pub fn id_in(&self, body: &[u8]) -> Option<Cow<'_, str>> {
        let known = self.id().map(Cow::Borrowed);
        known.or_else(|| self.read_body_id(body).map(Cow::Owned))
    }

    /// An empty id counts as absent, since it would make unrelated deliveries look like duplicates.
    fn read_body_id(&self, body: &[u8]) -> Option<String> {
        self.origin.profile.id_in_body.as_ref()?(body).filter(|id| !id.is_empty())
    }

    /// Whether [`id`](Self::id) returns an id that the signature covers. Anyone who replays the
    /// request can change one that it does not.
    pub fn id_is_signed(&self) -> bool {
        let is_covered = match self.body_id {
            Some(_) => self.details.coverage == Coverage::Body,
            None => self.details.id_is_signed,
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

    /// Whether the header or query parameter `name` may hold this delivery's signature or token.
    #[cfg(feature = "inbox")]
    pub(crate) fn may_have_credential_in(&self, name: &str) -> bool {
        match &self.origin.profile.credentials {
            Some(names) => names.iter().any(|it| it.eq_ignore_ascii_case(name)),
            // Such a token is good for any body, so one that could be anywhere must not be kept.
            None => self.details.coverage == Coverage::Caller && name != "content-type",
        }
    }

    /// The verified `body` as it may be stored: without a token that would let its reader forge others.
    #[cfg(feature = "inbox")]
    pub(crate) fn without_credentials(&self, body: Bytes) -> Bytes {
        let redact = self.origin.profile.redacted_body.as_ref();
        redact
            .and_then(|redact| redact(&body))
            .map_or(body, Bytes::from)
    }

    /// The index of the matching key in the list of keys; the first, if several match.
    pub fn key_index(&self) -> usize {
        self.origin.key_index
    }

    /// The [name](crate::Key::named) of the matching key. Unlike its index, it stays the same
    /// across a rotation.
    pub fn key_name(&self) -> Option<&str> {
        self.origin.key_name.as_deref()
    }

    /// The tenant whose key matched, with [a key per tenant](crate::Verifier::per_tenant).
    pub fn tenant(&self) -> Option<&str> {
        self.origin.tenant.as_deref()
    }

    /// How this sender's duplicates are recognised.
    pub fn event_key(&self) -> EventKey {
        self.origin.profile.event_key
    }

    /// The verified `body` without what the sender changes on a retry, such as Linear's time. It is
    /// for comparing deliveries, and need not be valid JSON.
    pub fn stable_body<'b>(&self, body: &'b [u8]) -> Cow<'b, [u8]> {
        let stable = self.origin.profile.stable_body.as_ref();
        stable
            .and_then(|read| read(body))
            .map_or(body.into(), Cow::Owned)
    }

    /// A response that this sender counts as success.
    pub fn acknowledgement(&self) -> Response<Bytes> {
        let (status, text) = self.origin.profile.acknowledgement;
        let mut response = match status {
            http::StatusCode::NO_CONTENT => Response::default(),
            _ => plain_text(text),
        };
        *response.status_mut() = status;
        response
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
