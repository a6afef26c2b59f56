//! The generic sender that verifies and signs by a [`Description`]. It is behind `Scheme::new` and
//! most presets.

mod ambiguity;
mod sign;
mod verify;

use http::HeaderName;

use self::ambiguity::AmbiguityGuard;
pub(crate) use self::verify::Signed;
use super::{
    crypto::{algorithm::PreparedKey, key_format::KeyFormat},
    description::{Description, TimeLocation},
    list::SignatureList,
    preset::Preset,
    template::Part,
    url::PublicUrl,
};
use crate::scheme::{
    ConfigErrorKind,
    error::ConfigError,
    headers::HeaderFamily,
    key::{Key, KeyKind, Role},
};

/// A validated description, with what can be derived from it computed once.
pub(crate) struct Described {
    preset: Preset,
    /// The description's own headers, then their aliases.
    families: Vec<HeaderFamily>,
    signs_id: bool,
    signs_timestamp: bool,
    signs_url: bool,
    /// Only if it is signed.
    public_url: Option<PublicUrl>,
    guard: AmbiguityGuard,
}

impl Described {
    fn checked(preset: &Preset, role: Role) -> Result<Self, ConfigError> {
        let description = &preset.description;
        check(description).map_err(invalid)?;
        let own = [
            description.signature_header.clone(),
            description.id_header.clone(),
            description.timestamp_header().cloned(),
        ];
        let aliases = description.aliases.iter();
        let aliases = aliases.map(|(prefix, alias)| renamed(&own, prefix, alias));
        let signs_url = description.template.covers(&Part::Url);
        Ok(Self {
            families: [Ok(own.clone())]
                .into_iter()
                .chain(aliases)
                .collect::<Result<_, _>>()?,
            signs_id: description.template.covers(&Part::Id),
            signs_timestamp: description.template.covers(&Part::Timestamp),
            signs_url,
            public_url: if signs_url {
                preset.signed_url(role)?
            } else {
                None
            },
            guard: AmbiguityGuard::new(description).map_err(invalid)?,
            preset: preset.clone(),
        })
    }

    #[inline]
    fn description(&self) -> &Description {
        &self.preset.description
    }

    fn prepare(&self, key: &Key, role: Role) -> Result<Vec<PreparedKey>, ConfigError> {
        let Description {
            key_format,
            algorithm,
            parse_keys,
            ..
        } = self.description();
        let prepare = |key: &Key| key_format.prepare(key, *algorithm, role);
        match &key.kind {
            KeyKind::Text(text) => parse_keys(text)?.iter().map(prepare).collect(),
            _ => Ok(vec![prepare(key)?]),
        }
    }
}

fn check(description: &Description) -> Result<(), &'static str> {
    let signs = |part: Part| description.template.covers(&part);
    let in_entry = matches!(description.time, Some((TimeLocation::Entry(_), _)));
    if signs(Part::Id) && description.id_header.is_none() {
        return Err("the scheme signs {id} but has no id_header");
    }
    if signs(Part::Timestamp) && !in_entry && description.timestamp_header().is_none() {
        return Err("the scheme signs {timestamp} but has no timestamp_header or timestamp_entry");
    }
    if description.algorithm.uses_public_key() && description.key_format == KeyFormat::Text {
        return Err("a scheme with key pairs needs a key_format other than Text");
    }
    let name = description
        .signature_header
        .as_ref()
        .map_or("", HeaderName::as_str);
    match description.list {
        SignatureList::Separated(byte) if !(byte.is_ascii_punctuation() || byte == b' ') => {
            Err("signatures must be separated by ASCII punctuation or a space")
        }
        SignatureList::Separated(byte) if description.prefix.as_bytes().contains(&byte) => {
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

fn renamed(family: &HeaderFamily, prefix: &str, alias: &str) -> Result<HeaderFamily, ConfigError> {
    let mut family = family.clone();
    for name in family.iter_mut().flatten() {
        if let Some(rest) = name.as_str().strip_prefix(prefix) {
            *name = header_name(&format!("{alias}{rest}"))?;
        }
    }
    Ok(family)
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, ConfigError> {
    let message = || format!("{name:?} is not a header name");
    name.parse()
        .map_err(|_| ConfigError::new(ConfigErrorKind::InvalidScheme, message()))
}

pub(super) fn invalid(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidScheme, message)
}
