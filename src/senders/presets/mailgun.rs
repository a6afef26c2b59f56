//! Mailgun, which signs a time and a random token in the body, and not the event beside them.

use http::header;
use serde_json::json;

use super::units::{MIB, covering_retries, hours, minutes};
use crate::{
    limits::MAX_FIELD_LEN,
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        form,
        json::{self, Object, cannot_sign_body, invalid_body},
        signing::{header_value, sign_with_newest},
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

/// Mailgun's webhooks and inbound routes. **Proves only the caller: the event or the mail is not signed.**
///
/// The key is the HTTP webhook signing key. Whoever sees one delivery can attach its signature to
/// any event for as long as the tolerance.
///
/// A route posts a form, URL-encoded or multipart, whose id is its `token`. The cap leaves room for a mail
/// of 25 MB beside its parsed text. An event, which is JSON, may have only 1 MiB.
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
        max_body_size: 50 * MIB,
        changes_on_retry: Some("signature"),
        retry_period,
        ..Summary::default()
    };
    Scheme::from_summary("mailgun", summary, |_| Ok(Mailgun)).credential_in_body(without_signatures)
}

fn without_signatures(body: &[u8]) -> Option<Vec<u8>> {
    if !json::is_object(body) {
        return form::with_value(body, "signature", "");
    }
    json::blanked(body, |body| {
        let block = body.object("signature")?;
        Some(
            SIGNATURES
                .iter()
                .filter_map(|name| block.raw(name))
                .collect(),
        )
    })
}

/// JSON is parsed in one step before anything is verified, and only a form holds a mail.
const MAX_EVENT_LEN: usize = MIB;

/// A subaccount's event is also signed with the parent account's key.
const SIGNATURES: [&str; 2] = ["signature", "parent-signature"];

struct Mailgun;

struct Signed {
    /// The timestamp and the token.
    text: String,
    /// A form's token. An event's id is read from its body.
    id: Vec<u8>,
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
        let signed = match json::is_object(body) {
            true if body.len() > MAX_EVENT_LEN => {
                return Err(Rejection::for_size(body.len() as u64, MAX_EVENT_LEN));
            }
            true => read_event(&Object::of_body(body)?)
                .ok_or("the JSON has no signature with one timestamp and one token"),
            false => read_form(body).ok_or(
                "the body is neither JSON nor a form with one timestamp, token and signature",
            ),
        };
        let signed = signed.map_err(invalid_body)?;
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
        let proof = Proof::new(Coverage::Caller).signed_id(&signed.id);
        Ok(proof.signed_timestamp(signed.time))
    }
}

fn read_event(body: &Object<'_>) -> Option<Signed> {
    let block = body.object("signature")?;
    let signatures = SIGNATURES.iter().filter_map(|name| block.string(name));
    let signatures = signatures.filter_map(|text| Encoding::Hex.decode(text.as_bytes()));
    Signed::new(
        &block.text("timestamp")?,
        &block.string("token")?,
        signatures.collect(),
    )
}

/// These values are digits and letters, which no form escapes.
fn read_form(body: &[u8]) -> Option<Signed> {
    let [timestamp, token, signature] =
        form::single_values(body, ["timestamp", "token", "signature"])?
            .map(|value| str::from_utf8(value.filter(|it| it.len() <= MAX_FIELD_LEN)?).ok());
    let signatures = Vec::from_iter(Encoding::Hex.decode(signature?.as_bytes()));
    let signed = Signed::new(timestamp?, token?, signatures)?;
    Some(Signed {
        id: token?.into(),
        ..signed
    })
}

impl Signed {
    fn new(timestamp: &str, token: &str, signatures: Vec<Signature>) -> Option<Self> {
        Some(Self {
            time: TimeFormat::Seconds.parse(timestamp.as_bytes())?,
            text: (token.len() <= MAX_FIELD_LEN).then(|| [timestamp, token].concat())?,
            id: Vec::new(),
            signatures,
        })
    }
}

impl Sign for Mailgun {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    /// JSON without `event-data` becomes that. A form keeps its token, and a multipart one must have the
    /// three fields already.
    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let timestamp = TimeFormat::Seconds.format(request.time)?;
        let given = form::single_values(request.body, ["token"]).and_then(|[token]| token);
        let token =
            match given.filter(|it| !it.is_empty() && it.iter().all(u8::is_ascii_alphanumeric)) {
                Some(token) => String::from_utf8_lossy(token).into(),
                None => const_hex::encode(random_bytes::<25>().map_err(|_| cannot_sign())?),
            };
        let text = format!("{timestamp}{token}");
        let signature =
            const_hex::encode(sign_with_newest(keys, &Message::plain(text.as_bytes()))?);

        if json::is_object(request.body) {
            let body = json::editable(request.body)?;
            let mut body = match body.contains_key("event-data") {
                true => body.into(),
                false => json!({ "event-data": body }),
            };
            body["signature"] =
                json!({ "timestamp": timestamp, "token": token, "signature": signature });
            return Ok(Some(body.to_string().into()));
        }
        if let Some(boundary) = form::boundary(request.body) {
            let label = format!(
                "multipart/form-data; boundary={}",
                String::from_utf8_lossy(boundary)
            );
            request
                .headers
                .entry(header::CONTENT_TYPE)
                .or_insert(header_value(&label)?);
        }
        let fields = [
            ("timestamp", timestamp),
            ("token", token),
            ("signature", signature),
        ];
        let form = (fields.iter()).try_fold(request.body.to_vec(), |form, (name, value)| {
            form::with_value(&form, name, value)
        });
        let problem = "the form must have one timestamp, one token and one signature to fill in";
        form.map(Some).ok_or_else(|| cannot_sign_body(problem))
    }
}
