//! Builds a verifier or a signer from the flags that the commands share: the scheme, its settings
//! and its key.

use std::{env, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderName;
use tower_webhook::{
    ConfigError, Key, Signer, Verifier,
    scheme::{ConfigErrorKind, Coverage, Scheme, SignatureForm, SignatureList, Summary},
    senders,
};
use zeroize::Zeroizing;

use crate::{
    argument::SECRET_VARIABLE,
    outcome::{Error, Result},
    secret::{self, SecretProblem},
    url::Url,
};

pub(crate) const V1A: &str = "v1a,";
pub(crate) const V2A: &str = "v2a,";

const ANY_ACCOUNT: &str = "*";

/// The one setting that is a secret, and the variable that it comes from.
pub(crate) const VERIFY_TOKEN_SETTING: &str = "verify_token";
pub(crate) const VERIFY_TOKEN_VARIABLE: &str = "WEBHOOK_VERIFY_TOKEN";

#[derive(clap::Args)]
pub(crate) struct SchemeFlag {
    /// The sender's preset; `tower-webhook schemes` lists them
    #[arg(long, value_name = "ID", default_value = "standard", value_parser = preset)]
    pub(crate) scheme: Scheme,
}

#[derive(clap::Args)]
pub(crate) struct EndpointFlags {
    #[command(flatten)]
    preset: SchemeFlag,
    /// A file with the secret or key, read in place of WEBHOOK_SECRET
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// One of the preset's settings, such as the account; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    setting: Vec<String>,
    /// Makes a whpk_ or whsk_ key a v2a key for this endpoint; without it the key is v1a
    #[arg(long, value_name = "ID")]
    endpoint_id: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) scheme: Scheme,
    pub(crate) secret: Zeroizing<String>,
    pub(crate) endpoint_id: Option<String>,
    /// Each `--setting`, by name. `scheme` has them already.
    pub(crate) settings: Vec<(String, String)>,
}

fn preset(id: &str) -> std::result::Result<Scheme, &'static str> {
    senders::by_id(id).ok_or("no such preset; `tower-webhook schemes` lists them")
}

pub(crate) fn is_standard_webhooks(summary: &Summary) -> bool {
    summary.signature_list == SignatureList::Standard
}

pub(crate) fn signature_headers(summary: &Summary) -> Vec<HeaderName> {
    header_names(summary, |it| it.signature_header)
}

pub(crate) fn id_headers(summary: &Summary) -> Vec<HeaderName> {
    header_names(summary, |it| it.id_header)
}

/// Every Standard Webhooks preset reads both `webhook-*` and `svix-*`.
fn header_names(summary: &Summary, pick: fn(Summary) -> Option<HeaderName>) -> Vec<HeaderName> {
    let summaries = match is_standard_webhooks(summary) {
        true => vec![Scheme::standard().summary(), senders::svix().summary()],
        false => vec![summary.clone()],
    };
    summaries.into_iter().filter_map(pick).collect()
}

pub(crate) fn verify_token() -> Option<String> {
    env::var(VERIFY_TOKEN_VARIABLE)
        .ok()
        .filter(|token| !token.trim().is_empty())
}

/// Reads one `--setting`. No error quotes it, since a secret may have been put there.
fn read_setting(scheme: &Scheme, flag: &str) -> Result<(String, String)> {
    let (name, value) = flag
        .split_once('=')
        .ok_or_else(|| Error::new("--setting takes NAME=VALUE"))?;
    let name = name.trim().replace('-', "_");
    let settings = scheme.summary().settings;
    if !settings.iter().any(|setting| setting.name == name) {
        return Err(Error::new(format!(
            "{} has no such --setting; `tower-webhook schemes` lists them",
            scheme.id()
        )));
    }
    if name == VERIFY_TOKEN_SETTING {
        return Err(Error::new(format!(
            "a secret is never an argument, where others can see it: set {VERIFY_TOKEN_VARIABLE}"
        )));
    }
    if value.trim().is_empty() {
        return Err(Error::new(format!(
            "--setting {name} is empty; is its variable unset?"
        )));
    }
    Ok((name, value.trim().to_owned()))
}

