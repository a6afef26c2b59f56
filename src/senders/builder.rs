//! The methods of [`Scheme`] that describe a sender and configure a preset.

use std::{any::Any, sync::Arc};

use super::{
    crypto::{algorithm::Algorithm, key_format::KeyFormat},
    described::{Described, header_name, invalid},
    description::{Description, TimeLocation},
    encoding::Encoding,
    json,
    list::SignatureList,
    preset::{Constructors, HandshakeRule, Implementation, Preset},
    setting::Setting,
    template::Template,
    time_format::TimeFormat,
    url::PublicUrl,
};
use crate::scheme::{
    Scheme,
    error::ConfigError,
    standard::{ParseKeys, Standard},
};

/// Describing a sender.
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
impl Scheme {
    /// A sender that puts one HMAC-SHA256 of the body in `signature_header`, keyed with the
    /// secret's text. The other methods change that. `id` names the scheme in logs.
    pub fn new(id: &str, signature_header: &str, encoding: Encoding) -> Self {
        let scheme = Preset::new::<Described>(id, Description::default()).into_scheme();
        scheme.describe(|it| {
            (it.signature_header, it.encoding) = (Some(header_name(signature_header)?), encoding);
            Ok(())
        })
    }

    /// The text before each signature, such as `sha256=` or `v1=`. Entries without it are skipped.
    #[must_use]
    pub fn signature_prefix(self, prefix: &str) -> Self {
        self.change(|it| it.prefix = prefix.into())
    }

    /// How several signatures are listed. The default is [`SignatureList::Single`].
    #[must_use]
    pub fn signature_list(self, list: SignatureList) -> Self {
        self.change(|it| it.list = list)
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
    /// [`json_body`](Self::json_body).
    #[must_use]
    pub fn signs(self, content: &str) -> Self {
        self.describe(|it| {
            it.template = Template::parse(content).map_err(invalid)?;
            Ok(())
        })
    }

    /// Declares that the body is always empty, a JSON object or an array of objects. Any other is
    /// refused.
    ///
    /// Declare this for a sender that signs its URL. Otherwise a replay could move bytes between
    /// the body and the query, and keep the signature.
    #[must_use]
    pub fn json_body(self) -> Self {
        self.change(|it| it.body_is_json = true)
    }

    /// The algorithm. The default is [`Algorithm::HmacSha256`].
    #[must_use]
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        self.change(|it| it.algorithm = algorithm)
    }

    /// How a key's text becomes its bytes. The default is [`KeyFormat::Text`].
    #[must_use]
    pub fn key_format(self, format: KeyFormat) -> Self {
        self.change(|it| (it.key_format, it.parse_keys) = (format, Standard::DEFAULT.parse_keys))
    }

    /// The delivery's id is in this header.
    #[must_use]
    pub fn id_header(mut self, name: &str) -> Self {
        self.profile.id_in_body = None;
        self.describe(|it| {
            (it.id_header, it.id_in_body) = (Some(header_name(name)?), None);
            Ok(())
        })
    }

    /// The delivery's id is in the JSON body, at a dotted path such as `event.id`.
    #[must_use]
    pub fn id_in_body(mut self, path: &'static str) -> Self {
        self.profile.id_in_body = Some(Arc::new(move |body| json::text_at(body, path)));
        self.edit(|it| (it.description.id_header, it.description.id_in_body) = (None, Some(path)))
    }

    /// A retry may change the JSON fields of this name, at any depth. They are left out when bodies
    /// are compared for the [`EventKey`](crate::scheme::EventKey).
    #[must_use]
    pub fn changes_on_retry(mut self, field: &'static str) -> Self {
        self.profile.stable_body = Some(Arc::new(move |body| json::without_field(body, field)));
        self
    }

    /// The timestamp is in this header.
    #[must_use]
    pub fn timestamp_header(self, name: &str, format: TimeFormat) -> Self {
        self.describe(|it| {
            it.time = Some((TimeLocation::Header(header_name(name)?), format));
            Ok(())
        })
    }

    /// The timestamp is the entry of the signature header that starts with `prefix`, such as `t=`.
    #[must_use]
    pub fn timestamp_entry(self, prefix: &str, format: TimeFormat) -> Self {
        self.change(|it| it.time = Some((TimeLocation::Entry(prefix.into()), format)))
    }

    /// The timestamp is in the JSON body, at a dotted path. It is read once the signature matches.
    #[must_use]
    pub fn timestamp_in_body(self, path: &'static str, format: TimeFormat) -> Self {
        self.change(|it| it.time = Some((TimeLocation::Body(path), format)))
    }

    /// The sender may instead name its headers with `alias` in place of `prefix`.
    ///
    /// All of a request's headers are read under one of these names.
    #[must_use]
    pub fn header_alias(self, prefix: &str, alias: &str) -> Self {
        self.change(|it| {
            it.aliases
                .push((prefix.to_ascii_lowercase(), alias.to_owned()))
        })
    }
}

