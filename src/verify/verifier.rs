//! [`Verifier`]: a scheme with its keys, its tolerance and its clock.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, request::Parts};

use super::{
    keys::{KeyRing, KeySource},
    prepared::PreparedScheme,
};
use crate::{
    clock,
    scheme::{
        Head, Scheme,
        error::ConfigError,
        key::Key,
        rejection::Rejection,
        time::{UnixTime, Window},
        verified::Verified,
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
///
/// `L` is the lookup of a verifier with [a key per tenant](Self::per_tenant).
pub struct Verifier<L = NoTenants> {
    /// Never empty. Only a verifier for tenants has several.
    pub(crate) schemes: Arc<[Arc<PreparedScheme>]>,
    pub(crate) keys: KeySource<L>,
    /// Overrides the scheme's default.
    tolerance: Option<Duration>,
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
    /// Reading the clock takes a tenth of a small delivery's check, and many senders sign no time.
    needs_clock: bool,
}

/// The lookup type of a [`Verifier`] that has keys of its own. It has no values; see [`Verifier`]
/// for an example.
#[derive(Clone, Copy, Debug)]
pub enum NoTenants {}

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
        scheme: Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        let ring = KeyRing::new(PreparedScheme::new(&scheme)?, &keys, None)?;
        Ok(Self::assemble(
            vec![ring.scheme.clone()],
            KeySource::Fixed(ring),
        ))
    }

    /// Checks a delivery now. `body` must be the exact bytes that were received.
    ///
    /// For a scheme that signs the method or the URL, the delivery counts as a POST to the public
    /// URL; [`verify_request`](Self::verify_request) reads the real ones.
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
        self.check(&self.head_of(headers, self.now()), body.as_ref())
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
        self.check(&self.head_of(headers, now.into()), body.as_ref())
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
        let window = self.window(&self.schemes[0], self.now());
        self.check(&Head::of(request, window), body.as_ref())
    }

    /// Returns `true` if one of the keys signed this request, however old it is and without the
    /// checks that follow a match.
    ///
    /// Use it only to diagnose a refusal, never to accept a request. That is why it returns no
    /// [`Verified`].
    pub fn signature_matches(&self, request: &Parts, body: impl AsRef<[u8]>) -> bool {
        let (now, tolerance) = (self.now(), Duration::MAX);
        let (head, body) = (&Head::of(request, Window { now, tolerance }), body.as_ref());
        self.keys.without_lookup().is_some_and(|ring| {
            let pending = ring.scheme.read(head, body);
            pending.is_ok_and(|it| {
                ring.scheme
                    .sender
                    .search_now(&*it, &ring.search(head, body))
                    .is_ok()
            })
        })
    }

    #[inline]
    fn head_of<'a>(&self, headers: &'a HeaderMap, now: UnixTime) -> Head<'a> {
        Head {
            headers,
            target: None,
            window: self.window(&self.schemes[0], now),
        }
    }

    #[inline]
    fn check(&self, head: &Head<'_>, body: &[u8]) -> Result<Verified, Rejection> {
        let ring = self.keys.without_lookup().ok_or_else(Rejection::no_match)?;
        let mut verdict = ring.scheme.sender.verify(&ring.search(head, body));
        if let Err(rejection) = &mut verdict {
            rejection.set_refusal_status(ring.scheme.profile.refusal_status);
        }
        verdict
    }
}

impl<L> Verifier<L> {
    pub(crate) fn assemble(schemes: Vec<Arc<PreparedScheme>>, keys: KeySource<L>) -> Self {
        // A tenant's own scheme may sign a time even if the listed one with its id does not.
        let is_lookup = matches!(keys, KeySource::Lookup(_));
        Self {
            needs_clock: is_lookup || schemes.iter().any(|scheme| scheme.needs_clock),
            schemes: schemes.into(),
            keys,
            tolerance: None,
            clock: None,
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
            None => UnixTime::after_epoch(clock::since_epoch()),
        }
    }

    #[inline]
    pub(crate) fn window(&self, scheme: &PreparedScheme, now: UnixTime) -> Window {
        let tolerance = self.tolerance.unwrap_or(scheme.profile.tolerance);
        Window { now, tolerance }
    }
}

impl<L> Clone for Verifier<L> {
    fn clone(&self) -> Self {
        Self {
            schemes: self.schemes.clone(),
            keys: self.keys.clone(),
            tolerance: self.tolerance,
            clock: self.clock.clone(),
            needs_clock: self.needs_clock,
        }
    }
}

impl<L> fmt::Debug for Verifier<L> {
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
