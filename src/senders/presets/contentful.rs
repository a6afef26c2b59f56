//! Contentful, which signs the method, the path, the headers that it lists, and the body.

use http::{HeaderMap, HeaderName, Method, Uri};
use percent_encoding::{AsciiSet, utf8_percent_encode};

use super::timed::{MINUTE, covering_retries};
use crate::{
    limits::MAX_SIGNATURES,
    scheme::{
        Coverage, Head, Match, Payload, Proof, Scheme, Sender, Timestamp,
        definition::Outgoing,
        error::{ConfigError, SignError, SignErrorKind},
        headers::{self, HeaderLines, id_value, invalid, invalid_timestamp},
        key::{Key, Role},
        rejection::Rejection,
    },
    senders::{
        crypto::algorithm::PreparedKey,
        description::TimeLocation,
        encoding::Signature,
        preset::{Implementation, Preset, header_value, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, TimeFormat},
        url::{COMPONENT, PublicUrl, path_and_query},
    },
};

/// Contentful, with request verification on. The key is the signing secret.
///
/// The path and query are signed, so set [`Scheme::public_url`] if a proxy or a nested router
/// changes them. The tolerance covers the default retries. With a retry policy of your own, raise
/// it to match.
pub fn contentful() -> Scheme {
    let outline = "{method}, path, query, headers with {timestamp}, and {body}";
    let scheme = Preset::with_code::<Contentful>("contentful", outline, Coverage::Body, |it| {
        (it.signature_header, it.id_header) = (Some(SIGNATURE.clone()), Some(ID.clone()));
        (it.encoding, it.time) = (
            Encoding::Hex,
            Some((
                TimeLocation::Header(TIMESTAMP.clone()),
                TimeFormat::Milliseconds,
            )),
        );
    });
    scheme
        .default_tolerance(covering_retries(2 * MINUTE))
        .default_max_body_size(5 * super::body_only::MIB)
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

impl Implementation for Contentful {
    type SigningKey = PreparedKey;

    fn new(preset: &Preset, _: Role) -> Result<Self, ConfigError> {
        let public_url = preset.public_url.clone();
        Ok(Self { public_url })
    }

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
            target,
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
        let (method, uri) =
            target.map_or((&Method::POST, None), |(method, uri)| (method, Some(&*uri)));
        let start = self.start(method, uri, headers, &names);
        let start =
            start.map_err(|it| SignError::new(SignErrorKind::InvalidRequest, it.to_string()))?;
        let signature =
            sign_with_newest(keys, &Message::prefixed(&start, Message::plain(body).body))?;
        headers.insert(&SIGNATURE, header_value(&const_hex::encode(signature))?);
        Ok(None)
    }
}
