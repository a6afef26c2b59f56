//! [`SchemeBuilder`], which describes a sender that needs no code of its own.

use std::{convert::identity, fmt, time::Duration};

use http::{HeaderName, StatusCode};

use super::{
    crypto::{
        algorithm::Algorithm,
        key_format::{KeyFormat, OtherCredentials},
    },
    described::{Described, Description, HandshakeRule, header_name, invalid},
    encoding::Encoding,
    list::SignatureList,
    summary::{Pitfall, Summary},
    template::{Part, Template},
    time_format::TimeFormat,
};
use crate::{
    delivery::rules::{EventKey, Rules},
    signature::{ConfigError, Scheme, Sign, profile::Profile},
};

/// Describes how a sender signs. [`Scheme::new`] starts one, and it converts into a [`Scheme`]
/// wherever one is taken.
///
/// ```
/// use tower_webhook::Verifier;
/// use tower_webhook::scheme::{Encoding, Scheme, TimeFormat};
///
/// let acme = Scheme::new("acme", "x-acme-signature", Encoding::Base64)
///     .signature_prefix("sha256=")
///     .timestamp_header("x-acme-time", TimeFormat::Seconds)
///     .signs("{timestamp}:{body}");
/// assert!(Verifier::for_scheme(acme.clone(), ["a secret"]).is_ok());
///
/// let body_unsigned = acme.signs("{timestamp}");
/// assert!(Verifier::for_scheme(body_unsigned, ["a secret"]).is_err());
/// ```
#[derive(Clone)]
#[must_use]
pub struct SchemeBuilder {
    id: String,
    description: Description,
    tolerance: Duration,
    /// The first mistake, which is reported when a verifier or a signer is made.
    error: Option<ConfigError>,
}

impl Scheme {
    /// Starts to describe a sender that puts one HMAC-SHA256 of the body in `signature_header`, keyed
    /// with the secret's text. The builder's methods change that. `id` names the scheme in logs.
    #[expect(clippy::new_ret_no_self, reason = "the builder converts into a scheme")]
    pub fn new(id: &str, signature_header: &str, encoding: Encoding) -> SchemeBuilder {
        let mut builder = SchemeBuilder {
            id: id.to_owned(),
            description: Description::default(),
            tolerance: Profile::DEFAULT_TOLERANCE,
            error: None,
        };
        let name = builder.header(signature_header);
        builder.declare(|it| (it.signature_header, it.encoding) = (name, encoding))
    }
}

impl SchemeBuilder {
    /// The text before each signature, such as `sha256=` or `v1=`. Entries without it are skipped.
    pub fn signature_prefix(self, prefix: &str) -> Self {
        self.declare(|it| it.signature_prefix = prefix.into())
    }

    /// How several signatures are listed. The default is [`SignatureList::Single`].
    pub fn signature_list(self, list: SignatureList) -> Self {
        self.declare(|it| it.signature_list = list)
    }

    /// What is signed: `{body}`, with any of `{id}`, `{timestamp}`, `{method}`, `{url}` and plain
    /// text around it. The default is `{body}` alone.
    ///
    /// A signed id or timestamp is required of every request, and a signed timestamp must be
    /// fresh. Unsigned ones are optional, and only reported.
    ///
    /// A delivery is refused if its signed content is ambiguous, so that it could be split into
    /// another id, time and body. An id must not contain the delimiter between it and the body, and
    /// where there is no delimiter the body must be JSON. For `{url}`, see
    /// [`json_body`](Self::json_body). A signed time has no sign and no leading zero, or is RFC 3339 with a
    /// zone, beside which an id may hold no colon. A signed method is one of HTTP's own, and `{url}{id}`
    /// is an error.
    pub fn signs(mut self, content: &str) -> Self {
        let template = self.checked(Template::parse(content).map_err(invalid));
        self.describe(|it| {
            (it.template, it.summary.signs) = (template.unwrap_or_default(), content.into())
        })
    }

    /// Declares that the body is always empty, a JSON object or an array of objects. Any other is
    /// refused.
    ///
    /// Declare this for a sender that signs its URL. Otherwise a replay could move bytes between
    /// the body and the query, and keep the signature.
    pub fn json_body(self) -> Self {
        self.describe(|it| it.body_is_json = true)
    }

