//! Keys that are looked up for each request, by tenant or by key id.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use http::request::Parts;

use super::verifier::{KeySource, Lookup, Verifier};
use crate::signature::{
    ConfigError, ConfigErrorKind, Key, Reason, Rejection, Scheme, key_ring::KeyRing,
};

/// A tenant's name and keys, as a [lookup](Verifier::per_tenant) finds them.
///
/// Cheap to clone. Its keys are prepared at its first use, so a cached tenant is faster.
///
/// ```
/// use std::convert::Infallible;
/// use http::{Request, Response};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_webhook::{Signer, Tenant, Verified, Verifier, VerifyWebhookLayer};
/// use tower_webhook::{middleware::BufferedBody, scheme::Scheme};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let secret = Signer::generate_secret()?;
/// let acme = Tenant::new("acme", [&secret]);
/// let verifier = Verifier::per_tenant(Scheme::standard(), move |request| {
///     let tenant = (request.uri.path() == "/acme").then(|| acme.clone());
///     async { Ok::<_, Infallible>(tenant) }
/// })?;
/// let service = ServiceBuilder::new().layer(VerifyWebhookLayer::new(verifier)).service_fn(
///     async |request: Request<BufferedBody>| {
///         assert_eq!(request.extensions().get().and_then(Verified::tenant), Some("acme"));
///         Response::builder().body(String::new())
///     },
/// );
///
/// let (request, now) = (Request::post("/acme").body("{}")?, std::time::SystemTime::now());
/// let request = Signer::new(&secret)?.sign_delivery(request, "msg_1", now)?;
/// assert_eq!(service.oneshot(request.map(BufferedBody::from)).await?.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Tenant(Arc<TenantKeys>);

#[derive(Clone)]
struct TenantKeys {
    name: Arc<str>,
    keys: Vec<Key>,
    scheme: Option<Scheme>,
    cached_ring: OnceLock<Arc<KeyRing>>,
}

impl Tenant {
    /// A tenant that may sign with any of `keys`. List the newest first.
    pub fn new(name: impl AsRef<str>, keys: impl IntoIterator<Item = impl Into<Key>>) -> Self {
        Self(Arc::new(TenantKeys {
            name: name.as_ref().into(),
            keys: keys.into_iter().map(Into::into).collect(),
            scheme: None,
            cached_ring: OnceLock::new(),
        }))
    }

    /// The tenant's own scheme, with its own settings such as a public URL. Its
    /// [id](Scheme::id) must be among those that the [verifier lists](Verifier::per_tenant_among).
    /// The default is the first of them.
    #[must_use]
    pub fn scheme(mut self, scheme: impl Into<Scheme>) -> Self {
        let tenant = Arc::make_mut(&mut self.0);
        (tenant.scheme, tenant.cached_ring) = (Some(scheme.into()), OnceLock::new());
        self
    }

    /// The tenant's keys, for a verifier with these `schemes`.
    fn key_ring(&self, schemes: &[KeyRing]) -> Result<Arc<KeyRing>, ConfigError> {
        let (tenant, first) = (&*self.0, &schemes[0]);
        let is_listed = |id: &str| schemes.iter().any(|listed| *listed.profile.id == *id);
        let scheme = match (&tenant.scheme, tenant.cached_ring.get()) {
            (Some(own), _) if !is_listed(own.id()) => {
                let message = format!("the verifier does not list the scheme {}", own.id());
                return Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message));
            }
            (Some(_), Some(ring)) => return Ok(ring.clone()),
            (Some(own), None) => &own.clone().into_ring()?,
            // One tenant may serve several verifiers.
            (None, Some(ring)) if Arc::ptr_eq(&ring.profile, &first.profile) => {
                return Ok(ring.clone());
            }
            (None, _) => first,
        };
        let ring = scheme.with_keys(&tenant.keys, Some(tenant.name.clone()))?;
        tenant.cached_ring.get_or_init(|| ring.clone());
        Ok(ring)
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenant")
            .field("name", &self.0.name)
            .finish_non_exhaustive()
    }
}

