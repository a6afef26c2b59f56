//! [`Endpoint`]: a layer from a configuration file.

use std::{env, fmt, mem, time::Duration};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use zeroize::Zeroizing;

use super::catalog::{all, by_id, feature_of};
use crate::{
    VerifyWebhookLayer,
    signature::{ConfigError, ConfigErrorKind, Key, Scheme},
    verify::verifier::Verifier,
};

/// One webhook endpoint, as serde reads it from TOML, JSON, YAML or the like. `examples/senders.rs`
/// serves several from one file.
///
/// | Field | Value |
/// | --- | --- |
/// | `sender` | A [preset's id](crate::manual::presets). It is required. |
/// | `secrets` | One secret or a list, newest first. Leave it out for App Store and, with the feature `https`, for senders whose keys are fetched. |
/// | `settings` | A table of the preset's [settings](Scheme::setting) |
/// | `public_url`, `public_base_url` | [The URL](Scheme::public_url), for a sender that signs it |
/// | `tolerance` | Seconds, or text such as `"10m"` or `"1h 30m"` |
/// | `max_body_size` | Bytes |
/// | `name` | The layer's [name](VerifyWebhookLayer::name) |
///
/// A secret, a setting or a URL is text, or `{ env = "VARIABLE" }`. A secret's table may have `value`
/// in place of `env`, the [key's `name`](Key::named), and the `endpoint_id` of a `v2a` key.
///
/// A mistake is reported by [`layer`](Self::layer) and not by serde, whose errors quote the file and
/// could show a secret.
///
/// ```
/// use tower_webhook::senders::Endpoint;
///
/// let endpoint: Endpoint = toml::from_str(r#"
///     sender = "stripe"
///     secrets = ["whsec_new", { value = "whsec_old", name = "2026" }]
///     tolerance = "10m"
/// "#)?;
/// let layer = endpoint.layer()?;
///
/// let typo: Endpoint = toml::from_str(r#"sender = "strype""#)?;
/// assert!(typo.layer().unwrap_err().to_string().starts_with("sender: no preset has this id"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Endpoint(Value);

const FIELDS: [&str; 8] = [
    "sender",
    "secrets",
    "settings",
    "public_url",
    "public_base_url",
    "tolerance",
    "max_body_size",
    "name",
];

impl Endpoint {
    /// Reads the environment variables, and makes the layer.
    ///
    /// # Errors
    ///
    /// If a field is unknown, missing or wrong. The message starts with the field's name, and quotes
    /// no value.
    pub fn layer(&self) -> Result<VerifyWebhookLayer, ConfigError> {
        let fields = Table::new(&self.0, &FIELDS)?;
        let mut verifier = verifier(&fields)?;
        if let Some(tolerance) = fields.read("tolerance", duration)? {
            if !verifier.schemes[0].profile.signs_time {
                return Err(wrong(
                    "tolerance: this sender signs no time, so it would limit no replay",
                ));
            }
            verifier = verifier.tolerance(tolerance);
        }
        let mut layer = VerifyWebhookLayer::new(verifier);
        if let Some(bytes) = fields.read("max_body_size", size)? {
            layer = layer.max_body_size(bytes);
        }
        if let Some(name) = fields.read("name", plain_text)? {
            layer = layer.name(&name);
        }
        Ok(layer)
    }
}

fn verifier(fields: &Table<'_>) -> Result<Verifier, ConfigError> {
    let scheme = scheme(fields)?;
    let summary = scheme.summary();
    let with_keys = |keys: Vec<Key>| Verifier::for_scheme(scheme.clone(), keys);
    if let Some(verifier) = fields.read("secrets", |value| with_keys(keys(value)?))? {
        return Ok(verifier);
    }
    match summary.published_key {
        Some(key) => with_keys(vec![key.into()]),
        None if summary.fetches_keys => cfg_select! {
            feature = "https" => Verifier::fetching(scheme, super::fetch::HttpsClient::new()?),
            _ => Err(wrong("sender: fetching its keys needs tower-webhook's feature `https`")),
        },
        None => Err(wrong("secrets: it is missing")),
    }
}

fn scheme(fields: &Table<'_>) -> Result<Scheme, ConfigError> {
    let scheme = fields.read("sender", preset)?;
    let mut scheme = scheme.ok_or_else(|| wrong("sender: it is missing"))?;
    let checked = |scheme: Scheme| scheme.check().map(|()| scheme);
    let mut takes_url = scheme.summary().signs_query;
    for (field, set) in [
        ("public_url", Scheme::public_url as fn(_, &str) -> _),
        ("public_base_url", Scheme::public_base_url),
    ] {
        let with_url = fields.read(field, |url| match mem::take(&mut takes_url) {
            true => checked(set(scheme.clone(), &text(url)?)),
            false => Err(wrong("this sender signs no URL, or it is set twice")),
        })?;
        scheme = with_url.unwrap_or(scheme);
    }
    let configured = fields.read("settings", |settings| {
        let names: Vec<_> = scheme.summary().settings.iter().map(|it| it.name).collect();
        let settings = Table::new(settings, &names)?;
        names.iter().try_fold(scheme.clone(), |scheme, name| {
            let set =
                settings.read(name, |it| checked(scheme.clone().setting(name, &text(it)?)))?;
            Ok(set.unwrap_or(scheme))
        })
    })?;
    let scheme = configured.unwrap_or(scheme);
    match &scheme.verifying {
        Ok(_) => Ok(scheme),
        Err(error) if error.kind() == ConfigErrorKind::InvalidEndpoint => {
            Err(at("public_url", error))
        }
        Err(error) => Err(at("settings", error)),
    }
}

