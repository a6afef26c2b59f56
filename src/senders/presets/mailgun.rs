//! Mailgun, which signs a time and a random token in the body, and not the event beside them.

use serde_json::json;

use super::units::{covering_retries, hours, minutes};
use crate::{
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        json::{self, Object, invalid_body},
        signing::sign_with_newest,
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Summary, TimeFormat},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError, cannot_sign},
        key::{Key, Role},
        secret::random_bytes,
    },
};

/// Mailgun's webhooks. **Proves only the caller: `event-data` is not signed.**
///
/// The key is the HTTP webhook signing key. Whoever sees one delivery can attach its signature to
/// any event for as long as the tolerance.
pub fn mailgun() -> Scheme {
    let retry_period = hours(8) + minutes(5);
    let summary = Summary {
        signs: "{timestamp} and a token, both in the body".into(),
        coverage: Coverage::Caller,
        signature_field: Some("signature"),
        encoding: Encoding::Hex,
        id_in_body: Some("event-data.id"),
        // Its SDK allows 15 minutes, but a retry is reported to keep its signature.
        tolerance: Some(covering_retries(retry_period)),
        changes_on_retry: Some("signature"),
        retry_period,
        ..Summary::default()
    };
    Scheme::from_summary("mailgun", summary, |_| Ok(Mailgun)).credential_in_body(|body| {
        json::blanked(body, |body| {
            let block = body.object("signature")?;
            Some(
                SIGNATURES
                    .iter()
                    .filter_map(|name| block.raw(name))
                    .collect(),
            )
        })
    })
}

/// A subaccount's event is also signed with the parent account's key.
const SIGNATURES: [&str; 2] = ["signature", "parent-signature"];

struct Mailgun;

struct Signed {
    text: String,
    time: Timestamp,
    signatures: Vec<Signature>,
}

impl Sender for Mailgun {
    type Key = PreparedKey;
    type Pending = Option<Signed>;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Option<Signed>, Rejection> {
        Ok(None)
    }

    fn read_body(
        &self,
        pending: &mut Option<Signed>,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let read = |block: Object<'_>| {
            let timestamp = block.text("timestamp")?;
            let signatures = SIGNATURES.iter().filter_map(|name| block.string(name));
            Some(Signed {
                time: TimeFormat::Seconds.parse(timestamp.as_bytes())?,
                text: timestamp + &block.string("token")?,
                signatures: signatures
                    .filter_map(|text| Encoding::Hex.decode(text.as_bytes()))
                    .collect(),
            })
        };
        let signed = Object::of_body(body)?.object("signature").and_then(read);
        let signed = signed.ok_or_else(|| {
            invalid_body("the body has no signature with a timestamp and a token")
        })?;
        head.check_timestamp(pending.insert(signed).time)
    }

    async fn check(
        &self,
        pending: &Option<Signed>,
        key: &PreparedKey,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let signed = pending.as_ref().ok_or_else(Rejection::no_match)?;
        key.check(&Message::plain(signed.text.as_bytes()), &signed.signatures)
            .await
    }

    fn finish<'a>(
        &self,
        pending: &'a Option<Signed>,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let signed = pending.as_ref().ok_or_else(Rejection::no_match)?;
        Ok(Proof::new(Coverage::Caller).signed_timestamp(signed.time))
    }
}

impl Sign for Mailgun {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    /// A body without `event-data` becomes that.
    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let body = json::editable(request.body)?;
        let mut body = if body.contains_key("event-data") {
            body.into()
        } else {
            json!({ "event-data": body })
        };
        let timestamp = TimeFormat::Seconds.format(request.time)?;
        let token = const_hex::encode(random_bytes::<25>().map_err(|_| cannot_sign())?);
        let signature = sign_with_newest(
            keys,
            &Message::plain(format!("{timestamp}{token}").as_bytes()),
        )?;
        let signature = const_hex::encode(signature);
        body["signature"] =
            json!({ "timestamp": timestamp, "token": token, "signature": signature });
        Ok(Some(body.to_string().into()))
    }
}
