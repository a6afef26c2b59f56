//! Mercado Pago, which signs a resource's id from the query, a request id and a time.

use http::{HeaderName, Uri};

use super::{
    other_credentials,
    units::{covering_retries, hours},
};
use crate::{
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        form,
        signing::{header_value, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, SignatureList, Summary, TimeFormat},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError, SignErrorKind},
        headers::{self, HeaderLines, id_value, invalid, invalid_timestamp},
        key::{Key, Role},
    },
};

/// Mercado Pago. **Proves only the caller: the body is not signed.**
///
/// The query's `data.id` is signed, so take the resource's id from there and fetch the resource.
/// Outside the layer, use [`Verifier::verify_request`](crate::Verifier::verify_request).
pub fn mercadopago() -> Scheme {
    let retry_period = hours(1 + 6 + 48 + 3 * 96);
    let summary = Summary {
        signs: "the query's data.id, {id} and {timestamp}".into(),
        coverage: Coverage::Caller,
        signs_query: true,
        signature_header: Some(SIGNATURE.clone()),
        signature_prefix: "v1=".into(),
        signature_list: SignatureList::Separated(b','),
        encoding: Encoding::Hex,
        id_header: Some(REQUEST_ID.clone()),
        timestamp_format: Some(TimeFormat::Seconds),
        tolerance: Some(covering_retries(retry_period)),
        retry_period,
        ..Summary::default()
    };
    Scheme::from_summary("mercadopago", summary, |_| Ok(MercadoPago))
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

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        head.header(&REQUEST_ID).ok()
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
        let note =
            "the query has no data.id, which is usually signed; did a proxy drop or rename it?";
        Err(
            match signed.texts.iter().any(|text| text.starts_with(b"id:")) {
                true => Rejection::no_match(),
                false => Rejection::new(Reason::NoMatchingSignature, note),
            },
        )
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
    let id = String::from_utf8_lossy(&form::decode(id.unwrap_or_default())).into_owned();
    if id.contains(';') {
        Err("data.id has a semicolon")
    } else {
        Ok(id)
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

impl Sign for MercadoPago {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        other_credentials::MERCADO_PAGO.check(key)?;
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let resource = resource_id(request.uri.as_deref());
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
