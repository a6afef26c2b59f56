//! Signs a Standard Webhooks delivery.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;

use super::{
    key::StandardKey,
    verify::{Standard, check_id},
};
use crate::signature::{
    ConfigError, Key, Outgoing, Sign, SignError, error::cannot_sign, headers, key::Role, secret,
    time::UnixTime,
};

impl Sign for Standard {
    type SigningKey = StandardKey;

    /// A receiver tries each key that a secret expands to, but a sender uses only the first.
    fn read_signing_key(&self, key: &Key) -> Result<StandardKey, ConfigError> {
        let keys = self.prepare(key, Role::Sign)?;
        keys.into_iter().next().ok_or_else(secret::empty)
    }

    fn sign(
        &self,
        keys: &[StandardKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let id = headers::id_value(request.id, check_id)?;
        let seconds = UnixTime::from(request.time).seconds;
        let start = format!("{}.{seconds}.", request.id).into_bytes();
        let mut list = String::with_capacity(128);
        for key in keys {
            let signature = match key {
                StandardKey::V1 { mac, .. } => Some(mac.sign(&[&start, request.body])),
                StandardKey::Asymmetric(key) => key.sign(&start, request.body),
            };
            list.extend([" ", key.label()]);
            BASE64_STANDARD.encode_string(signature.ok_or_else(cannot_sign)?, &mut list);
        }
        let list = HeaderValue::from_str(list.trim_start()).map_err(|_| cannot_sign())?;
        for (name, value) in self.headers[0]
            .iter()
            .flatten()
            .zip([list, id, seconds.into()])
        {
            request.headers.insert(name, value);
        }
        Ok(None)
    }
}
