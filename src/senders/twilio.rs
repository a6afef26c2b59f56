use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header, request::Parts};
use sha2::{Digest, Sha256};

use super::form;
use crate::{
    limits::MAX_FORM_FIELDS,
    scheme::{Algorithm, Encoding, Scheme, hooks::AlgorithmChoice},
};

/// Twilio. The key is the Auth Token, or a shared key's secret. Needs [`Scheme::public_url`].
///
/// A form is signed as its sorted fields, so their order, repeats and the boundary between a name
/// and its value are not protected. Any other body must be covered by `bodySHA256` in the query.
pub fn twilio() -> Scheme {
    let mut scheme = Scheme::new("twilio", "x-twilio-signature", Encoding::Base64)
        .algorithm(Algorithm::HmacSha1)
        .id_header("i-twilio-idempotency-token")
        .signs("{url}{body}");
    scheme.hooks.algorithm_choice = Some(AlgorithmChoice {
        other: Algorithm::HmacSha256,
        choose: named_algorithm,
    });
    scheme.hooks.spell_url = Some(spell_url);
    scheme.hooks.rewrite_body = Some(signed_body);
    scheme.hooks.prepare_request = Some(cover_body);
    scheme
}

static SETTINGS: HeaderName = HeaderName::from_static("x-twilio-webhooks-signature-settings");
const BODY_HASH: &str = "bodySHA256";

fn named_algorithm(headers: &HeaderMap) -> Result<Algorithm, HeaderName> {
    let Some(settings) = headers.get(&SETTINGS) else {
        return Ok(Algorithm::HmacSha1);
    };
    let mut settings = settings.as_bytes().split(|&byte| byte == b',');
    match settings.find_map(|setting| setting.trim_ascii().strip_prefix(b"algorithm=")) {
        Some(b"HMAC_SHA1") => Ok(Algorithm::HmacSha1),
        Some(b"HMAC_SHA256") => Ok(Algorithm::HmacSha256),
        _ => Err(SETTINGS.clone()),
    }
}

/// Twilio signs the URL with its port or without, and never with a user name and password.
fn spell_url(url: &str, nth: usize) -> Option<Cow<'_, str>> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let address = authority.rsplit('@').next()?;
    // An IPv6 host has colons of its own, inside brackets.
    let host_before_port = address
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'));
    let (host, port) = match (nth, host_before_port) {
        (0, _) if address == authority => return Some(Cow::Borrowed(url)),
        (0, _) => (address, ""),
        (1, Some((host, _))) => (host, ""),
        (1, None) => (address, if scheme == "https" { ":443" } else { ":80" }),
        _ => return None,
    };
    Some([scheme, "://", host, port, path].concat().into())
}

fn signed_body(headers: &HeaderMap, url: &str, body: &[u8]) -> Result<Vec<u8>, &'static str> {
    match url
        .split_once('?')
        .and_then(|(_, query)| body_hash_in(query))
    {
        Some(hash) if hash.eq_ignore_ascii_case(&body_hash(body)) => Ok(Vec::new()),
        Some(_) => Err("the body does not match bodySHA256"),
        None if body.is_empty() || form::is_form(headers) => sorted_fields(body),
        None => Err("the body is neither a form nor covered by bodySHA256"),
    }
}

/// Twilio appends it, so it counts only at the very end. Anywhere else it could be a stranger's
/// text, moved into the query from the signed fields of a captured form.
fn body_hash_in(query: &str) -> Option<&str> {
    query
        .rsplit('&')
        .next()?
        .strip_prefix(BODY_HASH)?
        .strip_prefix('=')
}

fn sorted_fields(form: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut fields: Vec<_> = form_urlencoded::parse(form)
        .take(MAX_FORM_FIELDS + 1)
        .collect();
    if fields.len() > MAX_FORM_FIELDS {
        return Err("the form has too many fields");
    }
    fields.sort_unstable();
    fields.dedup();
    let mut signed = Vec::with_capacity(form.len());
    for (name, value) in fields {
        signed.extend_from_slice(name.as_bytes());
        signed.extend_from_slice(value.as_bytes());
    }
    Ok(signed)
}

/// Declares a form as one, and covers any other body through the query.
fn cover_body(request: &mut Parts, body: &[u8]) {
    if body.is_empty() || request.uri.query().and_then(body_hash_in).is_some() {
        return;
    }
    if !matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
        request
            .headers
            .entry(header::CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(form::CONTENT_TYPE));
    }
    if !form::is_form(&request.headers) {
        let separator = if request.uri.query().is_some() {
            '&'
        } else {
            '?'
        };
        // A URI that cannot take the hash is left as it is, and `signed_body` then refuses it.
        if let Ok(uri) = Uri::try_from(format!(
            "{}{separator}{BODY_HASH}={}",
            request.uri,
            body_hash(body)
        )) {
            request.uri = uri;
        }
    }
}

fn body_hash(body: &[u8]) -> String {
    const_hex::encode(Sha256::digest(body))
}
