//! Twilio, which signs its URL and then a form's sorted fields.

mod urls;

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use sha2::{Digest, Sha256};

use crate::{
    senders::{
        crypto::algorithm::PreparedKey,
        described::{Described, Signed},
        form,
        types::{Algorithm, Encoding, KeyFormat},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
        error::{ConfigError, ConfigErrorKind, SignError, SignErrorKind},
        headers::invalid,
        key::{Key, Role},
    },
};

/// Twilio. **A replay can move the boundaries between a form's fields.**
///
/// The key is the Auth Token, or a shared key's secret. Needs [`Scheme::public_url`]. A body that is
/// not a form must be covered by `bodySHA256` in the query.
///
/// Twilio signs the URL and then a form's sorted names and values, with nothing between them. Whoever
/// captures a request can move those boundaries and keep the signature: a message that reads
/// `hiFrom+15550100G` can come back as `Body=hi`, `From=+15550100` and a field `GFrom`. Requiring the fields
/// does not help, since they are all there.
///
/// So keep requests from being captured: serve only HTTPS, and keep signatures out of logs. Before you act
/// on who sent what, fetch the message or the call from Twilio's API by its SID, and use that. A JSON
/// body, which is signed through `bodySHA256`, has no such fault.
///
/// Every form of the URL that Twilio's SDK accepts is accepted, and for a WebSocket upgrade also `wss://`.
pub fn twilio() -> Scheme {
    Scheme::new("twilio", "x-twilio-signature", Encoding::Base64)
        .algorithm(Algorithm::HmacSha1)
        .id_header("i-twilio-idempotency-token")
        .signs("{url}{body}")
        .pitfalls(&[super::pitfalls::FORWARDED_PREFIX])
        .declare(|it| (it.signs_form, it.coverage) = (true, Coverage::Fields))
        .wrapped(Twilio)
}

static SETTINGS: HeaderName = HeaderName::from_static("x-twilio-webhooks-signature-settings");
const BODY_HASH: &str = "bodySHA256";

struct Twilio(Described);

/// One secret, keyed for both algorithms. A request says which it uses, and the other is not tried.
struct Keys {
    sha1: PreparedKey,
    sha256: PreparedKey,
}

struct Pending {
    signed: Signed,
    uses_sha256: bool,
    url: String,
    /// What is signed after the URL: a form's sorted fields, or nothing.
    fields: Vec<u8>,
}

impl Sender for Twilio {
    type Key = Keys;
    type Pending = Pending;

    fn read_key(&self, key: &Key) -> Result<Vec<Keys>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Pending, Rejection> {
        let unknown = || invalid(&SETTINGS, "names an unknown algorithm");
        Ok(Pending {
            signed: self.0.read_head(head)?,
            uses_sha256: requests_sha256(head.headers()).ok_or_else(unknown)?,
            url: self.0.url(head)?.into_owned(),
            fields: Vec::new(),
        })
    }

    fn read_body(
        &self,
        pending: &mut Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        pending.fields = signed_fields(head.headers(), &pending.url, body).map_err(no_match)?;
        Ok(())
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        self.0.claimed_id(head)
    }

    async fn check(
        &self,
        pending: &Pending,
        keys: &Keys,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let Pending { signed, url, .. } = pending;
        let (key, fields) = (
            keys.get(pending.uses_sha256),
            body.with_bytes(&pending.fields),
        );
        let matched = match self.0.check_at(url, signed, key, head, fields).await {
            Ok(matched) => matched,
            Err(_) => {
                let is_upgrade = head.headers().contains_key(header::SEC_WEBSOCKET_VERSION)
                    || head
                        .headers()
                        .get(header::UPGRADE)
                        .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
                let others = urls::variants(
                    url,
                    self.0.url_with_final_slash(head).as_deref(),
                    is_upgrade,
                );
                self.0
                    .check_at_any(&others, signed, key, head, fields)
                    .await?
            }
        };
        let Some(signed_hash) = body_hash_in(url) else {
            return Ok(matched);
        };
        let mut hash = Sha256::new();
        body.for_each_chunk(|chunk| hash.update(chunk)).await;
        let signed_hash = Encoding::Hex.decode(signed_hash.as_bytes());
        Match::any(&hash.finalize(), signed_hash)
            .map_err(|_| no_match("the body does not match bodySHA256"))
    }

    fn finish<'a>(
        &self,
        pending: &'a Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let mut proof = self.0.finish(&pending.signed, head, body)?;
        if body_hash_in(&pending.url).is_some() {
            proof.details.coverage = Coverage::Body;
        }
        Ok(proof)
    }
}

impl Sign for Twilio {
    type SigningKey = Keys;

