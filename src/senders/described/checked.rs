//! Checks a description for mistakes that would make it unsafe.

use http::HeaderName;

use super::{ambiguity::AmbiguityGuard, description::Description};
use crate::{
    senders::{
        crypto::{algorithm::PreparedKey, key_format::KeyFormat},
        list::SignatureList,
        setting::Settings,
        summary::Summary,
        template::Part,
        url::PublicUrl,
    },
    signature::{
        ConfigError, ConfigErrorKind, Key,
        headers::HeaderNames,
        key::{KeyKind, Role},
    },
};

/// A validated description, with what can be derived from it computed once.
pub(crate) struct Described {
    pub(super) description: Description,
    pub(super) settings: Settings,
    /// The description's own headers, then their aliases.
    pub(super) headers: Vec<HeaderNames>,
    pub(super) signs_id: bool,
    pub(super) signs_timestamp: bool,
    /// Only if it is signed.
    pub(super) public_url: Option<PublicUrl>,
    pub(super) guard: AmbiguityGuard,
}

impl Described {
    pub(crate) fn new(description: &Description, settings: &Settings) -> Result<Self, ConfigError> {
        check(description).map_err(invalid)?;
        let summary = &description.summary;
        let own = [
            &summary.signature_header,
            &summary.id_header,
            &summary.timestamp_header,
        ]
        .map(Clone::clone);
        let aliases = description.aliases.iter();
        let aliases = aliases.map(|(prefix, alias)| renamed(&own, prefix, alias));
        Ok(Self {
            headers: [Ok(own.clone())]
                .into_iter()
                .chain(aliases)
                .collect::<Result<_, _>>()?,
            signs_id: description.template.covers(&Part::Id),
            signs_timestamp: description.template.covers(&Part::Timestamp),
            public_url: settings.public_url.clone().filter(|_| summary.signs_url),
            guard: AmbiguityGuard::new(description).map_err(invalid)?,
            description: description.clone(),
            settings: settings.clone(),
        })
    }

    #[inline]
    pub(super) fn summary(&self) -> &Summary {
        &self.description.summary
    }

    pub(super) fn prepare(&self, key: &Key, role: Role) -> Result<Vec<PreparedKey>, ConfigError> {
        let Summary {
            key_format,
            algorithm,
            ..
        } = self.summary();
        self.description.other_credentials.check(key)?;
        let prepare = |key: &Key| key_format.prepare(key, *algorithm, role);
        match (&key.kind, self.description.parse_keys) {
            (KeyKind::Text(text), Some(parse)) => parse(text)?.iter().map(prepare).collect(),
            _ => key_format.prepare_all(key, *algorithm, role),
        }
    }
}

fn check(description: &Description) -> Result<(), &'static str> {
    let (summary, in_entry) = (&description.summary, description.timestamp_entry.is_some());
    let signs = |part: Part| description.template.covers(&part);
    if signs(Part::Id) && summary.id_header.is_none() {
        return Err("the scheme signs {id} but has no id_header");
    }
    if signs(Part::Timestamp) && !in_entry && summary.timestamp_header.is_none() {
        return Err("the scheme signs {timestamp} but has no timestamp_header or timestamp_entry");
    }
    if summary.algorithm.uses_public_key() && summary.key_format == KeyFormat::Text {
        return Err("a scheme with key pairs needs a key_format other than Text");
    }
    let name = summary
        .signature_header
        .as_ref()
        .map_or("", HeaderName::as_str);
    match summary.signature_list {
        SignatureList::Separated(byte) if !(byte.is_ascii_punctuation() || byte == b' ') => {
            Err("signatures must be separated by ASCII punctuation or a space")
        }
        SignatureList::Separated(byte) if summary.signature_prefix.as_bytes().contains(&byte) => {
            Err("the signature prefix contains the list's separator")
        }
        SignatureList::Separated(_) => Ok(()),
        _ if in_entry => Err("timestamp_entry needs SignatureList::Separated"),
        SignatureList::NumberedHeaders if !name.ends_with('1') => {
            Err("with numbered headers, the signature header's name must end in 1")
        }
        SignatureList::PrimaryAndSecondary if !name.ends_with("primary") => {
            Err("with a secondary header, the signature header's name must end in primary")
        }
        _ => Ok(()),
    }
}

fn renamed(names: &HeaderNames, prefix: &str, alias: &str) -> Result<HeaderNames, ConfigError> {
    let mut names = names.clone();
    for name in names.iter_mut().flatten() {
        if let Some(rest) = name.as_str().strip_prefix(prefix) {
            *name = header_name(&format!("{alias}{rest}"))?;
        }
    }
    Ok(names)
}

pub(crate) fn header_name(name: &str) -> Result<HeaderName, ConfigError> {
    let message = || format!("{name:?} is not a header name");
    name.parse()
        .map_err(|_| ConfigError::new(ConfigErrorKind::InvalidScheme, message()))
}

pub(crate) fn invalid(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidScheme, message)
}
