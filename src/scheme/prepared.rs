//! Keys, checked and set up once for a scheme.

use std::sync::Arc;

use super::{
    Algorithm, ConfigErrorKind, Scheme,
    algorithm::Material,
    description::Version,
    error::ConfigError,
    key::{Form, Key, Role},
    key_format::{self, KeyBytes},
};

/// One way to read a [`Key`]. Most keys have one; Polar's and Twilio's have two.
pub(crate) struct PreparedKey {
    pub(crate) version: Version,
    pub(crate) material: Material,
    /// The place of its [`Key`] in the list that the user gave.
    pub(crate) index: usize,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) guessable: bool,
}

impl PreparedKey {
    pub(crate) fn list(
        scheme: &Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
        role: Role,
    ) -> Result<Vec<Self>, ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        if keys.is_empty() {
            return Err(ConfigError::new(
                ConfigErrorKind::EmptyKey,
                "the list of keys is empty",
            ));
        }
        let locate = |error: ConfigError, index: usize| {
            if keys.len() > 1 {
                error.at_key(index)
            } else {
                error
            }
        };
        let mut readings = Vec::new();
        for (index, key) in keys.iter().enumerate() {
            let (version, all_bytes) =
                read(scheme, &key.form, role).map_err(|error| locate(error, index))?;
            // A receiver tries every reading of a key, but a sender uses one.
            let wanted = if role == Role::Sign { 1 } else { usize::MAX };
            readings.extend(
                all_bytes
                    .into_iter()
                    .take(wanted)
                    .map(|bytes| (index, version.clone(), bytes)),
            );
        }
        // Sized once, because a vector that grows leaves unwiped copies behind.
        let mut prepared =
            Vec::with_capacity(readings.len() * algorithms(scheme, &scheme.version).count());
        for (index, version, key) in readings {
            for algorithm in algorithms(scheme, &version) {
                prepared.push(Self {
                    version: Version {
                        algorithm,
                        ..version.clone()
                    },
                    material: Material::new(algorithm, &key.bytes, role)
                        .map_err(|error| locate(error, index))?,
                    index,
                    name: keys[index].name.clone(),
                    guessable: key.guessable,
                });
            }
        }
        Ok(prepared)
    }
}

fn algorithms(scheme: &Scheme, version: &Version) -> impl Iterator<Item = Algorithm> + use<> {
    let other = scheme.hooks.algorithm_choice.map(|choice| choice.other);
    [version.algorithm].into_iter().chain(other)
}

fn read(scheme: &Scheme, form: &Form, role: Role) -> Result<(Version, Vec<KeyBytes>), ConfigError> {
    let version = scheme.version.clone();
    match form {
        Form::Text(text) if text.is_empty() => Err(key_format::empty()),
        Form::Text(text) => {
            let readings = match scheme.hooks.read_key {
                Some(read_key) => read_key(text)?,
                None => vec![scheme.key_format.read(text, version.algorithm, role)?],
            };
            Ok((version, readings))
        }
        Form::Raw(_) if version.algorithm.uses_public_key() => {
            let message = "a raw key is an HMAC key, and this scheme uses a key pair";
            Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, message))
        }
        Form::Raw(bytes) => Ok((version, vec![KeyBytes::raw(bytes)?])),
        #[cfg(feature = "ed25519")]
        Form::V1a(key) => read_standard_pair(scheme, Version::v1a(), key, role),
        #[cfg(feature = "ed25519")]
        Form::V2a { key, endpoint_id } => {
            read_standard_pair(scheme, Version::v2a(endpoint_id)?, key, role)
        }
    }
}

#[cfg(feature = "ed25519")]
fn read_standard_pair(
    scheme: &Scheme,
    version: Version,
    key: &str,
    role: Role,
) -> Result<(Version, Vec<KeyBytes>), ConfigError> {
    if !scheme.is_standard() {
        let message = "v1a and v2a keys are for Standard Webhooks, and this is another scheme";
        return Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, message));
    }
    let bytes = super::KeyFormat::Standard.read(key, version.algorithm, role)?;
    Ok((version, vec![bytes]))
}
