//! Plaid's webhooks: an ES256 JWT that holds the body's SHA-256, and names its key with `kid`.
//!
//! Plaid's token names no account, so have the handler check that it knows the body's `item_id`.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::HeaderName;
use p256::ecdsa::{Signature, VerifyingKey, signature::Verifier};
use serde::{Deserialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tower_webhook::{
    ConfigError, Key, Reason, Rejection,
    scheme::{ConfigErrorKind, Coverage, Head, Match, Payload, Proof, Scheme, Sender, Timestamp},
};

pub(crate) static HEADER: HeaderName = HeaderName::from_static("plaid-verification");

pub(crate) fn scheme() -> Scheme {
    Scheme::from_sender("plaid", Plaid).credential_in(HEADER.as_str())
}

struct Plaid;

/// A JWT that has been parsed, and not yet checked.
struct Token {
    key_id: String,
    signed: Vec<u8>,
    signature: Signature,
    claims: Claims,
}

#[derive(Deserialize)]
struct JwtHeader {
    alg: String,
    kid: String,
}

#[derive(Deserialize)]
struct Claims {
    iat: i64,
    request_body_sha256: String,
}

#[derive(Deserialize)]
struct Jwk {
    x: String,
    y: String,
}

impl Sender for Plaid {
    type Key = VerifyingKey;
    type Pending = Token;

    fn read_key(&self, key: &Key) -> Result<Vec<VerifyingKey>, ConfigError> {
        let key = parse_jwk(key.expose_text()?);
        let malformed =
            || ConfigError::new(ConfigErrorKind::MalformedKey, "the key is not a P-256 JWK");
        Ok(vec![key.ok_or_else(malformed)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Token, Rejection> {
        let malformed =
            || Rejection::for_header(Reason::InvalidHeaders, &HEADER, "is not an ES256 JWT");
        let token = parse_token(head.header(&HEADER)?).ok_or_else(malformed)?;
        // A stale token then costs no lookup.
        head.check_timestamp(Timestamp::from_seconds(token.claims.iat))?;
        Ok(token)
    }

    fn key_id<'p>(&self, token: &'p Token) -> Option<&'p str> {
        Some(&token.key_id)
    }

    async fn check(
        &self,
        token: &Token,
        key: &VerifyingKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        Match::public_key(key.verify(&token.signed, &token.signature))?;
        let mut hash = Sha256::new();
        body.for_each_chunk(|chunk| hash.update(chunk)).await;
        Match::any(
            &hash.finalize(),
            const_hex::decode(&token.claims.request_body_sha256),
        )
    }

    fn finish<'a>(&self, token: &'a Token, _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Body).signed_timestamp(Timestamp::from_seconds(token.claims.iat)))
    }
}

fn parse_token(text: &[u8]) -> Option<Token> {
    let (signed, signature) = str::from_utf8(text).ok()?.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    // The algorithm is ours to choose, never the token's.
    let header = decode_json::<JwtHeader>(header).filter(|header| header.alg == "ES256")?;
    Some(Token {
        key_id: header.kid,
        signed: signed.into(),
        signature: Signature::from_slice(&decode(signature)?).ok()?,
        claims: decode_json(claims)?,
    })
}

fn parse_jwk(text: &str) -> Option<VerifyingKey> {
    const UNCOMPRESSED_POINT: u8 = 4;
    let Jwk { x, y } = serde_json::from_str(text).ok()?;
    VerifyingKey::from_sec1_bytes(&[vec![UNCOMPRESSED_POINT], decode(&x)?, decode(&y)?].concat())
        .ok()
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

fn decode_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_slice(&decode(text)?).ok()
}