fn preset(id: &Value) -> Result<Scheme, ConfigError> {
    let id = plain_text(id)?.trim().to_ascii_lowercase();
    by_id(&id).ok_or_else(|| match feature_of(&id) {
        Some(feature) => wrong(format!("{id} needs tower-webhook's feature `{feature}`")),
        None => {
            let ids: Vec<_> = all().map(|scheme| scheme.id().to_owned()).collect();
            wrong(format!(
                "no preset has this id; the ids are {}",
                ids.join(", ")
            ))
        }
    })
}

fn keys(secrets: &Value) -> Result<Vec<Key>, ConfigError> {
    match secrets {
        Value::Array(secrets) => secrets.iter().map(key).collect(),
        secret => Ok(vec![key(secret)?]),
    }
}

fn key(secret: &Value) -> Result<Key, ConfigError> {
    if !secret.is_object() {
        return Ok(Key::new(&*plain_text(secret)?));
    }
    // An unknown name is not quoted here, since it may be the secret.
    let fields = Table::new(secret, &["env", "value", "name", "endpoint_id"])
        .map_err(|_| wrong("a secret's table takes only env, value, name and endpoint_id"))?;
    let secret = match (
        fields.read("env", variable)?,
        fields.read("value", plain_text)?,
    ) {
        (Some(secret), None) | (None, Some(secret)) => secret,
        _ => return Err(wrong("a secret's table needs either env or value")),
    };
    let key = match fields.read("endpoint_id", text)? {
        None => Key::new(&*secret),
        Some(_endpoint_id) => cfg_select! {
            feature = "ed25519" => Key::v2a(&*secret, &*_endpoint_id),
            _ => return Err(wrong("endpoint_id: it needs tower-webhook's feature `ed25519`")),
        },
    };
    let name = fields.read("name", plain_text)?;
    Ok(name.iter().fold(key, |key, name| key.named(&**name)))
}

/// Text, a whole number, or the variable that a table names.
fn text(value: &Value) -> Result<Zeroizing<String>, ConfigError> {
    match value {
        Value::Number(number) if number.is_u64() => Ok(number.to_string().into()),
        Value::Object(_) => {
            let text = Table::new(value, &["env"])?.read("env", variable)?;
            text.ok_or_else(|| wrong("env: it is missing"))
        }
        _ => plain_text(value),
    }
}

fn plain_text(value: &Value) -> Result<Zeroizing<String>, ConfigError> {
    let text = value.as_str().map(|text| text.to_owned().into());
    text.ok_or_else(|| wrong("it must be text; put it in quotes"))
}

fn variable(name: &Value) -> Result<Zeroizing<String>, ConfigError> {
    let name = plain_text(name)?;
    env::var(&*name).map(Into::into).map_err(|_| {
        // A secret may have been put here by mistake, and few are words in upper case.
        let is_word = |word: &str| {
            word.len() <= 16
                && word
                    .bytes()
                    .all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9'))
        };
        let name = if name.split('_').all(is_word) {
            &name
        } else {
            "of this name"
        };
        wrong(format!("the variable {name} is not set, or is not UTF-8"))
    })
}

fn duration(value: &Value) -> Result<Duration, ConfigError> {
    let parsed = || {
        value
            .as_str()?
            .parse::<jiff::SignedDuration>()
            .ok()?
            .try_into()
            .ok()
    };
    let duration = whole_number(value).map(Duration::from_secs).or_else(parsed);
    duration.ok_or_else(|| wrong(r#"it must be whole seconds, or text such as "10m" or "1h 30m""#))
}

fn size(value: &Value) -> Result<usize, ConfigError> {
    let bytes = whole_number(value).and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| wrong("it must be a whole number of bytes"))
}

/// Configuration that comes from the environment has its numbers as text.
fn whole_number(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// A table that has no unknown field.
struct Table<'a>(&'a Map<String, Value>);

impl<'a> Table<'a> {
    fn new(value: &'a Value, known: &[&str]) -> Result<Self, ConfigError> {
        let fields = value
            .as_object()
            .ok_or_else(|| wrong("a table is needed"))?;
        match fields.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(wrong(format!(
                "{name:.40}: no such field; the fields are [{}]",
                known.join(", ")
            ))),
            None => Ok(Self(fields)),
        }
    }

    /// Puts the field's name before any error.
    fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Value) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        let value = self.0.get(name).filter(|value| !value.is_null());
        value
            .map(read)
            .transpose()
            .map_err(|error| at(name, &error))
    }
}

/// The error's advice names Rust functions, so it is left out.
fn at(field: &str, error: &ConfigError) -> ConfigError {
    ConfigError::new(error.kind(), format!("{field}: {}", error.problem()))
}

fn wrong(problem: impl Into<String>) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidSetting, problem.into())
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

fn wipe(value: &mut Value) {
    match value {
        Value::String(text) => zeroize::Zeroize::zeroize(text),
        Value::Array(items) => items.iter_mut().for_each(wipe),
        Value::Object(fields) => fields.values_mut().for_each(wipe),
        _ => {}
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}
