//! A scheme and its key, from the flags that the commands share.

use std::path::{Path, PathBuf};

use tower_webhook::{
    ConfigError, Key, Signer, Verifier,
    scheme::{ConfigErrorKind, Scheme, SignatureList, Summary},
    senders,
};
use zeroize::Zeroizing;

use crate::{
    outcome::{Error, Result},
    secret,
    url::Url,
    wording::reworded,
};

pub(crate) const V1A: &str = "v1a,";
pub(crate) const V2A: &str = "v2a,";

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
    /// Makes a whpk_ or whsk_ key a v2a key for this endpoint; without it the key is v1a
    #[arg(long, value_name = "ID")]
    endpoint_id: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) scheme: Scheme,
    pub(crate) secret: Zeroizing<String>,
    endpoint_id: Option<String>,
}

fn preset(id: &str) -> std::result::Result<Scheme, &'static str> {
    senders::by_id(id).ok_or("no such preset; `tower-webhook schemes` lists them")
}

pub(crate) fn is_standard_webhooks(summary: &Summary) -> bool {
    summary.signature_list == SignatureList::Standard
}

impl EndpointFlags {
    /// `other_input` is the file that the command reads besides the secret.
    pub(crate) fn load(self, other_input: Option<&Path>) -> Result<Endpoint> {
        if [self.secret_file.as_deref(), other_input] == [Some(Path::new("-")); 2] {
            return Err(Error::new(
                "standard input cannot hold both the secret and the delivery",
            ));
        }
        let scheme = self.preset.scheme;
        let summary = scheme.summary();
        let has_v2a = is_standard_webhooks(&summary) && summary.signature_prefix != V1A;
        if self.endpoint_id.is_some() && !has_v2a {
            let id = scheme.id();
            return Err(Error::new(format!(
                "--endpoint-id is for v2a keys, and {id} has none"
            )));
        }
        Ok(Endpoint {
            scheme,
            secret: secret::load(self.secret_file.as_deref())?,
            endpoint_id: self.endpoint_id,
        })
    }
}

impl Endpoint {
    /// `url` is the public URL, which only some schemes need.
    pub(crate) fn verifier(&self, url: Option<&Url>) -> Result<Verifier> {
        self.verifier_with(self.key(), url)
    }

    pub(crate) fn verifier_with(&self, key: Key, url: Option<&Url>) -> Result<Verifier> {
        Verifier::for_scheme(self.scheme_at(url), [key]).map_err(|error| self.explain(&error))
    }

    pub(crate) fn signer(&self, url: &Url) -> Result<Signer> {
        Signer::for_scheme(self.scheme_at(Some(url)), [self.key()])
            .map_err(|error| self.explain(&error))
    }

    pub(crate) fn with_scheme(&self, scheme: Scheme) -> Self {
        Self {
            scheme,
            ..self.clone()
        }
    }

    /// The same endpoint with a new signing key of the same kind.
    pub(crate) fn with_random_key(&self) -> Result<Self> {
        let secret = if self.uses_key_pair() {
            Signer::generate_key_pair(&self.scheme).map(|pair| pair.private_key().to_owned())
        } else {
            Signer::generate_secret()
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
            && ["whpk_", "whsk_"]
                .iter()
                .any(|prefix| self.secret.starts_with(prefix))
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

    fn explain(&self, error: &ConfigError) -> Error {
        let advice = match error.kind() {
            ConfigErrorKind::InvalidEndpoint | ConfigErrorKind::EmptyKey => "",
            _ if self.endpoint_id.is_some() && self.secret.starts_with("whsec_") => {
                " (a shared secret takes no --endpoint-id)"
            }
            _ if self.uses_key_pair() => {
                " (`send` and `check` take the private key, `verify` and `listen` the public key)"
            }
            ConfigErrorKind::MalformedKey | ConfigErrorKind::WeakKey
                if self.scheme.id() == "standard" =>
            {
                " (--scheme picks another sender)"
            }
            _ => "",
        };
        Error::new(reworded(error) + advice)
    }
}
