//! The declaration of a scheme, and its builder.

use std::{fmt, sync::Arc, time::Duration};

use http::{HeaderName, StatusCode};

use super::{
    Algorithm, ConfigErrorKind, Encoding, KeyFormat, SignatureList, TimeFormat,
    algorithm::Material, error::ConfigError, hooks::Hooks, template::Template, url::PublicUrl,
};

/// How a sender signs its deliveries.
///
/// Take [`Scheme::standard`] or a preset, or describe a sender of your own. A mistake in a
/// description is reported when a [`Verifier`](crate::Verifier) or a [`Signer`](crate::Signer) is
/// made from it.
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
pub struct Scheme {
    pub(crate) id: Arc<str>,
    pub(crate) headers: HeaderSet,
    pub(crate) aliases: Vec<(String, String)>,
    pub(crate) list: SignatureList,
    pub(crate) encoding: Encoding,
    pub(crate) version: Version,
    pub(crate) key_format: KeyFormat,
    pub(crate) time: Option<(TimePlace, TimeFormat)>,
    pub(crate) id_in_body: Option<&'static str>,
    pub(crate) tolerance: Duration,
    pub(crate) max_body_size: usize,
    pub(crate) refusal_status: StatusCode,
    pub(crate) public_url: Option<PublicUrl>,
    pub(crate) verify_token: Option<Arc<Material>>,
    pub(crate) hooks: Hooks,
    /// The first mistake in the description.
    pub(crate) mistake: Option<ConfigError>,
}

/// Headers that belong together.
#[derive(Clone)]
pub(crate) struct HeaderSet {
    pub(crate) signature: HeaderName,
    pub(crate) id: Option<HeaderName>,
    pub(crate) timestamp: Option<HeaderName>,
}

/// One kind of signature. A key belongs to one version and never accepts another's signatures.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) prefix: Box<str>,
    pub(crate) algorithm: Algorithm,
    pub(crate) template: Template,
}

#[derive(Clone)]
pub(crate) enum TimePlace {
    Header,
    /// The entry of the signature header that starts with this prefix.
    Entry(Box<str>),
    #[cfg(feature = "senders")]
    Body(&'static str),
}

impl Scheme {
    /// A sender that puts one HMAC-SHA256 of the body in `signature_header`, keyed with the
    /// secret's text. The other methods change that. `id` names the scheme in logs.
    pub fn new(id: &str, signature_header: &str, encoding: Encoding) -> Self {
        let mut scheme = Self {
            id: id.into(),
            headers: HeaderSet {
                signature: HeaderName::from_static("signature"),
                id: None,
                timestamp: None,
            },
            aliases: Vec::new(),
            list: SignatureList::Single,
            encoding,
            version: Version {
                prefix: "".into(),
                algorithm: Algorithm::HmacSha256,
                template: Template::default(),
            },
            key_format: KeyFormat::Text,
            time: None,
            id_in_body: None,
            tolerance: Duration::from_secs(300),
            max_body_size: 1024 * 1024,
            refusal_status: StatusCode::BAD_REQUEST,
            public_url: None,
            verify_token: None,
            hooks: Hooks::default(),
            mistake: None,
        };
        if let Some(name) = scheme.note(header_name(signature_header)) {
            scheme.headers.signature = name;
        }
        scheme
    }

    /// The name of the scheme.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The text before each signature, such as `sha256=` or `v1=`. Entries without it are skipped.
    #[must_use]
    pub fn signature_prefix(mut self, prefix: &str) -> Self {
        self.version.prefix = prefix.into();
        self
    }

    /// How several signatures are listed. The default is [`SignatureList::Single`].
    #[must_use]
    pub fn signature_list(mut self, list: SignatureList) -> Self {
        self.list = list;
        self
    }

    /// What is signed: `{body}`, with any of `{id}`, `{timestamp}`, `{method}`, `{url}` and plain
    /// text around it. The default is `{body}` alone.
    ///
    /// A signed id or timestamp is required of every request, and a signed timestamp must be
    /// fresh. Unsigned ones are optional, and only reported.
    ///
    /// A signed id that contains the delimiter between it and the body is refused, since that
    /// delivery could be cut into another under the same signature.
    #[must_use]
    pub fn signs(mut self, content: &str) -> Self {
        if let Some(template) = self.note(Template::parse(content).map_err(invalid)) {
            self.version.template = template;
        }
        self
    }

    /// The algorithm. The default is [`Algorithm::HmacSha256`].
    #[must_use]
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.version.algorithm = algorithm;
        self
    }

    /// How a key's text becomes its bytes. The default is [`KeyFormat::Text`].
    #[must_use]
    pub fn key_format(mut self, format: KeyFormat) -> Self {
        self.key_format = format;
        self.hooks.read_key = None;
        self
    }

