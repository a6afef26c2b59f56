//! What is known about a sender, as typed data.

use std::time::Duration;

use http::{HeaderName, StatusCode, request::Parts};

use super::{
    crypto::{algorithm::Algorithm, key_format::KeyFormat},
    encoding::Encoding,
    list::SignatureList,
    setting::Setting,
    time_format::TimeFormat,
};
use crate::{
    delivery::rules::{EventKey, Rules},
    signature::{ConfigError, Coverage, profile::Profile},
};

/// What is known about a sender: what it signs, where its id, time and signature sit, and what it
/// expects of a receiver.
///
/// A preset is [made from one](crate::scheme::Scheme::from_summary), and tools that list schemes or
/// test receivers read it.
///
/// ```
/// let summary = tower_webhook::senders::github().summary();
/// assert_eq!(summary.signs, "{body}");
/// assert_eq!(summary.tolerance, None); // GitHub signs no time.
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// What is signed, for people to read: a template, or words around the same placeholders.
    pub signs: String,
    /// How much of a delivery the signature covers.
    pub coverage: Coverage,
    /// Whether the public URL is signed, so that a verifier needs it.
    pub signs_url: bool,
    /// Whether the query or a part of it is signed.
    pub signs_query: bool,
    /// Whether the sender's usual body is a form, whose fields are signed.
    pub signs_form: bool,

    /// The header that holds the signature, or `None` if the body does.
    pub signature_header: Option<HeaderName>,
    /// The name of the JSON or form field that holds the signature.
    pub signature_field: Option<&'static str>,
    /// The text before each signature.
    pub signature_prefix: String,
    /// How several signatures are listed.
    pub signature_list: SignatureList,
    /// How the signature is wrapped, which decides whether `encoding` and `signature_prefix` apply.
    pub signature_form: SignatureForm,
    /// How a signature is written.
    pub encoding: Encoding,

    /// The algorithm.
    pub algorithm: Algorithm,
    /// How keys are written.
    pub key_format: KeyFormat,
    /// Where `Verifier::fetching` gets the keys, if real deliveries need that.
    pub key_location: Option<KeyLocation>,
    /// Whether there is a `key_location`.
    pub fetches_keys: bool,
    /// The key that the sender publishes for everyone, if it never changes.
    pub published_key: Option<&'static str>,
    /// Makes a private key and its public key, if those are not simply the algorithm's.
    pub generate_key_pair: Option<fn() -> NewKeyPair>,

    /// The header that holds the id.
    pub id_header: Option<HeaderName>,
    /// The dotted path of the id in the JSON event.
    pub id_in_body: Option<&'static str>,
    /// The header that holds the timestamp and nothing else.
    pub timestamp_header: Option<HeaderName>,
    /// The dotted path of the timestamp in the JSON event.
    pub timestamp_in_body: Option<&'static str>,
    /// How the timestamp is written.
    pub timestamp_format: Option<TimeFormat>,

    /// The default tolerance. `None` if no time is signed, so that nothing bounds a replay.
    pub tolerance: Option<Duration>,
    /// The default cap on the body, in bytes.
    pub max_body_size: usize,
    /// The status for bad headers, times and signatures.
    pub refusal_status: StatusCode,
    /// Whether a request with no signature gets 503, since the sender can leave it out by mistake. This
    /// only describes the sender's code, which calls [`ask_for_retry`](crate::Rejection::ask_for_retry).
    pub retries_unsigned: bool,
    /// The status and text that acknowledge a delivery.
    pub acknowledgement: (StatusCode, &'static str),
    /// The handshake that the layer answers.
    pub handshake: Option<&'static str>,

    /// How the sender's duplicates are recognised.
    pub event_key: EventKey,
    /// The JSON field that a retry may change, at any depth.
    pub changes_on_retry: Option<&'static str>,
    /// The time from the first attempt to the last. Zero if the sender never retries, or does not say.
    pub retry_period: Duration,

    /// What [`Scheme::setting`](crate::scheme::Scheme::setting) takes.
    pub settings: Vec<Setting>,
    /// Known reasons why this sender's requests are refused.
    pub pitfalls: &'static [Pitfall],
}

/// A private key and its public key, as texts.
pub(crate) type NewKeyPair = Result<(String, String), ConfigError>;

/// The kind of credential that authenticates a request.
///
/// ```
/// use tower_webhook::{scheme::SignatureForm, senders};
///
/// assert_eq!(senders::netlify().summary().signature_form, SignatureForm::Jwt);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignatureForm {
    /// A signature's bytes, in the scheme's encoding.
    Plain,
    /// A JWT.
    Jwt,
    /// The secret itself.
    Token,
}

/// Where a sender publishes its keys. A request chooses the key, and must never choose the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyLocation {
    /// The [key's id](crate::scheme::Sender::key_id) is its URL, which the sender has checked.
    Url,
    /// One JSON document lists them all.
    KeySet {
        /// The document's URL.
        url: &'static str,
        /// The name of its array of keys.
        list: &'static str,
        /// The name of each key's id.
        id: &'static str,
        /// The least time between two fetches, whatever ids the requests name.
        min_interval: Duration,
    },
}

/// A known reason why one sender's requests are refused, for a tool that diagnoses them. A request that
/// fits it may still have another fault.
#[derive(Clone, Copy, Debug)]
pub struct Pitfall {
    /// Whether an unverified request and its body look like a case of it.
    pub fits: fn(&Parts, &[u8]) -> bool,
    /// What is going on.
    pub cause: &'static str,
    /// What to do about it.
    pub fix: &'static str,
}

/// An HMAC-SHA256 of the body in base64, with no header named yet.
impl Default for Summary {
    fn default() -> Self {
        Self {
            signs: "{body}".into(),
            coverage: Coverage::Body,
            signs_url: false,
            signs_query: false,
            signs_form: false,
            signature_header: None,
            signature_field: None,
            signature_prefix: String::new(),
            signature_list: SignatureList::Single,
            signature_form: SignatureForm::Plain,
            encoding: Encoding::Base64,
            algorithm: Algorithm::HmacSha256,
            key_format: KeyFormat::Text,
            key_location: None,
            fetches_keys: false,
            published_key: None,
            generate_key_pair: None,
            id_header: None,
            id_in_body: None,
            timestamp_header: None,
            timestamp_in_body: None,
            timestamp_format: None,
            tolerance: None,
            max_body_size: Profile::DEFAULT_MAX_BODY_SIZE,
            refusal_status: StatusCode::BAD_REQUEST,
            retries_unsigned: false,
            acknowledgement: Rules::DEFAULT.acknowledgement,
            handshake: None,
            event_key: EventKey::Id,
            changes_on_retry: None,
            retry_period: Duration::ZERO,
            settings: Vec::new(),
            pitfalls: &[],
        }
    }
}
