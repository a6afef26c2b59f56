//! [`Scheme`]: how a sender signs, and the limits and responses that suit it.

use std::{any::Any, fmt, sync::Arc, time::Duration, time::SystemTime};

use http::{HeaderMap, HeaderName, Method, StatusCode, Uri};

use super::{
    ConfigErrorKind, Sender,
    erased::AnySender,
    error::{ConfigError, SignError},
    key::Key,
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
    pub(crate) factory: Arc<dyn SchemeFactory>,
}

/// A scheme's settings other than how it signs: limits, responses and how to recognise duplicates.
#[derive(Clone)]
pub(crate) struct Profile {
    pub(crate) id: Arc<str>,
    pub(crate) tolerance: Duration,
    pub(crate) max_body_size: usize,
    pub(crate) refusal_status: StatusCode,
    pub(crate) refusals_are_empty: bool,
    pub(crate) acknowledgement: (StatusCode, &'static str),
    pub(crate) event_key: EventKey,
    /// Finds the delivery's id in a verified body.
    pub(crate) id_in_body: Option<BodyReader<String>>,
    /// Returns a verified body without the part that a retry changes.
    pub(crate) stable_body: Option<BodyReader<Vec<u8>>>,
    /// The headers and query parameters that hold a signature or a token, or `None` if a custom
    /// sender did not list them.
    pub(crate) credentials: Option<Vec<String>>,
    /// Returns a verified body without a token in it that would be good for any other body.
    #[allow(dead_code, reason = "the presets set it, and only the inbox reads it")]
    pub(crate) redacted_body: Option<BodyReader<Vec<u8>>>,
}

pub(crate) type BodyReader<T> = Arc<dyn Fn(&[u8]) -> Option<T> + Send + Sync>;

/// What dedupe and the inbox compare to recognise a duplicate of this sender's deliveries.
///
/// ```
/// use tower_webhook::scheme::{EventKey, Scheme};
/// # use tower_webhook::{Signer, Verifier};
/// # let secret = Signer::generate_secret()?;
/// # let headers = Signer::new(&secret)?.sign("msg_1", std::time::SystemTime::now(), "{}")?;
///
/// // For a sender whose retries have a new id, but the same body.
/// let scheme = Scheme::standard().event_key(EventKey::Body);
/// let verified = Verifier::for_scheme(scheme, [secret])?.verify(&headers, "{}")?;
/// assert_eq!(verified.event_key(), EventKey::Body);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKey {
    /// The delivery's id. An unsigned id counts together with the body, so that a replayed body
    /// cannot take another event's id. A delivery without an id is always new.
    Id,
    /// The body, unless it is empty. Choose it only if each body holds its own id or event time.
    Body,
    /// The body, if it has a JSON field of this name. Any other delivery is new. This is for a
    /// sender whose bodies hold an id or event time only for some kinds of event.
    BodyWith(&'static str),
    /// There is no such key, so every delivery is new.
    Nothing,
}

/// Builds a scheme's verifying and signing code, or reports what is wrong with its settings.
pub(crate) trait SchemeFactory: Any + Send + Sync {
    fn sender(&self) -> Result<Arc<dyn AnySender>, ConfigError>;
    fn signer(&self, keys: &[Key]) -> Result<Box<dyn Sign>, ConfigError>;

    /// Whether a delivery may carry a time to check.
    fn needs_clock(&self) -> bool {
        true
    }

    /// Every header that may hold a signature or a token, unless that is not known.
    fn signature_headers(&self) -> Option<Vec<String>> {
        None
    }
}

/// A scheme's signing code, with its keys.
pub(crate) trait Sign: Send + Sync {
    /// Adds the signature to `request`. Returns a new body if that is where the signature goes.
    fn sign(&self, request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError>;
    fn id_header(&self) -> Option<&HeaderName>;
}

/// A delivery that is about to be signed.
pub(crate) struct Outgoing<'a> {
    pub(crate) headers: &'a mut HeaderMap,
    /// `None` stands for a POST to the public URL.
    #[allow(dead_code, reason = "only presets sign the method or the URL")]
    pub(crate) target: Option<(&'a Method, &'a mut Uri)>,
    pub(crate) id: &'a str,
    pub(crate) time: SystemTime,
    pub(crate) body: &'a [u8],
}

/// A user's own [`Sender`].
struct CustomSender(Arc<dyn AnySender>);

impl SchemeFactory for CustomSender {
    fn sender(&self) -> Result<Arc<dyn AnySender>, ConfigError> {
        Ok(self.0.clone())
    }

    fn signer(&self, _: &[Key]) -> Result<Box<dyn Sign>, ConfigError> {
        let message = "a scheme that is made from a Sender verifies, and cannot sign";
        Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message))
    }
}

impl Scheme {
    /// The scheme of a [`Sender`] of your own. `id` names it in logs and in
    /// [`Verified::scheme`](crate::Verified::scheme).
    pub fn from_sender(id: &str, sender: impl Sender) -> Self {
        Self::from_factory(id, CustomSender(Arc::new(sender)))
    }

    pub(crate) fn from_factory(id: &str, factory: impl SchemeFactory) -> Self {
        let profile = Profile {
            id: id.into(),
            tolerance: Duration::from_mins(5),
            max_body_size: 1024 * 1024,
            refusal_status: StatusCode::BAD_REQUEST,
            refusals_are_empty: false,
            acknowledgement: (StatusCode::OK, ""),
            event_key: EventKey::Id,
            id_in_body: None,
            stable_body: None,
            redacted_body: None,
            credentials: None,
        };
        let factory = Arc::new(factory);
        Self { profile, factory }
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
        self.profile.refusal_status = status;
        self
    }

    /// The 2xx status and the text with which dedupe and the inbox acknowledge a delivery. The
    /// default is an empty 200.
    #[must_use]
    pub fn acknowledgement(mut self, status: StatusCode, text: &'static str) -> Self {
        self.profile.acknowledgement = (status, text);
        self
    }

    /// Sets how duplicates are recognised. The default is [`EventKey::Id`].
    #[must_use]
    pub fn event_key(mut self, key: EventKey) -> Self {
        self.profile.event_key = key;
        self
    }

    /// Declares a header or query parameter that holds the signature or token of a [`Sender`] of
    /// your own, so that the inbox does not store it. Call it once for each. Other schemes know
    /// theirs.
    ///
    /// Without it, a delivery that [proves only its caller](super::Coverage::Caller) may have its
    /// token anywhere, and is stored with no query and no header but `Content-Type`.
    #[must_use]
    pub fn credential_in(mut self, name: &str) -> Self {
        let names = self.profile.credentials.get_or_insert_default();
        names.push(name.trim().to_owned());
        self
    }
}

impl Profile {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let message = match (self.refusal_status, self.acknowledgement.0) {
            (refusal, _) if !refusal.is_client_error() => "the refusal status must be a 4xx",
            (_, success) if !success.is_success() => "the acknowledgement must be a 2xx",
            _ => return Ok(()),
        };
        Err(ConfigError::new(ConfigErrorKind::InvalidScheme, message))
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
