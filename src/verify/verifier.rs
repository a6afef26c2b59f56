//! [`Verifier`]: a scheme with its keys, its tolerance and its clock.

use std::{
    borrow::Cow,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, Method, Uri, request::Parts};

use crate::{
    clock,
    signature::{
        BoxFuture, ConfigError, Head, Key, Reason, Rejection, Scheme, Verified,
        key_ring::KeyRing,
        time::{UnixTime, Window},
    },
};

/// Checks deliveries against a scheme and its keys. Cheap to clone.
///
/// Give it to a [`VerifyWebhookLayer`](crate::VerifyWebhookLayer), or call it yourself:
///
/// ```
/// use std::time::SystemTime;
/// use tower_webhook::{Signer, Verifier};
///
/// let secret = Signer::generate_secret()?;
/// let headers = Signer::new(&secret)?.sign("msg_1", SystemTime::now(), b"{}")?;
///
/// let verifier = Verifier::new(&secret)?;
/// assert_eq!(verifier.verify(&headers, b"{}")?.id(), Some("msg_1"));
///
/// let rejection = verifier.verify(&headers, b"[]").unwrap_err();
/// assert_eq!(rejection.reason().as_str(), "no_matching_signature");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Verifier {
    /// Without keys, and never empty. Only a verifier for tenants has several.
    pub(crate) schemes: Arc<[KeyRing]>,
    pub(crate) keys: KeySource,
    /// Overrides the scheme's default.
    tolerance: Option<Duration>,
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
    /// Many senders sign no time.
    needs_clock: bool,
}

#[derive(Clone)]
pub(crate) enum KeySource {
    Fixed(Arc<KeyRing>),
    #[cfg(feature = "rotation")]
    Rotatable(Arc<arc_swap::ArcSwap<KeyRing>>),
    /// No rejection may reveal whether this lookup found something, or tenants could be listed.
    ByTenant(Arc<dyn Fn(&Parts) -> Lookup + Send + Sync>),
    ByKeyId(Arc<dyn Fn(String) -> Lookup + Send + Sync>),
}

pub(crate) type Lookup = BoxFuture<'static, Result<Arc<KeyRing>, Rejection>>;

impl Verifier {
    /// A verifier for Standard Webhooks with one key, usually a `whsec_…` secret.
    ///
    /// # Errors
    ///
    /// If the key is empty, malformed, weak or of the wrong kind.
    pub fn new(key: impl Into<Key>) -> Result<Self, ConfigError> {
        Self::with_keys([key])
    }

    /// A verifier for Standard Webhooks that accepts any of `keys`. List the newest first.
    ///
    /// # Errors
    ///
    /// If the list is empty or any key is bad.
    pub fn with_keys(keys: impl IntoIterator<Item = impl Into<Key>>) -> Result<Self, ConfigError> {
        Self::for_scheme(Scheme::standard(), keys)
    }

    /// A verifier for any scheme that accepts any of `keys`. List the newest first.
    ///
    /// # Errors
    ///
    /// If the list is empty, any key is bad, or the scheme is unsafe or lacks a setting.
    pub fn for_scheme(
        scheme: impl Into<Scheme>,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        let scheme = scheme.into().into_ring()?;
        let keys = KeySource::Fixed(scheme.with_keys(&keys, None)?);
        Ok(Self::assemble(Arc::new([scheme]), keys))
    }

    pub(crate) fn assemble(schemes: Arc<[KeyRing]>, keys: KeySource) -> Self {
        // A tenant's own scheme may sign a time even if the listed one with its id does not.
        let is_by_tenant = matches!(keys, KeySource::ByTenant(_));
        Self {
            needs_clock: is_by_tenant || schemes.iter().any(|it| it.profile.signs_time),
            schemes,
            keys,
            tolerance: None,
            clock: None,
        }
    }