    /// The delivery's id is in this header.
    #[must_use]
    pub fn id_header(mut self, name: &str) -> Self {
        self.headers.id = self.note(header_name(name));
        self.id_in_body = None;
        self
    }

    /// The delivery's id is in the JSON body, at a dotted path such as `event.id`.
    ///
    /// Needs the feature `senders`.
    #[cfg(feature = "senders")]
    #[must_use]
    pub fn id_in_body(mut self, path: &'static str) -> Self {
        self.headers.id = None;
        self.id_in_body = Some(path);
        self
    }

    /// The timestamp is in this header.
    #[must_use]
    pub fn timestamp_header(mut self, name: &str, format: TimeFormat) -> Self {
        self.headers.timestamp = self.note(header_name(name));
        self.time = Some((TimePlace::Header, format));
        self
    }

    /// The timestamp is the entry of the signature header that starts with `prefix`, such as `t=`.
    #[must_use]
    pub fn timestamp_entry(mut self, prefix: &str, format: TimeFormat) -> Self {
        self.headers.timestamp = None;
        self.time = Some((TimePlace::Entry(prefix.into()), format));
        self
    }

    /// The timestamp is in the JSON body, at a dotted path. It is read once the signature matches.
    ///
    /// Needs the feature `senders`.
    #[cfg(feature = "senders")]
    #[must_use]
    pub fn timestamp_in_body(mut self, path: &'static str, format: TimeFormat) -> Self {
        self.headers.timestamp = None;
        self.time = Some((TimePlace::Body(path), format));
        self
    }

    /// The sender may instead name its headers with `alias` in place of `prefix`.
    ///
    /// All of a request's headers are read under one naming.
    #[must_use]
    pub fn header_alias(mut self, prefix: &str, alias: &str) -> Self {
        self.aliases
            .push((prefix.to_ascii_lowercase(), alias.to_owned()));
        self
    }

    /// The default for [`Verifier::tolerance`](crate::Verifier::tolerance); 300 s unless set.
    #[must_use]
    pub fn default_tolerance(mut self, tolerance: Duration) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// The default for [`VerifyWebhookLayer::max_body_size`](crate::VerifyWebhookLayer::max_body_size);
    /// 1 MiB unless set.
    #[must_use]
    pub fn default_max_body_size(mut self, bytes: usize) -> Self {
        self.max_body_size = bytes;
        self
    }

    /// The 4xx status for bad headers, times and signatures. The default is 400.
    #[must_use]
    pub fn refusal_status(mut self, status: StatusCode) -> Self {
        self.refusal_status = status;
        self
    }

    /// The URL that you gave the sender, for a scheme that signs it. The query is taken from each
    /// request, and must start with any that `url` has.
    ///
    /// A request cannot tell: proxies and nested routers change its URL, and anyone can write its
    /// `Host` and `X-Forwarded-*` headers.
    #[must_use]
    pub fn public_url(mut self, url: &str) -> Self {
        self.public_url = self.note(PublicUrl::new(url, false));
        self
    }

    /// Like [`public_url`](Self::public_url), for a layer that covers several paths: the public
    /// URL is `base` followed by the path and query that the layer sees.
    ///
    /// Inside a nested axum router the layer does not see the prefix, so `base` must end with it.
    #[must_use]
    pub fn public_base_url(mut self, base: &str) -> Self {
        self.public_url = self.note(PublicUrl::new(base, true));
        self
    }

    /// The token that Meta's subscription handshake must present. Without one it is refused.
    ///
    /// Needs the feature `senders`.
    #[cfg(feature = "senders")]
    #[must_use]
    pub fn verify_token(mut self, token: &str) -> Self {
        let token = super::key::clean(token);
        let keyed = if token.is_empty() {
            Err(ConfigError::new(
                ConfigErrorKind::InvalidEndpoint,
                "the verify token is empty",
            ))
        } else {
            Material::new(
                Algorithm::HmacSha256,
                token.as_bytes(),
                super::key::Role::Verify,
            )
        };
        self.verify_token = self.note(keyed).map(Arc::new);
        self
    }

    fn note<T>(&mut self, outcome: Result<T, ConfigError>) -> Option<T> {
        outcome
            .map_err(|mistake| self.mistake.get_or_insert(mistake))
            .ok()
    }
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, ConfigError> {
    let error = || {
        ConfigError::new(
            ConfigErrorKind::InvalidScheme,
            format!("{name:?} is not a header name"),
        )
    };
    name.parse().map_err(|_| error())
}

pub(super) fn invalid(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidScheme, message)
}

impl fmt::Debug for Scheme {
    // A public URL may hold a password, and the verify token is a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheme")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