    /// The algorithm. The default is [`Algorithm::HmacSha256`].
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        self.declare(|it| it.algorithm = algorithm)
    }

    /// How a key's text becomes its bytes. The default is [`KeyFormat::Text`].
    pub fn key_format(self, format: KeyFormat) -> Self {
        self.declare(|it| it.key_format = format)
    }

    /// The delivery's id is in this header.
    pub fn id_header(mut self, name: &str) -> Self {
        let name = self.header(name);
        self.declare(|it| (it.id_header, it.id_in_body) = (name, None))
    }

    /// The delivery's id is in the JSON body, at a dotted path such as `event.id`.
    pub fn id_in_body(self, path: &'static str) -> Self {
        self.declare(|it| (it.id_header, it.id_in_body) = (None, Some(path)))
    }

    /// The timestamp is in this header.
    pub fn timestamp_header(mut self, name: &str, format: TimeFormat) -> Self {
        let name = self.header(name);
        self.timed(format).declare(|it| it.timestamp_header = name)
    }

    /// The timestamp is the entry of the signature header that starts with `prefix`, such as `t=`.
    pub fn timestamp_entry(self, prefix: &str, format: TimeFormat) -> Self {
        self.timed(format)
            .describe(|it| it.timestamp_entry = Some(prefix.into()))
    }

    /// The timestamp is in the JSON body, at a dotted path. It is read once the signature matches.
    pub fn timestamp_in_body(self, path: &'static str, format: TimeFormat) -> Self {
        self.timed(format)
            .declare(|it| it.timestamp_in_body = Some(path))
    }

    /// The sender may instead name its headers with `alias` in place of `prefix`.
    ///
    /// All of a request's headers are read under one of these names.
    pub fn header_alias(self, prefix: &str, alias: &str) -> Self {
        self.describe(|it| {
            it.aliases
                .push((prefix.to_ascii_lowercase(), alias.to_owned()))
        })
    }

    /// As [`Scheme::default_tolerance`].
    pub fn default_tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// As [`Scheme::default_max_body_size`].
    pub fn default_max_body_size(self, bytes: usize) -> Self {
        self.declare(|it| it.max_body_size = bytes)
    }

    /// As [`Scheme::refusal_status`].
    pub fn refusal_status(self, status: StatusCode) -> Self {
        self.declare(|it| it.refusal_status = status)
    }

    /// As [`Scheme::acknowledgement`].
    pub fn acknowledgement(self, status: StatusCode, text: &'static str) -> Self {
        self.declare(|it| it.acknowledgement = (status, text))
    }

    /// As [`Scheme::event_key`].
    pub fn event_key(self, key: EventKey) -> Self {
        self.declare(|it| it.event_key = key)
    }

    /// As [`Scheme::changes_on_retry`].
    pub fn changes_on_retry(self, field: &'static str) -> Self {
        self.declare(|it| it.changes_on_retry = Some(field))
    }

    /// As [`Scheme::retry_period`].
    pub fn retry_period(self, period: Duration) -> Self {
        self.declare(|it| it.retry_period = period)
    }

    /// Ends the description, and sets its [public URL](Scheme::public_url).
    pub fn public_url(self, url: &str) -> Scheme {
        Scheme::from(self).public_url(url)
    }

    /// Ends the description, and sets its [public base URL](Scheme::public_base_url).
    pub fn public_base_url(self, base: &str) -> Scheme {
        Scheme::from(self).public_base_url(base)
    }

    pub(super) fn handshake(self, rule: HandshakeRule) -> Self {
        self.describe(|it| (it.handshake, it.summary.handshake) = (Some(rule), Some(rule.name)))
    }

    pub(super) fn mistaken_for(self, others: OtherCredentials) -> Self {
        self.describe(|it| it.other_credentials = others)
    }

    pub(super) fn pitfalls(self, pitfalls: &'static [Pitfall]) -> Self {
        self.declare(|it| it.pitfalls = pitfalls)
    }

    pub(super) fn declare(self, change: impl FnOnce(&mut Summary)) -> Self {
        self.describe(|it| change(&mut it.summary))
    }

    pub(super) fn describe(mut self, change: impl FnOnce(&mut Description)) -> Self {
        change(&mut self.description);
        self
    }

    /// The scheme of a sender that `wrap` makes from the described one.
    pub(super) fn wrapped<S: Sign>(self, wrap: fn(Described) -> S) -> Scheme {
        let mut description = self.description;
        let Description {
            summary, template, ..
        } = &mut description;
        let signs_time = template.covers(&Part::Timestamp) || summary.timestamp_in_body.is_some();
        summary.tolerance = signs_time.then_some(self.tolerance);
        summary.signs_url = template.covers(&Part::Url);
        summary.signs_query = summary.signs_url;
        let (summary, credentials) = (summary.clone(), description.signature_headers());
        let new = move |settings: &_| Described::new(&description, settings).map(wrap);
        let mut scheme = Scheme::from_summary(&self.id, summary, new);
        Rules::of_mut(&mut scheme).credentials = Some(credentials);
        self.error.into_iter().for_each(|error| scheme.fail(error));
        scheme
    }

    /// Forgets where the timestamp was.
    fn timed(self, format: TimeFormat) -> Self {
        self.describe(|it| {
            (it.timestamp_entry, it.summary.timestamp_format) = (None, Some(format));
            (it.summary.timestamp_header, it.summary.timestamp_in_body) = (None, None);
        })
    }

    fn header(&mut self, name: &str) -> Option<HeaderName> {
        self.checked(header_name(name))
    }

    fn checked<T>(&mut self, outcome: Result<T, ConfigError>) -> Option<T> {
        outcome
            .map_err(|error| self.error.get_or_insert(error))
            .ok()
    }
}

impl From<SchemeBuilder> for Scheme {
    fn from(builder: SchemeBuilder) -> Self {
        builder.wrapped(identity)
    }
}

impl fmt::Debug for SchemeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemeBuilder")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
