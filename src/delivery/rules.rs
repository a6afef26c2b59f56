//! What a scheme tells dedupe and the inbox: how to recognise a duplicate, how to acknowledge a
//! delivery, and what not to store.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::signature::{
    ConfigError, ConfigErrorKind, Scheme, Verified,
    handshake::plain_text,
    profile::{BodyReader, Profile},
};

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

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) event_key: EventKey,
    pub(crate) acknowledgement: (StatusCode, &'static str),
    pub(crate) retry_period: Duration,
    /// Returns a verified body without the part that a retry changes.
    pub(crate) stable_body: Option<BodyReader<Vec<u8>>>,
    /// The headers and query parameters that hold a signature or a token, or `None` if a custom
    /// sender did not list them.
    pub(crate) credentials: Option<Vec<String>>,
    redacted_body: Option<BodyReader<Vec<u8>>>,
}

impl Rules {
    pub(crate) const DEFAULT: Self = Self {
        event_key: EventKey::Id,
        acknowledgement: (StatusCode::OK, ""),
        retry_period: Duration::ZERO,
        stable_body: None,
        credentials: None,
        redacted_body: None,
    };

    pub(crate) fn of(profile: &Profile) -> &Self {
        static DEFAULT: Rules = Rules::DEFAULT;
        profile.extensions.get().unwrap_or(&DEFAULT)
    }

    pub(crate) fn of_mut(scheme: &mut Scheme) -> &mut Self {
        scheme.profile.extensions.get_or_insert(Self::DEFAULT)
    }
}

/// For dedupe and the inbox.
impl Scheme {
    /// The 2xx status and the text with which dedupe and the inbox acknowledge a delivery. The
    /// default is an empty 200.
    #[must_use]
    pub fn acknowledgement(mut self, status: StatusCode, text: &'static str) -> Self {
        if !status.is_success() {
            let message = "the acknowledgement must be a 2xx";
            self.fail(ConfigError::new(ConfigErrorKind::InvalidScheme, message));
        }
        Rules::of_mut(&mut self).acknowledgement = (status, text);
        self
    }

    /// Sets how duplicates are recognised. The default is [`EventKey::Id`].
    #[must_use]
    pub fn event_key(mut self, key: EventKey) -> Self {
        Rules::of_mut(&mut self).event_key = key;
        self
    }

    /// Declares how long the sender retries a delivery, so that dedupe and the inbox remember one
    /// for [long enough](Verified::repeats_within).
    #[must_use]
    pub fn retry_period(mut self, period: Duration) -> Self {
        Rules::of_mut(&mut self).retry_period = period;
        self
    }

    /// Declares a header or query parameter that holds the signature or token of a
    /// [`Sender`](crate::scheme::Sender) of your own, so that the inbox does not store it. Call it
    /// once for each. Other schemes know theirs.
    ///
    /// Without it, a delivery that [proves only its caller](crate::scheme::Coverage::Caller) may
    /// have its token anywhere, and is stored with no query and no header but `Content-Type`.
    #[must_use]
    pub fn credential_in(mut self, name: &str) -> Self {
        let names = Rules::of_mut(&mut self).credentials.get_or_insert_default();
        names.push(name.trim().to_owned());
        self
    }

    /// Declares that the body holds a token which would be good for any other body. `redact` returns
    /// a verified body without it, and the inbox stores that.
    #[must_use]
    pub fn credential_in_body(
        mut self,
        redact: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Rules::of_mut(&mut self).redacted_body = Some(Arc::new(redact));
        self
    }
}

/// For dedupe and the inbox.
impl Verified {
    /// How this sender's duplicates are recognised.
    pub fn event_key(&self) -> EventKey {
        Rules::of(self.profile()).event_key
    }

    /// How long a repeat of this delivery can still arrive: the sender's retry period, or the
    /// scheme's tolerance if that is longer, and a day for the sender's queue to lag.
    pub fn repeats_within(&self) -> Duration {
        let profile = self.profile();
        let period = Rules::of(profile).retry_period.max(profile.tolerance);
        period.saturating_add(Duration::from_hours(24))
    }

    /// The verified `body` without what the sender changes on a retry, such as Linear's time. It is
    /// for comparing deliveries, and need not be valid JSON.
    pub fn stable_body<'b>(&self, body: &'b [u8]) -> Cow<'b, [u8]> {
        let read = Rules::of(self.profile()).stable_body.as_ref();
        read.and_then(|read| read(body))
            .map_or(body.into(), Cow::Owned)
    }

    /// The verified `body` as it may be stored or logged: without a token that would let its reader
    /// forge deliveries, such as Mailgun's.
    pub fn without_credentials(&self, body: Bytes) -> Bytes {
        let redact = Rules::of(self.profile()).redacted_body.as_ref();
        redact
            .and_then(|redact| redact(&body))
            .map_or(body, Bytes::from)
    }

    /// A response that this sender counts as success.
    ///
    /// Lemon Squeezy, Linear, Mailgun, Mercado Pago (or 201), Meta, Paddle, Paystack, QuickBooks,
    /// Telnyx, Vonage, WorkOS and Xero count only 200. Supabase wants 204 or JSON, Zulip wants JSON, and
    /// Discord's webhook events want 204.
    pub fn acknowledgement(&self) -> Response<Bytes> {
        let (status, text) = Rules::of(self.profile()).acknowledgement;
        let mut response = match status {
            StatusCode::NO_CONTENT => Response::default(),
            _ => plain_text(text),
        };
        *response.status_mut() = status;
        response
    }
}
