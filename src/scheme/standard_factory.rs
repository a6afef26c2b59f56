//! Makes a [`Standard`] scheme and its signer, apart from the code that checks a request.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue};

use super::{
    Scheme,
    definition::{Outgoing, SchemeFactory, Sign},
    erased::AnySender,
    error::{ConfigError, SignError, cannot_sign},
    headers::{self, HeaderFamily},
    key::{Key, Role, read_each},
    standard::{Standard, StandardKey, check_id},
    time::UnixTime,
};

impl Scheme {
    /// [Standard Webhooks](https://www.standardwebhooks.com), in `webhook-*` headers or, as Clerk
    /// and Resend send it, in `svix-*` headers.
    pub fn standard() -> Self {
        Self::from_factory("standard", Standard::DEFAULT)
    }
}

impl SchemeFactory for Standard {
    fn sender(&self) -> Result<Arc<dyn AnySender>, ConfigError> {
        Ok(Arc::new(self.clone()))
    }

    fn signer(&self, keys: &[Key]) -> Result<Box<dyn Sign>, ConfigError> {
        let keys = read_each(keys, |key| self.prepare(key, Role::Sign))?;
        Ok(Box::new(StandardSigner(self.families[0].clone(), keys)))
    }

    fn signature_headers(&self) -> Option<Vec<String>> {
        let names = self.families.iter().flat_map(|[signature, ..]| signature);
        Some(names.map(ToString::to_string).collect())
    }
}

struct StandardSigner(HeaderFamily, Vec<Vec<StandardKey>>);

impl Sign for StandardSigner {
    fn sign(&self, request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let Self(names, keys) = self;
        let id = headers::id_value(request.id, check_id)?;
        let seconds = UnixTime::from(request.time).seconds;
        let start = format!("{}.{seconds}.", request.id);
        // A receiver tries each key that a secret expands to, but a sender uses only the first.
        let entries = keys
            .iter()
            .map(|key| key.first()?.sign(start.as_bytes(), request.body));
        let list = entries
            .collect::<Option<Vec<_>>>()
            .and_then(|entries| HeaderValue::try_from(entries.join(" ")).ok())
            .ok_or_else(cannot_sign)?;
        for (name, value) in names.iter().flatten().zip([list, id, seconds.into()]) {
            request.headers.insert(name, value);
        }
        Ok(None)
    }

    fn id_header(&self) -> Option<&HeaderName> {
        self.0[1].as_ref()
    }
}

impl StandardKey {
    fn sign(&self, start: &[u8], body: &[u8]) -> Option<String> {
        let mut entry = self.label().to_owned();
        match self {
            Self::V1 { mac, .. } => {
                BASE64_STANDARD.encode_string(mac.sign(&[start, body]), &mut entry);
            }
            Self::Asymmetric(key) => {
                BASE64_STANDARD.encode_string(key.sign(start, body)?, &mut entry)
            }
        }
        Some(entry)
    }
}
