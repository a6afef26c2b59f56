use std::{
    fmt,
    sync::Arc,
    task::Poll,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, request::Parts};

use super::{
    head::{Head, Window},
    keys::{KeyRing, KeySource},
    rejection::Rejection,
    search::{Candidate, Search},
    verified::Verified,
};
use crate::scheme::{
    Scheme,
    error::ConfigError,
    key::{Key, Role},
    rules::Rules,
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
    pub(crate) rules: Arc<Rules>,
    /// Empty where there is a lookup.
    pub(crate) keys: KeySource,
    pub(crate) lookup: Option<Arc<L>>,
    tolerance: Duration,
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
}

/// Stands in for the tenant lookup of a [`Verifier`] that has keys of its own.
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
    /// If the list is empty, any key is bad, or the scheme is unsafe or lacks its public URL.
    pub fn for_scheme(
        scheme: Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let rules = Rules::new(scheme, Role::Verify)?;
        let ring = KeyRing::new(&rules.scheme, keys)?;
        Ok(Self::assemble(rules, ring, None))
    }

    /// Checks a delivery now. `body` must be the exact bytes that were received.
    ///
    /// For a scheme that signs the method or the URL, the delivery counts as a POST to the public
    /// URL; [`verify_request`](Self::verify_request) reads the real ones.
    ///
    /// # Errors
    ///
    /// With the reason why the delivery must be refused.
    pub fn verify(
        &self,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Verified, Rejection> {
        self.verify_at(headers, body, self.now())
    }

    /// Like [`verify`](Self::verify), as of `now`.
    ///
    /// # Errors
    ///
    /// With the reason why the delivery must be refused.
    pub fn verify_at(
        &self,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
        now: SystemTime,
    ) -> Result<Verified, Rejection> {
        self.check(headers, None, body.as_ref(), now)
    }

    /// Like [`verify`](Self::verify), with the request's method, path and query.
    ///
    /// # Errors
    ///
    /// With the reason why the delivery must be refused.
    pub fn verify_request(
        &self,
        request: &Parts,
        body: impl AsRef<[u8]>,
    ) -> Result<Verified, Rejection> {
        self.check(&request.headers, Some(request), body.as_ref(), self.now())
    }

    fn check(
        &self,
        headers: &HeaderMap,
        request: Option<&Parts>,
        body: &[u8],
        now: SystemTime,
    ) -> Result<Verified, Rejection> {
        let with_status =
            |rejection: Rejection| rejection.with_refusal_status(self.rules.scheme.refusal_status);
        let head = self.read_head(headers, now).map_err(with_status)?;
        let candidate = Candidate {
            rules: &self.rules,
            head: &head,
            request,
            body,
        };
        let keys = self.keys.current();
        let mut search = Search::default();
        loop {
            if let Poll::Ready(verdict) = search.resume(&candidate, &keys, usize::MAX) {
                return verdict.map_err(with_status);
            }
        }
    }
}

impl<L> Verifier<L> {
    pub(crate) fn assemble(rules: Rules, ring: KeyRing, lookup: Option<L>) -> Self {
        Self {
            tolerance: rules.scheme.tolerance,
            rules: Arc::new(rules),
            keys: KeySource::Fixed(Arc::new(ring)),
            lookup: lookup.map(Arc::new),
            clock: None,
        }
    }

    /// How far a signed timestamp may lie from the clock, either way and inclusive. The default is
    /// the scheme's: 300 s for Standard Webhooks. Zero means zero, not "off".
    #[must_use]
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// Reads the time from `clock` instead of the system, so that a test can set it.
    #[must_use]
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Some(Arc::new(clock));
        self
    }

    #[inline]
    pub(crate) fn now(&self) -> SystemTime {
        self.clock
            .as_ref()
            .map_or_else(SystemTime::now, |clock| clock())
    }

    #[inline]
    pub(crate) fn read_head<'a>(
        &'a self,
        headers: &'a HeaderMap,
        now: SystemTime,
    ) -> Result<Head<'a>, Rejection> {
        Head::read(
            &self.rules,
            headers,
            Window {
                now,
                tolerance: self.tolerance,
            },
        )
    }
}

impl<L> Clone for Verifier<L> {
    fn clone(&self) -> Self {
        Self {
            rules: self.rules.clone(),
            keys: self.keys.clone(),
            lookup: self.lookup.clone(),
            tolerance: self.tolerance,
            clock: self.clock.clone(),
        }
    }
}

impl<L> fmt::Debug for Verifier<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("scheme", &self.rules.scheme.id)
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}
