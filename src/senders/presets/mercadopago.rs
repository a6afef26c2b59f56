//! Mercado Pago, which signs a resource's id from the query, a request id and a time.

use http::{HeaderName, Uri};

use super::timed::{HOUR, covering_retries};
use crate::{
    scheme::{
        Coverage, Head, Match, Payload, Proof, Scheme, Sender, Timestamp,
        definition::Outgoing,
        error::{ConfigError, SignError, SignErrorKind},
        headers::{self, HeaderLines, id_value, invalid, invalid_timestamp},
        key::{Key, Role},
        rejection::{Reason, Rejection},
    },
    senders::{
        crypto::algorithm::PreparedKey,
        description::TimeLocation,
        encoding::Signature,
        form,
        preset::{Implementation, Preset, header_value, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, SignatureList, TimeFormat},
    },
};

/// Mercado Pago. **Proves only the caller: the body is not signed.**
///
/// The query's `data.id` is signed, so take the resource's id from there and fetch the resource.
/// Outside the layer, use [`Verifier::verify_request`](crate::Verifier::verify_request).
pub fn mercadopago() -> Scheme {
    let outline = "the query's data.id, {id} and {timestamp}";
    let scheme = Preset::with_code::<MercadoPago>("mercadopago", outline, Coverage::Caller, |it| {
        (it.signature_header, it.id_header) = (Some(SIGNATURE.clone()), Some(REQUEST_ID.clone()));
        (it.list, it.prefix, it.encoding) =
            (SignatureList::Separated(b','), "v1=".into(), Encoding::Hex);
        it.time = Some((TimeLocation::Entry("ts=".into()), TimeFormat::Seconds));
    });
    scheme.default_tolerance(covering_retries((1 + 6 + 48 + 3 * 96) * HOUR))
}

static SIGNATURE: HeaderName = HeaderName::from_static("x-signature");
static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

struct MercadoPago;

struct Signed {
    /// The signed content, and a variant with the resource's id in lower case, which the
    /// documentation asks for.
    texts: Vec<Vec<u8>>,
    signatures: Vec<Signature>,
    request_id: Vec<u8>,
    time: Timestamp,
}

impl Sender for MercadoPago {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let line = head.header(&SIGNATURE)?;
        let entries = || line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        headers::check_count(&SIGNATURE, line, entries())?;
        let timestamp = entries()
            .find_map(|entry| entry.strip_prefix(b"ts="))
            .unwrap_or_default();
        // Its SDK has seconds, and its documentation also milliseconds.
        let format = if timestamp.len() > 12 {
            TimeFormat::Milliseconds
        } else {
            TimeFormat::Seconds
        };
        let time = format
            .parse(timestamp)
            .ok_or_else(|| invalid_timestamp(&SIGNATURE))?;
        head.check_timestamp(time)?;

        let request_id = HeaderLines::read(head.headers(), &REQUEST_ID)
            .unambiguous()
            .filter(|id| check_id(id).is_ok());
        let request_id = request_id.ok_or_else(|| invalid(&REQUEST_ID, "is ambiguous"))?;
        let resource = resource_id(head.uri())
            .map_err(|note| Rejection::new(Reason::NoMatchingSignature, note))?;
        let mut texts = vec![signed_text(&resource, request_id, timestamp)];
        if resource.bytes().any(|byte| byte.is_ascii_uppercase()) {
            texts.push(signed_text(
                &resource.to_ascii_lowercase(),
                request_id,
                timestamp,
            ));
        }
        let signatures = entries()
            .filter_map(|entry| Encoding::Hex.decode(entry.strip_prefix(b"v1=")?))
            .collect();
        Ok(Signed {
            texts,
            signatures,
            request_id: request_id.to_vec(),
            time,
        })
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        for text in &signed.texts {
            if let Ok(matched) = key.check(&Message::plain(text), &signed.signatures).await {
                return Ok(matched);
            }
        }
        Err(Rejection::no_match())
    }

    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller)
            .signed_id(&signed.request_id)
            .signed_timestamp(signed.time))
    }
}

/// Empty if there is none.
fn resource_id(uri: Option<&Uri>) -> Result<String, &'static str> {
    let query = uri.and_then(Uri::query).unwrap_or_default();
    let [id] =
        form::single_fields(query.as_bytes(), ["data.id"]).ok_or("the query repeats data.id")?;
    let id = id.unwrap_or_default();
    if id.contains(';') {
        Err("data.id has a semicolon")
    } else {
        Ok(id.into_owned())
    }
}

fn check_id(id: &[u8]) -> Result<(), &'static str> {
    if id.contains(&b';') {
        Err("has a semicolon")
    } else {
        headers::check_id(id)
    }
}

fn signed_text(resource: &str, request_id: &[u8], timestamp: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(128);
    for (label, value) in [
        ("id:", resource.as_bytes()),
        ("request-id:", request_id),
        ("ts:", timestamp),
    ] {
        if !value.is_empty() {
            [label.as_bytes(), value, b";"]
                .iter()
                .for_each(|part| text.extend_from_slice(part));
        }
    }
    text
}

impl Implementation for MercadoPago {
    type SigningKey = PreparedKey;

    fn new(_: &Preset, _: Role) -> Result<Self, ConfigError> {
        Ok(Self)
    }

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let resource = resource_id(request.target.as_ref().map(|(_, uri)| &**uri));
        let resource =
            resource.map_err(|problem| SignError::new(SignErrorKind::InvalidRequest, problem))?;
        let timestamp = TimeFormat::Seconds.format(request.time)?;
        request
            .headers
            .insert(&REQUEST_ID, id_value(request.id, check_id)?);
        let text = signed_text(&resource, request.id.as_bytes(), timestamp.as_bytes());
        let signature = const_hex::encode(sign_with_newest(keys, &Message::plain(&text))?);
        request.headers.insert(
            &SIGNATURE,
            header_value(&format!("ts={timestamp},v1={signature}"))?,
        );
        Ok(None)
    }
}