/// Configuring a preset.
impl Scheme {
    /// The URL that you gave the sender, for a scheme that signs it. The query is taken from each
    /// request, and must start with any that `url` has.
    ///
    /// It cannot be taken from the request: proxies and nested routers change the URL, and anyone
    /// can write the `Host` and `X-Forwarded-*` headers.
    #[must_use]
    pub fn public_url(self, url: &str) -> Self {
        self.edit(|it| it.public_url = it.record_error(PublicUrl::new(url, false)))
    }

    /// Like [`public_url`](Self::public_url), for a layer that covers several paths: the public
    /// URL is `base` followed by the path and query that the layer sees.
    ///
    /// Inside a nested axum router the layer does not see the prefix, so `base` must end with it.
    #[must_use]
    pub fn public_base_url(self, base: &str) -> Self {
        self.edit(|it| it.public_url = it.record_error(PublicUrl::new(base, true)))
    }

    /// The token that Meta's subscription handshake must present. Without one it is refused. Other
    /// schemes ignore it.
    #[must_use]
    pub fn verify_token(self, token: &str) -> Self {
        const NAME: &str = "verify_token";
        match self
            .summary()
            .settings
            .iter()
            .any(|setting| setting.name == NAME)
        {
            true => self.setting(NAME, token),
            false => self,
        }
    }

    /// Sets one of the preset's [settings](crate::scheme::Summary::settings), for a scheme that is
    /// chosen by its id. An unknown name or an empty value is an error.
    ///
    /// ```
    /// use tower_webhook::{Verifier, senders};
    ///
    /// let meta = senders::by_id("meta").unwrap();
    /// assert!(Verifier::for_scheme(meta.clone().setting("verify_token", "mine"), ["key"]).is_ok());
    /// assert!(Verifier::for_scheme(meta.setting("token", "mine"), ["key"]).is_err());
    /// ```
    #[must_use]
    pub fn setting(self, name: &str, value: &str) -> Self {
        self.described().edit(|it| {
            let outcome = it.set(name, value);
            it.record_error(outcome);
        })
    }
}

/// Builder methods for the presets alone.
impl Scheme {
    /// Verifies and signs with `T`, in place of the generic [`Described`].
    pub(super) fn implemented_by<T: Implementation>(self) -> Self {
        self.edit(|it| it.code = Constructors::of::<T>())
    }

    pub(super) fn handshake(self, handshake: HandshakeRule) -> Self {
        self.edit(|it| it.handshake = Some(handshake))
    }

    /// Sets a setting that the preset is known to have.
    pub(super) fn with(self, setting: Setting, value: &str) -> Self {
        self.setting(setting.name, value)
    }

    /// The JSON fields that `find` returns hold a token that is good for any body, so the inbox must
    /// not store them.
    pub(super) fn credentials_in_body(
        mut self,
        find: for<'a> fn(&json::Object<'a>) -> Option<Vec<&'a str>>,
    ) -> Self {
        self.profile.redacted_body = Some(Arc::new(move |body| json::blanked(body, find)));
        self
    }

    pub(super) fn declare_setting(self, setting: Setting) -> Self {
        self.edit(|it| it.settings.push((setting, None)))
    }

    pub(super) fn key_parser(self, parse_keys: ParseKeys) -> Self {
        self.change(|it| it.parse_keys = parse_keys)
    }

    /// Changes a preset. Standard Webhooks and a user's own sender have no settings to change.
    pub(super) fn edit(mut self, edit: impl FnOnce(&mut Preset)) -> Self {
        if let Some(mut preset) = Preset::of(&self).cloned() {
            edit(&mut preset);
            self.factory = Arc::new(preset);
        }
        self
    }

    pub(super) fn change(self, change: impl FnOnce(&mut Description)) -> Self {
        self.describe(|description| {
            change(description);
            Ok(())
        })
    }

    fn describe(self, change: impl FnOnce(&mut Description) -> Result<(), ConfigError>) -> Self {
        self.described().edit(|preset| {
            let outcome = match preset.code.follows_description {
                true => change(&mut preset.description),
                false => Err(invalid(NOT_DESCRIBED)),
            };
            preset.record_error(outcome);
        })
    }

    /// Converts this scheme to one that the builder can change. Standard Webhooks then loses what a
    /// description cannot express, such as the endpoint challenge.
    fn described(mut self) -> Self {
        if Preset::of(&self).is_none() {
            let standard = (&*self.factory as &dyn Any).downcast_ref::<Standard>();
            let description = standard
                .map(Description::of_standard)
                .ok_or(invalid(NOT_DESCRIBED));
            let mut preset = Preset::new::<Described>(self.id(), Description::default());
            preset.description = preset.record_error(description).unwrap_or_default();
            self.factory = Arc::new(preset);
        }
        self
    }
}

const NOT_DESCRIBED: &str =
    "this scheme has code of its own, so the builder cannot change how it signs";
