//! Contentful, which signs the method, the path, the headers that it lists, and the body.

use http::{HeaderMap, HeaderName, Method, Uri};
use percent_encoding::{AsciiSet, utf8_percent_encode};

use super::units::{MIB, covering_retries, minutes};
use crate::{
    limits::MAX_SIGNATURES,
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        signing::{header_value, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Summary, TimeFormat},
        url::{COMPONENT, PublicUrl, path_and_query},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError, SignErrorKind},
        headers::{self, HeaderLines, id_value, invalid, invalid_timestamp},
        key::{Key, Role},
    },
};

/// Contentful, with request verification on. The key is the signing secret.
///
/// The path and query are signed, so set [`Scheme::public_url`] if a proxy or a nested router
/// changes them. The tolerance covers the default retries. With a retry policy of your own, raise
/// it to match.
pub fn contentful() -> Scheme {
    let summary = Summary {
        signs: "{method}, path, query, headers with {timestamp}, and {body}".into(),
        signs_query: true,
        signature_header: Some(SIGNATURE.clone()),
        encoding: Encoding::Hex,
        id_header: Some(ID.clone()),
        timestamp_header: Some(TIMESTAMP.clone()),
        timestamp_format: Some(TimeFormat::Milliseconds),
        tolerance: Some(covering_retries(minutes(2))),
        max_body_size: 5 * MIB,
        retry_period: minutes(2),
        pitfalls: &[super::pitfalls::FORWARDED_PREFIX],
        ..Summary::default()
    };
    Scheme::from_summary("contentful", summary, |settings| {
        let public_url = settings.public_url.clone();
        Ok(Contentful { public_url })
    })
}

static SIGNATURE: HeaderName = HeaderName::from_static("x-contentful-signature");
static SIGNED_HEADERS: HeaderName = HeaderName::from_static("x-contentful-signed-headers");
static TIMESTAMP: HeaderName = HeaderName::from_static("x-contentful-timestamp");
static ID: HeaderName = HeaderName::from_static("x-contentful-idempotency-key");

/// What JavaScript's `encodeURI` escapes.
#[rustfmt::skip]
const WHOLE_URI: &AsciiSet = &COMPONENT
    .remove(b';').remove(b'/').remove(b'?').remove(b':').remove(b'@').remove(b'&')
    .remove(b'=').remove(b'+').remove(b'$').remove(b',').remove(b'#');

struct Contentful {
    public_url: Option<PublicUrl>,
}

struct Signed {
    /// All that is signed before the body.
    start: Vec<u8>,
    signature: Option<Signature>,
    time: Timestamp,
    id: Vec<u8>,
    id_is_signed: bool,
}

impl Sender for Contentful {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let signature = Encoding::Hex.decode(head.header(&SIGNATURE)?);
        let time = TimeFormat::Milliseconds
            .parse(head.header(&TIMESTAMP)?)
            .ok_or_else(|| invalid_timestamp(&TIMESTAMP))?;
        head.check_timestamp(time)?;
        let names = signed_names(head.header(&SIGNED_HEADERS)?)?;
        Ok(Signed {
            start: self.start(head.method(), head.uri(), head.headers(), &names)?,
            signature,
            time,
            id: HeaderLines::read(head.headers(), &ID)
                .unambiguous()
                .unwrap_or_default()
                .to_vec(),
            id_is_signed: names.contains(&ID.as_str()),
        })
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        head.header(&ID).ok()
    }

    fn copies_body(&self, _: &PreparedKey) -> bool {
        false
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        key.check(
            &Message::prefixed(&signed.start, body),
            signed.signature.as_slice(),
        )
        .await
    }

    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let proof = Proof::new(Coverage::Body)
            .signed_timestamp(signed.time)
            .signed_query();
        Ok(if signed.id_is_signed {
            proof.signed_id(&signed.id)
        } else {
            proof.unsigned_id(&signed.id)
        })
    }
}

/// The list must be sorted, name each header once, and cover itself and the time.
fn signed_names(list: &[u8]) -> Result<Vec<&str>, Rejection> {
    let names: Vec<_> = str::from_utf8(list)
        .unwrap_or_default()
        .split(',')
        .take(MAX_SIGNATURES + 1)
        .collect();
    let is_complete = [&SIGNED_HEADERS, &TIMESTAMP]
        .iter()
        .all(|name| names.contains(&name.as_str()));
    let is_lower_case = !list.iter().any(u8::is_ascii_uppercase);
    match is_complete
        && is_lower_case
        && names.len() <= MAX_SIGNATURES
        && names.is_sorted_by(|a, b| a < b)
    {
        true => Ok(names),
        false => Err(invalid(
            &SIGNED_HEADERS,
            "is not a sorted list that includes itself and the timestamp",
        )),
    }
}

impl Contentful {
    fn start(
        &self,
        method: &Method,
        uri: Option<&Uri>,
        headers: &HeaderMap,
        names: &[&str],
    ) -> Result<Vec<u8>, Rejection> {
        let public = self
            .public_url
            .as_ref()
            .map(|url| url.resolve(uri))
            .transpose()?;
        let (path, query) = match &public {
            Some(url) => path_and_query(url),
            None => uri.map_or(("/", ""), |uri| {
                (uri.path(), uri.query().unwrap_or_default())
            }),
        };
        let mut start = Vec::with_capacity(512);
        let mut add = |part: &str| start.extend_from_slice(part.as_bytes());
        [method.as_str(), "\n"]
            .into_iter()
            .chain(utf8_percent_encode(path, WHOLE_URI))
            .for_each(&mut add);
        if !query.is_empty() {
            // Its SDK escapes the query, and then the whole again.
            add("?");
            utf8_percent_encode(query, COMPONENT)
                .flat_map(|part| utf8_percent_encode(part, WHOLE_URI))
                .for_each(add);
        }
        for (index, name) in names.iter().enumerate() {
            let mut lines = headers.get_all(*name).iter();
            let (Some(value), None) = (lines.next(), lines.next()) else {
                return Err(invalid(
                    &SIGNED_HEADERS,
                    "names a header that is missing or repeated",
                ));
            };
            let separator = if index == 0 { b"\n" } else { b";" };
            [
                separator,
                name.as_bytes(),
                b":",
                value.as_bytes().trim_ascii(),
            ]
            .iter()
            .for_each(|part| start.extend_from_slice(part));
        }
        start.push(b'\n');
        Ok(start)
    }
}

impl Sign for Contentful {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let Outgoing {
            headers,
            method,
            uri,
            id,
            time,
            body,
        } = request;
        let names = [&ID, &SIGNED_HEADERS, &TIMESTAMP].map(HeaderName::as_str);
        headers.insert(&ID, id_value(id, headers::check_id)?);
        headers.insert(&SIGNED_HEADERS, header_value(&names.join(","))?);
        headers.insert(
            &TIMESTAMP,
            header_value(&TimeFormat::Milliseconds.format(time)?)?,
        );
        let start = self.start(method, uri.as_deref(), headers, &names);
        let start =
            start.map_err(|it| SignError::new(SignErrorKind::InvalidRequest, it.to_string()))?;
        let signature =
            sign_with_newest(keys, &Message::prefixed(&start, Payload::unyielding(body)))?;
        headers.insert(&SIGNATURE, header_value(&const_hex::encode(signature))?);
        Ok(None)
    }
}
