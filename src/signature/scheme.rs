//! [`Scheme`]: how a sender signs, and the limits and responses that suit it.

use std::{fmt, sync::Arc, time::Duration};

use http::StatusCode;

use super::{
    ConfigError, ConfigErrorKind, Sender, Sign,
    key_ring::{self, KeyRing, Keys},
    profile::Profile,
    sign::{self, SigningKeys},
    standard::Standard,
};

/// How a sender signs its deliveries, and what it expects of a receiver. Cheap to clone.
///
/// Take [`Scheme::standard`], or with the feature `senders` a preset or `Scheme::new`. A sender
/// that those cannot describe implements [`Sender`]. An error in a scheme is reported when a
/// [`Verifier`](crate::Verifier) or a [`Signer`](crate::Signer) is made from it.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tower_webhook::{Signer, Verifier, scheme::Scheme};
///
/// let secret = Signer::generate_secret()?;
/// let scheme = Scheme::standard().default_tolerance(Duration::from_mins(10));
/// let verifier = Verifier::for_scheme(scheme, [&secret])?;
///
/// let eight_minutes_ago = SystemTime::now() - Duration::from_mins(8);
/// let headers = Signer::new(&secret)?.sign("msg_1", eight_minutes_ago, "{}")?;
/// assert!(verifier.verify(&headers, "{}").is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Scheme {
    pub(crate) profile: Profile,
    /// The sender with no keys yet, or why it cannot verify.
    pub(crate) verifying: Result<Arc<dyn Keys>, ConfigError>,
    pub(crate) signing: Result<Arc<dyn SigningKeys>, ConfigError>,
    /// The first mistake in a chain of methods, which have no `Result` to return it in.
    error: Option<ConfigError>,
}

/// Marks [`Scheme::standard`] among a profile's extensions.
#[derive(Clone)]
pub(crate) struct IsStandard;

impl Scheme {
    /// [Standard Webhooks](https://www.standardwebhooks.com), in `webhook-*` headers or, as Clerk
    /// and Resend send it, in `svix-*` headers.
    pub fn standard() -> Self {
        let mut scheme = Self::from_signing_sender("standard", Standard::DEFAULT);
        scheme.profile.extensions.insert(IsStandard);
        scheme
    }

    /// The scheme of a [`Sender`] of your own. `id` names it in logs and in
    /// [`Verified::scheme`](crate::Verified::scheme).
    pub fn from_sender(id: &str, sender: impl Sender) -> Self {
        let mut scheme = Self::without_sender(id);
        scheme.verifying = Ok(key_ring::without_keys(Arc::new(sender)));
        scheme
    }

    /// Like [`from_sender`](Self::from_sender), for a sender that a [`Signer`](crate::Signer) can
    /// use too. [`Sign`] has an example.
    pub fn from_signing_sender(id: &str, sender: impl Sign) -> Self {
        let mut scheme = Self::without_sender(id);
        scheme.set_sender(Ok(sender));
        scheme
    }

    pub(crate) fn without_sender(id: &str) -> Self {
        let message =
            "this sender cannot sign; implement Sign, and use Scheme::from_signing_sender";
        let error = ConfigError::new(ConfigErrorKind::InvalidScheme, message);
        Self {
            profile: Profile::new(id),
            verifying: Err(error.clone()),
            signing: Err(error),
            error: None,
        }
    }

    pub(crate) fn set_sender(&mut self, sender: Result<impl Sign, ConfigError>) {
        let sender = sender.map(Arc::new);
        self.verifying = sender.clone().map(key_ring::without_keys);
        self.signing = sender.map(sign::without_keys);
    }

    /// Keeps the first mistake for when a verifier or a signer is made.
    pub(crate) fn fail(&mut self, error: ConfigError) {
        self.error.get_or_insert(error);
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// A ring with no keys, which can read requests but verifies none.
    pub(crate) fn into_ring(self) -> Result<KeyRing, ConfigError> {
        self.check()?;
        Ok(KeyRing::new(self.profile.into(), self.verifying?, None))
    }

    /// Returns the scheme's name, such as `standard` or `github`.
    pub fn id(&self) -> &str {
        &self.profile.id
    }

    /// The default for [`Verifier::tolerance`](crate::Verifier::tolerance); 300 s unless set.
    #[must_use]
    pub fn default_tolerance(mut self, tolerance: Duration) -> Self {
        self.profile.tolerance = tolerance;
        self
    }

    /// The default for [`VerifyWebhookLayer::max_body_size`](crate::VerifyWebhookLayer::max_body_size);
    /// 1 MiB unless set.
    #[must_use]
    pub fn default_max_body_size(mut self, bytes: usize) -> Self {
        self.profile.max_body_size = bytes;
        self
    }

    /// The 4xx status for bad headers, times and signatures. The default is 400.
    #[must_use]
    pub fn refusal_status(mut self, status: StatusCode) -> Self {
        if !status.is_client_error() {
            let message = "the rejection status must be a 4xx";
            self.fail(ConfigError::new(ConfigErrorKind::InvalidScheme, message));
        }
        self.profile.refusal_status = status;
        self
    }

    /// Adds `Retry-After` to each 503, for a sender that does not retry without one.
    ///
    /// By default there is none. Some senders obey it in place of their own backoff, and would use up
    /// their attempts before a short outage is over.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.profile.retry_after = Some(wait);
        self
    }
}

impl fmt::Debug for Scheme {
    // A public URL may hold a password, and a verify token is a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheme")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
