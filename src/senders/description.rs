//! How a sender signs, as data that the builder fills in.

use http::HeaderName;

use super::{
    crypto::{algorithm::Algorithm, key_format::KeyFormat},
    encoding::Encoding,
    list::SignatureList,
    setting::Setting,
    template::Template,
    time_format::TimeFormat,
};
use crate::{
    limits::MAX_SIGNATURES,
    scheme::{
        Coverage,
        standard::{ParseKeys, Standard},
    },
};

/// This defines a described sender completely. A preset with code of its own fills in what applies,
/// for its [`Summary`](super::summary::Summary).
#[derive(Clone)]
pub(crate) struct Description {
    pub(crate) signature_header: Option<HeaderName>,
    pub(crate) id_header: Option<HeaderName>,
    pub(crate) id_in_body: Option<&'static str>,
    pub(crate) time: Option<(TimeLocation, TimeFormat)>,
    /// Prefixes of header names, each with an alternative.
    pub(crate) aliases: Vec<(String, String)>,
    pub(crate) list: SignatureList,
    pub(crate) prefix: String,
    pub(crate) encoding: Encoding,
    pub(crate) algorithm: Algorithm,
    pub(crate) template: Template,
    /// In place of the template, for a preset with code of its own: what is signed, in words, with
    /// the template's placeholders.
    pub(crate) outline: Option<&'static str>,
    /// The path of the account in the JSON body, and the setting that lists the allowed accounts.
    pub(crate) account: Option<(&'static str, Setting)>,
    /// A time without a zone is in UTC.
    pub(crate) assumes_utc: bool,
    /// Fixed headers that the sender's SDK asks for. They are written, and never read.
    pub(crate) fixed_headers: &'static [(&'static str, &'static str)],
    pub(crate) form: SignatureForm,
    pub(crate) key_location: Option<KeyLocation>,
    pub(crate) coverage: Coverage,
    pub(crate) body_is_json: bool,
    pub(crate) signs_form: bool,
    pub(crate) key_format: KeyFormat,
    pub(crate) parse_keys: ParseKeys,
}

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

/// Where the key for a request's key id is fetched from.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only the feature `rsa` fetches keys")]
pub(crate) enum KeyLocation {
    /// The key's id is its URL, which the preset has checked.
    Url,
    /// This URL has a JWK set with all of the sender's keys.
    KeySet(&'static str),
}

#[derive(Clone)]
pub(crate) enum TimeLocation {
    Header(HeaderName),
    /// The entry of the signature header that starts with this prefix.
    Entry(String),
    /// At this path in the JSON body.
    Body(&'static str),
}

impl Default for Description {
    fn default() -> Self {
        Self {
            signature_header: None,
            id_header: None,
            id_in_body: None,
            time: None,
            aliases: Vec::new(),
            list: SignatureList::Single,
            prefix: String::new(),
            encoding: Encoding::Base64,
            algorithm: Algorithm::HmacSha256,
            template: Template::default(),
            outline: None,
            account: None,
            assumes_utc: false,
            fixed_headers: &[],
            form: SignatureForm::Plain,
            key_location: None,
            coverage: Coverage::Body,
            body_is_json: false,
            signs_form: false,
            key_format: KeyFormat::Text,
            parse_keys: Standard::DEFAULT.parse_keys,
        }
    }
}

impl Description {
    /// What `standard` does, in the builder's terms.
    pub(crate) fn of_standard(standard: &Standard) -> Self {
        let [[signature, id, timestamp], [other_signature, ..]] = standard.families.clone();
        let prefix_of = |name: &Option<HeaderName>| {
            let name = name.as_ref().map_or("", HeaderName::as_str);
            name.trim_end_matches("signature").to_owned()
        };
        Self {
            aliases: vec![(prefix_of(&signature), prefix_of(&other_signature))],
            signature_header: signature,
            id_header: id,
            time: timestamp.map(|name| (TimeLocation::Header(name), TimeFormat::Seconds)),
            list: SignatureList::Standard,
            prefix: standard.version.into(),
            algorithm: match standard.version {
                #[cfg(feature = "ed25519")]
                "v1a," => Algorithm::Ed25519,
                #[cfg(feature = "ed25519")]
                "v2a," => Algorithm::Ed25519OverSha256,
                _ => Algorithm::HmacSha256,
            },
            template: Template::parse("{id}.{timestamp}.{body}").unwrap_or_default(),
            key_format: KeyFormat::Standard,
            parse_keys: standard.parse_keys,
            ..Self::default()
        }
    }

    /// The signature's header, the others of its list, and their aliases.
    pub(crate) fn signature_headers(&self) -> Vec<String> {
        let own: Vec<_> = match &self.signature_header {
            Some(first) if self.list.spans_headers() => {
                self.list.header_names(first).take(MAX_SIGNATURES).collect()
            }
            first => first.iter().map(HeaderName::to_string).collect(),
        };
        let aliases = self.aliases.iter().flat_map(|(prefix, alias)| {
            let ends = own.iter().filter_map(move |name| name.strip_prefix(prefix));
            ends.map(move |end| format!("{alias}{end}"))
        });
        aliases.chain(own.iter().cloned()).collect()
    }

    pub(crate) fn timestamp_header(&self) -> Option<&HeaderName> {
        match &self.time {
            Some((TimeLocation::Header(name), _)) => Some(name),
            _ => None,
        }
    }
}
