//! A scheme that has been checked, with what follows from it worked out once.

use http::HeaderName;

use super::{
    ConfigErrorKind, KeyFormat, Scheme, SignatureList,
    description::{HeaderSet, TimePlace, header_name, invalid},
    error::ConfigError,
    id_guard::IdGuard,
    key::Role,
    template::Part,
};
use crate::limits::MAX_FIELD_LEN;

pub(crate) struct Rules {
    pub(crate) scheme: Scheme,
    /// The scheme's own headers, then their aliases.
    pub(crate) header_sets: Vec<HeaderSet>,
    pub(crate) signs_id: bool,
    pub(crate) signs_timestamp: bool,
    pub(crate) signs_url: bool,
    /// A leading `0` or `+` could have been taken from the part before the timestamp.
    pub(crate) timestamp_is_undelimited: bool,
    id_guard: IdGuard,
}

impl Rules {
    pub(crate) fn new(mut scheme: Scheme, role: Role) -> Result<Self, ConfigError> {
        if let Some(mistake) = scheme.mistake.take() {
            return Err(mistake);
        }
        let mut header_sets = vec![scheme.headers.clone()];
        for (prefix, alias) in &scheme.aliases {
            header_sets.push(scheme.headers.renamed(prefix, alias)?);
        }
        let template = &scheme.version.template;
        let rules = Self {
            header_sets,
            signs_id: template.covers(&Part::Id),
            signs_timestamp: template.covers(&Part::Timestamp),
            signs_url: template.covers(&Part::Url),
            timestamp_is_undelimited: template.timestamp_is_undelimited(),
            id_guard: IdGuard::new(template, scheme.time.as_ref().map(|(_, format)| *format)),
            scheme,
        };
        rules.check_description().map_err(invalid)?;
        if role == Role::Verify && rules.signs_url && rules.scheme.public_url.is_none() {
            let message = format!(
                "{} signs the public URL: set it with Scheme::public_url",
                rules.scheme.id
            );
            return Err(ConfigError::new(ConfigErrorKind::InvalidEndpoint, message));
        }
        Ok(rules)
    }

    fn check_description(&self) -> Result<(), &'static str> {
        let scheme = &self.scheme;
        let place = scheme.time.as_ref().map(|(place, _)| place);
        let in_entry = matches!(place, Some(TimePlace::Entry(_)));
        if self.signs_id && scheme.headers.id.is_none() {
            return Err("the scheme signs {id} but has no id_header");
        }
        if self.signs_timestamp && !in_entry && scheme.headers.timestamp.is_none() {
            return Err(
                "the scheme signs {timestamp} but has no timestamp_header or timestamp_entry",
            );
        }
        if scheme.version.algorithm.uses_public_key() && scheme.key_format == KeyFormat::Text {
            return Err("a scheme with key pairs needs a key_format other than Text");
        }
        if !scheme.refusal_status.is_client_error() {
            return Err("the refusal status must be a 4xx");
        }
        match scheme.list {
            SignatureList::Separated(byte) if !(byte.is_ascii_punctuation() || byte == b' ') => {
                Err("signatures must be separated by ASCII punctuation or a space")
            }
            SignatureList::Separated(byte) if scheme.version.prefix.as_bytes().contains(&byte) => {
                Err("the signature prefix contains the list's separator")
            }
            SignatureList::Separated(_) => Ok(()),
            _ if in_entry => Err("timestamp_entry needs SignatureList::Separated"),
            SignatureList::NumberedHeaders if !scheme.headers.signature.as_str().ends_with('1') => {
                Err("with numbered headers, the signature header's name must end in 1")
            }
            _ => Ok(()),
        }
    }

    /// Says what is wrong with an id.
    #[inline]
    pub(crate) fn check_id(&self, id: &[u8]) -> Result<(), &'static str> {
        if id.len() > MAX_FIELD_LEN {
            return Err("is too long");
        }
        if !id.is_ascii() && str::from_utf8(id).is_err() {
            return Err("is not UTF-8");
        }
        if self.id_guard.refuses(id) {
            return Err("could be mistaken for what is signed next to it");
        }
        Ok(())
    }
}

impl HeaderSet {
    fn renamed(&self, prefix: &str, alias: &str) -> Result<Self, ConfigError> {
        let rename = |name: &HeaderName| match name.as_str().strip_prefix(prefix) {
            Some(rest) => header_name(&format!("{alias}{rest}")),
            None => Ok(name.clone()),
        };
        Ok(Self {
            signature: rename(&self.signature)?,
            id: self.id.as_ref().map(rename).transpose()?,
            timestamp: self.timestamp.as_ref().map(rename).transpose()?,
        })
    }

    /// The name of a numbered signature header, without its number.
    pub(crate) fn signature_stem(&self) -> &str {
        self.signature
            .as_str()
            .trim_end_matches(|c: char| c.is_ascii_digit())
    }
}
