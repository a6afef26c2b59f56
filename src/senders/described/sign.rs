//! Signs a delivery by its description.

use http::{HeaderMap, HeaderName};

use super::Described;
use crate::{
    senders::{
        crypto::algorithm::PreparedKey,
        list::SignatureList,
        signing::header_value,
        template::{Message, Values},
        url::url_to_sign,
    },
    signature::{
        Outgoing, Payload, Sign,
        error::{ConfigError, SignError, SignErrorKind, cannot_sign},
        headers::id_value,
        key::{Key, Role},
        secret,
    },
};

impl Sign for Described {
    type SigningKey = PreparedKey;

    /// A receiver tries each key that a secret expands to, but a sender uses only the first.
    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        self.prepare(key, Role::Sign)?
            .into_iter()
            .next()
            .ok_or_else(secret::empty)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let url = self.url_to_sign(&request)?;
        self.sign_at(&url, keys, request).map(|()| None)
    }
}

impl Described {
    /// Empty if the URL is not signed.
    pub(crate) fn url_to_sign(&self, request: &Outgoing<'_>) -> Result<String, SignError> {
        let uri = request.uri.as_deref();
        match self.summary().signs_url {
            true => url_to_sign(self.public_url.as_ref(), uri),
            false => Ok(String::new()),
        }
    }

    pub(crate) fn sign_at<'k>(
        &self,
        url: &str,
        keys: impl IntoIterator<Item = &'k PreparedKey>,
        request: Outgoing<'_>,
    ) -> Result<(), SignError> {
        let (description, summary) = (&self.description, self.summary());
        let Outgoing {
            headers,
            method,
            id,
            time,
            body,
            ..
        } = request;
        let checked = self.guard.check_rest(method, url, body);
        checked.map_err(|problem| SignError::new(SignErrorKind::InvalidRequest, problem))?;
        let timestamp = summary.timestamp_format.map(|it| it.format(time));
        let timestamp = timestamp.transpose()?.unwrap_or_default();
        if let Some(name) = &summary.id_header {
            headers.insert(name, id_value(id, |id| self.check_id(id))?);
        }
        if let Some(name) = &summary.timestamp_header {
            headers.insert(name, header_value(&timestamp)?);
        }
        for &(name, value) in description.fixed_headers {
            headers.insert(name, header_value(value)?);
        }

        let values = Values {
            id: id.as_bytes(),
            timestamp: timestamp.as_bytes(),
            method: method.as_str(),
            url,
        };
        let (template, body) = (&description.template, Payload::unyielding(body));
        let message = Message {
            template,
            values,
            body,
        };
        let mut entries = Vec::new();
        if let Some(prefix) = &description.timestamp_entry {
            entries.push(format!("{prefix}{timestamp}"));
        }
        for key in keys {
            let signature = key.sign(&message).ok_or_else(cannot_sign)?;
            entries.push(summary.signature_prefix.clone() + &summary.encoding.encode(&signature));
            if summary.signature_list == SignatureList::Single {
                break;
            }
        }
        self.write_entries(headers, &entries)
    }

    fn write_entries(&self, headers: &mut HeaderMap, entries: &[String]) -> Result<(), SignError> {
        let name = self
            .summary()
            .signature_header
            .as_ref()
            .ok_or_else(cannot_sign)?;
        let separator = match self.summary().signature_list {
            SignatureList::Single | SignatureList::Standard => b' ',
            SignatureList::Separated(byte) => byte,
            list @ (SignatureList::NumberedHeaders | SignatureList::PrimaryAndSecondary) => {
                for (name, entry) in list.header_names(name).zip(entries) {
                    let name = HeaderName::try_from(name);
                    headers.insert(name.map_err(|_| cannot_sign())?, header_value(entry)?);
                }
                return Ok(());
            }
        };
        let line = entries.join(char::from(separator).encode_utf8(&mut [0; 4]));
        headers.insert(name, header_value(&line)?);
        Ok(())
    }
}