    /// Checks a delivery now. `body` must be the exact bytes that were received.
    ///
    /// For a scheme that signs the method or the URL, the delivery counts as a POST to the public
    /// URL; [`verify_request`](Self::verify_request) reads the real ones. A verifier that looks its
    /// keys up needs the layer, and refuses everything here with `key_lookup_failed`.
    ///
    /// # Errors
    ///
    /// If a header is missing or malformed, the timestamp is stale or no signature matches. The
    /// [`Rejection`] says which.
    pub fn verify(
        &self,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Verified, Rejection> {
        self.check(headers, None, self.now(), body.as_ref())
    }

    /// Like [`verify`](Self::verify), as of `now`.
    ///
    /// # Errors
    ///
    /// If a header is missing or malformed, the timestamp is stale or no signature matches. The
    /// [`Rejection`] says which.
    pub fn verify_at(
        &self,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
        now: SystemTime,
    ) -> Result<Verified, Rejection> {
        self.check(headers, None, now.into(), body.as_ref())
    }

    /// Like [`verify`](Self::verify), with the request's method, path and query.
    ///
    /// # Errors
    ///
    /// If a header is missing or malformed, the timestamp is stale or no signature matches. The
    /// [`Rejection`] says which.
    pub fn verify_request(
        &self,
        request: &Parts,
        body: impl AsRef<[u8]>,
    ) -> Result<Verified, Rejection> {
        let target = Some((&request.method, &request.uri));
        self.check(&request.headers, target, self.now(), body.as_ref())
    }

    #[inline]
    fn check(
        &self,
        headers: &HeaderMap,
        target: Option<(&Method, &Uri)>,
        now: UnixTime,
        body: &[u8],
    ) -> Result<Verified, Rejection> {
        let Some(ring) = self.keys_at_hand() else {
            let note = "a verifier that looks its keys up works only in VerifyWebhookLayer";
            return Err(Rejection::new(Reason::KeyLookupFailed, note));
        };
        let window = self.window(&ring, now);
        let mut verdict = ring.keys.verify(
            &Head {
                headers,
                target,
                window,
            },
            body,
        );
        if let Err(rejection) = &mut verdict {
            rejection.set_refusal_status(ring.profile.refusal_status);
        }
        verdict
    }

    /// Returns the current keys, or `None` if they are looked up for each request.
    #[inline]
    pub(crate) fn keys_at_hand(&self) -> Option<Cow<'_, Arc<KeyRing>>> {
        match &self.keys {
            KeySource::Fixed(ring) => Some(Cow::Borrowed(ring)),
            #[cfg(feature = "rotation")]
            KeySource::Rotatable(ring) => Some(Cow::Owned(ring.load_full())),
            KeySource::ByTenant(_) | KeySource::ByKeyId(_) => None,
        }
    }

    /// Sets how far a signed timestamp may be from the clock, in either direction and inclusive.
    /// This limits replays. The default is the scheme's: 300 s for Standard Webhooks. Zero does not
    /// switch the check off.
    ///
    /// No tolerance can bound a replay for a scheme that signs no time, such as GitHub's. Setting
    /// one there logs a warning.
    #[must_use]
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        #[cfg(feature = "tracing")]
        if !self.needs_clock {
            tracing::warn!("the tolerance has no effect, since this scheme signs no time");
        }
        self.tolerance = Some(tolerance);
        self
    }

    /// Reads the time from `clock` instead of the system, so that a test can set it.
    #[must_use]
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Some(Arc::new(clock));
        self
    }

    #[inline]
    pub(crate) fn now(&self) -> UnixTime {
        match &self.clock {
            _ if !self.needs_clock => UnixTime::UNREAD,
            Some(clock) => clock().into(),
            None => UnixTime::after_epoch(clock::roughly_since_epoch()),
        }
    }

    #[inline]
    pub(crate) fn window(&self, scheme: &KeyRing, now: UnixTime) -> Window {
        let tolerance = self.tolerance.unwrap_or(scheme.profile.tolerance);
        Window { now, tolerance }
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schemes: Vec<_> = self
            .schemes
            .iter()
            .map(|scheme| &scheme.profile.id)
            .collect();
        f.debug_struct("Verifier")
            .field("schemes", &schemes)
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}