/// Wise's and Kick's signatures can be checked without an account. The report says if none was.
fn for_any_account(scheme: Scheme) -> Scheme {
    let mut accounts = scheme.summary().settings.into_iter();
    match accounts.find(|setting| setting.account_in_body.is_some()) {
        Some(account) => scheme.setting(account.name, ANY_ACCOUNT),
        None => scheme,
    }
}

impl EndpointFlags {
    pub(crate) fn load(self) -> Result<Endpoint> {
        let mut scheme = for_any_account(self.preset.scheme);
        let mut settings = Vec::new();
        for flag in &self.setting {
            let (name, value) = read_setting(&scheme, flag)?;
            if settings.iter().any(|(earlier, _)| *earlier == name) {
                return Err(Error::new(format!(
                    "--setting {name} is given twice; where it takes several values, put commas between them"
                )));
            }
            scheme = scheme.setting(&name, &value);
            settings.push((name, value));
        }
        // That checks no account, so it is reported as if it were not given.
        settings.retain(|(_, value)| !value.split(',').any(|it| it.trim() == ANY_ACCOUNT));
        let summary = scheme.summary();
        let has_v2a = is_standard_webhooks(&summary) && summary.signature_prefix != V1A;
        if self.endpoint_id.is_some() && !has_v2a {
            let id = scheme.id();
            return Err(Error::new(format!(
                "--endpoint-id is for v2a keys, and {id} has none"
            )));
        }
        let secret = secret::load(self.secret_file.as_deref(), summary.key_format)?.ok_or_else(|| {
            let what = match summary.fetches_keys {
                true => "; no key is fetched, so give the sender's certificate or JWKS, or a key from `secret`",
                false => "",
            };
            Error::new(format!("no secret: set {SECRET_VARIABLE} or give --secret-file{what}"))
        })?;
        Ok(Endpoint {
            scheme,
            secret,
            endpoint_id: self.endpoint_id,
            settings,
        })
    }
}

impl Endpoint {
    /// `url` is the public URL, which only some schemes need.
    pub(crate) fn verifier(&self, url: Option<&Url>) -> Result<Verifier> {
        self.verifier_with(self.key(), url)
    }

    pub(crate) fn verifier_with(&self, key: Key, url: Option<&Url>) -> Result<Verifier> {
        Verifier::for_scheme(self.scheme_at(url), [key]).map_err(|error| self.explain(&error, url))
    }

    pub(crate) fn signer(&self, url: &Url) -> Result<Signer> {
        Signer::for_scheme(self.scheme_at(Some(url)), [self.key()])
            .map_err(|error| self.explain(&error, Some(url)))
    }

    /// Whether the scheme has anything that `--setting` takes.
    pub(crate) fn takes_settings(&self) -> bool {
        let settings = self.scheme.summary().settings;
        settings.iter().any(|it| it.name != VERIFY_TOKEN_SETTING)
    }

    pub(crate) fn with_scheme(&self, scheme: Scheme) -> Self {
        Self {
            scheme: for_any_account(scheme),
            ..self.clone()
        }
    }

    pub(crate) fn with_secret(&self, secret: &str) -> Self {
        Self {
            scheme: self.scheme.clone(),
            secret: secret.to_owned().into(),
            endpoint_id: self.endpoint_id.clone(),
            settings: self.settings.clone(),
        }
    }

    /// Returns what is visibly wrong with a shared secret. The library validates a key pair itself,
    /// but accepts any text as a shared secret.
    pub(crate) fn secret_problem(&self) -> Option<SecretProblem> {
        secret::find_problem(&self.secret).filter(|_| !self.uses_key_pair())
    }

    /// Returns a hint to print after a failure, if the secret has other text in it.
    pub(crate) fn secret_hint(&self) -> Option<String> {
        secret::hint(&self.secret).filter(|_| !self.uses_key_pair())
    }

    /// Fails if the secret is visibly wrong. This is for commands that have no signature to test it
    /// against.
    pub(crate) fn require_clean_secret(self) -> Result<Self> {
        match self.secret_problem() {
            Some(SecretProblem { problem, fix }) => Err(Error::new(format!("{problem}; {fix}"))),
            None => Ok(self),
        }
    }

