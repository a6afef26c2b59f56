//! Standard Webhooks' endpoint verification: proof that we hold the key, without a delivery.

use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};

use super::{
    Algorithm, Encoding,
    algorithm::{Hashed, Material},
    hooks::{Answer, Exchange, Handshake},
    key::Role,
    prepared::PreparedKey,
};
use crate::limits::MAX_FIELD_LEN;

pub(super) const HANDSHAKE: Handshake = Handshake {
    name: "webhook-challenge",
    answer,
};

static CHALLENGE: HeaderName = HeaderName::from_static("webhook-challenge");
static RESPONSE: HeaderName = HeaderName::from_static("webhook-challenge-response");
const CONTEXT: &[u8] = b"wev-v1";

fn answer(exchange: &Exchange<'_>) -> Option<Answer> {
    let challenge = exchange
        .request
        .headers
        .get(&CHALLENGE)
        .filter(|value| !value.is_empty())?;
    let verified = exchange.matched.is_some();
    // Of the newest key's readings, the one that matched is the sender's.
    let reading = exchange.matched.filter(|key| key.index == 0);
    let newest = reading
        .into_iter()
        .chain(exchange.keys)
        .find_map(|key| Some((key, verification_key(key)?)));
    match newest {
        // An answer would let a stranger test guesses at a password offline.
        Some((key, _)) if key.guessable && !verified => None,
        Some(_) if challenge.len() > MAX_FIELD_LEN => Some(Err("the challenge is too long")),
        Some((key, derived)) => {
            let response = respond(&key.version.prefix, &derived, challenge.as_bytes());
            Some(response.ok_or("the key cannot answer a challenge"))
        }
        None => verified.then_some(Err("only v1 and v2a keys can answer a challenge")),
    }
}

fn verification_key(key: &PreparedKey) -> Option<Hashed> {
    match &key.material {
        Material::HmacSha256(_) => Some(key.material.hash_bytes(CONTEXT)),
        #[cfg(feature = "ed25519")]
        Material::Ed25519OverSha256(pair) => {
            let endpoint_id = key.version.endpoint_id()?.as_bytes();
            hmac(&[pair.public_bytes(), b".", endpoint_id].concat(), CONTEXT)
        }
        _ => None,
    }
}

fn respond(label: &str, key: &Hashed, challenge: &[u8]) -> Option<Response<Bytes>> {
    let proof = Encoding::Base64.encode(hmac(key.as_bytes(), challenge)?.as_bytes());
    Response::builder()
        .status(StatusCode::NO_CONTENT)
        .header(&RESPONSE, format!("{label}{proof}"))
        .body(Bytes::new())
        .ok()
}

fn hmac(key: &[u8], message: &[u8]) -> Option<Hashed> {
    Some(
        Material::new(Algorithm::HmacSha256, key, Role::Sign)
            .ok()?
            .hash_bytes(message),
    )
}