/// The cause is escaped and truncated, because it may contain text from the request.
pub(crate) fn lookup_failed(cause: impl fmt::Display) -> Rejection {
    let shortened = format!("{:.300}", cause.to_string());
    Rejection::new(Reason::KeyLookupFailed, format!("{shortened:?}"))
}

pub(crate) fn unknown_key() -> Rejection {
    let note = "no key has the key id that the request names; has the sender rotated its keys?";
    Rejection::new(Reason::NoMatchingSignature, note)
}

impl Verifier {
    /// A verifier for a [`VerifyWebhookLayer`](crate::VerifyWebhookLayer) that looks up each
    /// request's keys, from its path, host, a header or an extension.
    ///
    /// The lookup runs once the headers have passed and the body has arrived. It must be `Send`. In
    /// Cloudflare Workers, wrap a lookup's future in `worker::send::SendFuture`, and what it captures
    /// in `SendWrapper`.
    ///
    /// | The lookup | The sender gets |
    /// | --- | --- |
    /// | returns `Ok(None)` | the same rejection as for a wrong signature, so tenants cannot be listed |
    /// | fails, returns a bad key or runs past the deadline | 503 `key_lookup_failed`, and retries |
    ///
    /// ```
    /// use tower_webhook::{Tenant, Verifier, VerifyWebhookLayer, scheme::Scheme};
    /// # async fn secret_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
    ///
    /// let verifier = Verifier::per_tenant(Scheme::standard(), |request| {
    ///     let name = request.uri.path().trim_start_matches("/webhooks/").to_owned();
    ///     async move {
    ///         let secret = secret_of(&name).await?;
    ///         Ok::<_, std::io::Error>(secret.map(|secret| Tenant::new(name, [secret])))
    ///     }
    /// })?;
    /// let layer = VerifyWebhookLayer::new(verifier);
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the scheme is unsafe or lacks a setting.
    pub fn per_tenant<F, E>(
        scheme: impl Into<Scheme>,
        lookup: impl Fn(&Parts) -> F + Send + Sync + 'static,
    ) -> Result<Self, ConfigError>
    where
        F: Future<Output = Result<Option<Tenant>, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self::per_tenant_among([scheme], lookup)
    }

    /// Like [`per_tenant`](Self::per_tenant), for tenants that each use [one](Tenant::scheme) of
    /// `schemes`.
    ///
    /// Responses to unverified requests depend only on this list, so they do not reveal which
    /// tenants exist or which scheme one uses. A request must pass the header checks of one listed
    /// scheme, is refused with that scheme's status, and may be as large as the largest of their
    /// caps. Unsigned handshakes are answered with the listed scheme's settings, such as Meta's
    /// verify token. Vonage's 503 for a missing token is given only if it is listed first, and
    /// beside no scheme whose signature is in the body.
    ///
    /// ```
    /// use std::convert::Infallible;
    /// use tower_webhook::{Signer, Tenant, Verifier, scheme::Scheme};
    ///
    /// let strict = Scheme::standard().default_tolerance(std::time::Duration::from_secs(30));
    /// let bank = Tenant::new("bank", [Signer::generate_secret()?]).scheme(strict);
    /// let verifier = Verifier::per_tenant_among([Scheme::standard()], move |request| {
    ///     let tenant = (request.uri.path() == "/webhooks/bank").then(|| bank.clone());
    ///     async { Ok::<_, Infallible>(tenant) }
    /// })?;
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the list is empty, or a scheme is unsafe or lacks a setting.
    pub fn per_tenant_among<F, E>(
        schemes: impl IntoIterator<Item = impl Into<Scheme>>,
        lookup: impl Fn(&Parts) -> F + Send + Sync + 'static,
    ) -> Result<Self, ConfigError>
    where
        F: Future<Output = Result<Option<Tenant>, E>> + Send + 'static,
        E: fmt::Display,
    {
        let schemes = schemes.into_iter().map(|it| it.into().into_ring());
        let schemes: Arc<[_]> = schemes.collect::<Result<_, _>>()?;
        if schemes.is_empty() {
            let message = "the list of schemes is empty";
            return Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message));
        }
        let listed = schemes.clone();
        let find = move |request: &Parts| {
            let listed = listed.clone();
            prepared(
                lookup(request),
                Rejection::no_match,
                move |tenant: Tenant| {
                    let ring = tenant.key_ring(&listed);
                    ring.map_err(|error| format!("{error} (tenant {})", tenant.0.name))
                },
            )
        };
        Ok(Self::assemble(schemes, KeySource::ByTenant(Arc::new(find))))
    }

    /// A verifier for a [`VerifyWebhookLayer`](crate::VerifyWebhookLayer) that looks up each
    /// request's key by its [key id](crate::scheme::Sender::key_id). `examples/custom_sender` is a
    /// whole program.
    ///
    /// The id is untrusted text of up to [4,096 bytes](crate::limits::MAX_FIELD_LEN), and empty if
    /// the request has none. Never let it choose a host; cache what you find, and rate-limit the
    /// fetches for unknown ids. `Ok(None)` is refused like a wrong signature, and an error gets
    /// 503.
    ///
    /// # Errors
    ///
    /// If the scheme is unsafe or lacks a setting.
    ///
    /// ```
    /// # use tower_webhook::{scheme::*, *};
    /// # struct Acme;
    /// impl Sender for Acme {
    /// #   type Key = Vec<u8>;
    /// #   type Pending = String;
    /// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
    /// #   fn read_head(&self, head: &Head<'_>) -> Result<String, Rejection> {
    /// #       Ok(String::from_utf8_lossy(head.header(&http::HeaderName::from_static("acme-key"))?).into())
    /// #   }
    /// #   async fn check(&self, _: &String, key: &Vec<u8>, head: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> {
    /// #       Match::equal(key, head.header(&http::header::AUTHORIZATION)?)
    /// #   }
    /// #   fn finish<'a>(&self, _: &'a String, _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
    ///     fn key_id<'p>(&self, key_id: &'p String) -> Option<&'p str> {
    ///         Some(key_id)
    ///     }
    ///     // …
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
    /// # use {http_body_util::BodyExt, tower::{Layer, ServiceExt}};
    /// # let handler = tower::service_fn(async |_| http::Response::builder().body(String::new()));
    /// let verifier = Verifier::with_key_lookup(Scheme::from_sender("acme", Acme), |id| async move {
    ///     Ok::<_, std::io::Error>((id == "key_1").then(|| Key::new("secret")))
    /// })?;
    /// let service = VerifyWebhookLayer::new(verifier).layer(handler);
    ///
    /// for (id, status) in [("key_1", 200), ("key_2", 400)] {
    ///     let request = http::Request::post("/").header("authorization", "secret").header("acme-key", id);
    ///     assert_eq!(service.clone().oneshot(request.body(String::new())?).await?.status(), status);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn with_key_lookup<F, E>(
        scheme: impl Into<Scheme>,
        lookup: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Result<Self, ConfigError>
    where
        F: Future<Output = Result<Option<Key>, E>> + Send + 'static,
        E: fmt::Display,
    {
        let schemes = Arc::new([scheme.into().into_ring()?]);
        let listed = schemes.clone();
        let find = move |key_id| {
            let listed = listed.clone();
            prepared(lookup(key_id), unknown_key, move |key| {
                listed[0].with_keys(&[key], None)
            })
        };
        Ok(Self::assemble(schemes, KeySource::ByKeyId(Arc::new(find))))
    }
}

/// Prepares the keys that `lookup` finds. A stored key that is bad is our fault, so the sender is
/// told to retry, as for a lookup that fails.
fn prepared<T, E: fmt::Display>(
    lookup: impl Future<Output = Result<Option<T>, impl fmt::Display>> + Send + 'static,
    not_found: fn() -> Rejection,
    prepare: impl FnOnce(T) -> Result<Arc<KeyRing>, E> + Send + 'static,
) -> Lookup {
    Box::pin(async move {
        let found = lookup.await.map_err(lookup_failed)?;
        prepare(found.ok_or_else(not_found)?).map_err(lookup_failed)
    })
}