    fn read_signing_key(&self, key: &Key) -> Result<Keys, ConfigError> {
        if let Ok([b'A', b'C', sid @ ..] | [b'S', b'K', sid @ ..]) = key.expose_bytes()
            && sid.len() == 32
        {
            let problem =
                "the key is the SID of a Twilio account or key; give its Auth Token or secret";
            return Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, problem));
        }
        Ok(Keys {
            sha1: KeyFormat::Text.prepare(key, Algorithm::HmacSha1, Role::Sign)?,
            sha256: KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)?,
        })
    }

    fn sign(&self, keys: &[Keys], mut request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let invalid =
            |problem: &'static str| SignError::new(SignErrorKind::InvalidRequest, problem);
        if body_hash_in(&self.0.url_to_sign(&request)?).is_none() {
            cover_body(&mut request)?;
        }
        let url = urls::without_password(&self.0.url_to_sign(&request)?);
        if body_hash_in(&url)
            .is_some_and(|hash| !hash.eq_ignore_ascii_case(&body_hash(request.body)))
        {
            return Err(invalid("the body does not match bodySHA256"));
        }
        let body = &signed_fields(request.headers, &url, request.body).map_err(invalid)?;
        let uses_sha256 = requests_sha256(request.headers);
        let uses_sha256 =
            uses_sha256.ok_or(invalid("the signature settings name an unknown algorithm"))?;
        let keys = keys.iter().map(|keys| keys.get(uses_sha256));
        self.0
            .sign_at(&url, keys, Outgoing { body, ..request })
            .map(|()| None)
    }
}

impl Keys {
    fn get(&self, sha256: bool) -> &PreparedKey {
        if sha256 { &self.sha256 } else { &self.sha1 }
    }
}

/// Returns `None` for an unknown algorithm. Where none is named it is SHA-1, as in Twilio's SDK.
fn requests_sha256(headers: &HeaderMap) -> Option<bool> {
    let settings = headers
        .get(&SETTINGS)
        .map_or(Ok(""), HeaderValue::to_str)
        .ok()?;
    let named = settings
        .split(',')
        .filter_map(|setting| setting.split_once('='))
        .find(|(name, value)| name.trim() == "algorithm" && !value.trim().is_empty());
    match named
        .map(|(_, value)| value.trim().to_ascii_uppercase())
        .as_deref()
    {
        None | Some("HMAC_SHA1") => Some(false),
        Some("HMAC_SHA256") => Some(true),
        Some(_) => None,
    }
}

fn signed_fields(headers: &HeaderMap, url: &str, body: &[u8]) -> Result<Vec<u8>, &'static str> {
    if body.is_empty() || body_hash_in(url).is_some() {
        return Ok(Vec::new());
    }
    if !form::is_form(headers) {
        return Err("the body is neither a form nor covered by bodySHA256");
    }
    let fields = form::fields(body).ok_or("the form has too many fields")?;
    let decode = |(name, value)| (form::decode(name), form::decode(value));
    let mut fields: Vec<_> = fields.into_iter().map(decode).collect();
    // JavaScript compares UTF-16, in which an emoji comes before a full-width letter. In UTF-8 the
    // first starts with 0xF0, and the second with 0xEE or 0xEF.
    let rank = |&byte: &u8| (matches!(byte, 0xEE | 0xEF), byte);
    let order = |a: &[u8], b: &[u8]| a.iter().map(rank).cmp(b.iter().map(rank));
    fields.sort_unstable_by(|a, b| order(&a.0, &b.0).then_with(|| order(&a.1, &b.1)));
    fields.dedup();
    let mut signed = Vec::with_capacity(body.len());
    for (name, value) in fields {
        signed.extend_from_slice(&name);
        signed.extend_from_slice(&value);
    }
    Ok(signed)
}

/// Twilio appends it, so it counts only at the very end. Anywhere else it could be an attacker's
/// text, moved into the query from the signed fields of a captured form.
fn body_hash_in(url: &str) -> Option<&str> {
    let (_, query) = url.split_once('?')?;
    query
        .rsplit('&')
        .next()?
        .strip_prefix(BODY_HASH)?
        .strip_prefix('=')
}

/// Sets a form's content type, or adds the hash of any other body to the query.
fn cover_body(request: &mut Outgoing<'_>) -> Result<(), SignError> {
    match request.body.trim_ascii_start() {
        _ if request.body.is_empty() => return Ok(()),
        [b'{' | b'[', ..] => {}
        _ => drop(
            request
                .headers
                .entry(header::CONTENT_TYPE)
                .or_insert(HeaderValue::from_static(form::CONTENT_TYPE)),
        ),
    }
    if form::is_form(request.headers) {
        return Ok(());
    }
    let Some(uri) = &mut request.uri else {
        let message = "this body is signed through the URL's query, so use Signer::sign_request";
        return Err(SignError::new(SignErrorKind::NeedsWholeRequest, message));
    };
    let separator = if uri.query().is_some() { '&' } else { '?' };
    **uri = Uri::try_from(format!(
        "{uri}{separator}{BODY_HASH}={}",
        body_hash(request.body)
    ))
    .map_err(|_| {
        SignError::new(
            SignErrorKind::InvalidRequest,
            "the URL has no room for bodySHA256",
        )
    })?;
    Ok(())
}

fn body_hash(body: &[u8]) -> String {
    const_hex::encode(Sha256::digest(body))
}

fn no_match(note: &'static str) -> Rejection {
    Rejection::new(Reason::NoMatchingSignature, note)
}