    /// The same endpoint with a new signing key of the same kind.
    pub(crate) fn with_random_key(&self) -> Result<Self> {
        let secret = if self.uses_key_pair() {
            Signer::generate_key_pair(&self.scheme).map(|pair| pair.private_key().to_owned())
        } else {
            Signer::generate_secret_for(&self.scheme)
        };
        Ok(Self {
            secret: secret.map_err(Error::new)?.into(),
            ..self.clone()
        })
    }

    pub(crate) fn uses_key_pair(&self) -> bool {
        self.scheme.summary().algorithm.uses_public_key()
            || self.endpoint_id.is_some()
            || self.is_v1a()
    }

    /// Whether a body with other bytes fails, even if a parser reads the same from it.
    pub(crate) fn signs_body_bytes(&self) -> bool {
        let summary = self.scheme.summary();
        // Such a scheme signs the hash of any body that is not a form.
        summary.signs_form || matches!(summary.coverage, Coverage::Body | Coverage::Checksum)
    }

    /// Whether a delivery carries the secret itself, in place of a signature.
    pub(crate) fn sends_the_secret(&self) -> bool {
        self.scheme.summary().signature_form == SignatureForm::Token
    }

    /// Masks the secret in a receiver's response, which may echo the token that it was sent.
    pub(crate) fn redact_secret(&self, response: Vec<u8>) -> Vec<u8> {
        if !self.sends_the_secret() {
            return response;
        }
        let secret = self.secret.as_str();
        let in_json = serde_json::Value::from(secret).to_string();
        let forms = [
            &STANDARD.encode(secret),
            &in_json[1..in_json.len() - 1],
            secret,
        ];
        let text = String::from_utf8_lossy(&response).into_owned();
        forms
            .iter()
            .fold(text, |text, form| text.replace(form, "[secret]"))
            .into()
    }

    /// The text before each signature, which in Standard Webhooks depends on the key.
    pub(crate) fn signature_prefix(&self) -> String {
        match self.endpoint_id {
            Some(_) => V2A.to_owned(),
            None if self.is_v1a() => V1A.to_owned(),
            None => self.scheme.summary().signature_prefix,
        }
    }

    fn is_v1a(&self) -> bool {
        let summary = self.scheme.summary();
        is_standard_webhooks(&summary)
            && summary.signature_prefix != V2A
            && self.has_ed25519_prefix()
    }

    fn has_ed25519_prefix(&self) -> bool {
        self.secret.starts_with("whpk_") || self.secret.starts_with("whsk_")
    }

    fn key(&self) -> Key {
        match &self.endpoint_id {
            Some(endpoint_id) => Key::v2a(&self.secret, endpoint_id),
            None if self.is_v1a() => Key::v1a(&self.secret),
            None => Key::new(&self.secret),
        }
    }

    fn scheme_at(&self, url: Option<&Url>) -> Scheme {
        match url {
            Some(url) => self.scheme.clone().public_url(&url.text),
            None => self.scheme.clone(),
        }
    }

    /// Converts a configuration error. The library's advice names Rust functions, so this names
    /// flags instead.
    fn explain(&self, error: &ConfigError, url: Option<&Url>) -> Error {
        let advice = match error.kind() {
            ConfigErrorKind::InvalidEndpoint if self.endpoint_id.is_some() => {
                "; check --endpoint-id"
            }
            ConfigErrorKind::InvalidEndpoint if self.signature_prefix() == V2A => {
                "; give --endpoint-id"
            }
            ConfigErrorKind::InvalidEndpoint if url.is_none() => "; give it with --url",
            ConfigErrorKind::InvalidSetting => "; give each as --setting NAME=VALUE",
            ConfigErrorKind::InvalidEndpoint | ConfigErrorKind::EmptyKey => "",
            _ if self.endpoint_id.is_some() && self.secret.starts_with("whsec_") => {
                " (a shared secret takes no --endpoint-id)"
            }
            _ if self.uses_key_pair() => {
                " (`send` and `check` take the private key, `verify` and `listen` the public key)"
            }
            ConfigErrorKind::WrongKindOfKey if self.has_ed25519_prefix() => {
                "; such keys need --scheme standard"
            }
            ConfigErrorKind::MalformedKey | ConfigErrorKind::WeakKey
                if self.scheme.id() == "standard" =>
            {
                " (--scheme picks another sender)"
            }
            _ => "",
        };
        Error::new(format!("{}{advice}", error.problem()))
    }
}
