//! Google Cloud Pub/Sub, whose push requests carry an OpenID Connect token.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderName, header::AUTHORIZATION};
use rsa::traits::PublicKeyParts;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::units::{MIB, hours, minutes};
use crate::{
    senders::{
        crypto::{
            pem,
            rsa::{RsaKey, generate},
        },
        json::{self, Object},
        jwt::{Jwt, required, time_claim},
        key_set::KeySet,
        setting::wrong_account,
        signing::{header_value, newest},
        summary::NewKeyPair,
        types::{Algorithm, Encoding, KeyFormat, KeyLocation, Setting, SignatureForm, Summary},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError},
        headers::{check_id, id_value},
        key::{Key, Role},
        time::UnixTime,
    },
};

/// Google Cloud Pub/Sub's authenticated push. **Proves only the caller: the body is not signed.**
///
/// A token serves any number of messages for an hour. It must be for `audience`, which by default is
/// the push URL, and from the service account `email`: any Google customer can get a token for your
/// audience. Use [`Verifier::fetching`](crate::Verifier::fetching), or give the JSON of Google's
/// `v3/certs` or `v1/certs` as the key.
///
/// If the subscription unwraps its payloads, have it write their metadata too. Only then do they have
/// an id, by which a repeat is skipped.
pub fn google_pubsub(audience: &str, email: &str) -> Scheme {
    unconfigured()
        .setting(AUDIENCE.name, audience)
        .setting(EMAIL.name, email)
}

pub(crate) fn unconfigured() -> Scheme {
    let summary = Summary {
        signs: "a JWT with {timestamp}, the audience and the service account".into(),
        coverage: Coverage::Caller,
        signature_header: Some(AUTHORIZATION),
        signature_prefix: "Bearer ".into(),
        signature_form: SignatureForm::Jwt,
        encoding: Encoding::Base64Url,
        algorithm: Algorithm::RsaSha256,
        key_format: KeyFormat::Pem,
        key_location: Some(KeyLocation::KeySet {
            url: "https://www.googleapis.com/oauth2/v3/certs",
            list: "keys",
            id: "kid",
            min_interval: Duration::from_secs(1),
        }),
        generate_key_pair: Some(generate_key_pair),
        id_header: Some(UNWRAPPED_ID.clone()),
        id_in_body: Some(WRAPPED_ID),
        tolerance: Some(minutes(5)),
        // A message has up to 10 MB, in base64.
        max_body_size: 16 * MIB,
        changes_on_retry: Some("deliveryAttempt"),
        // The longest that a subscription can keep a message.
        retry_period: hours(31 * 24),
        settings: vec![AUDIENCE, EMAIL],
        ..Summary::default()
    };
    Scheme::from_summary("google_pubsub", summary, |settings| {
        Ok(PubSub {
            audience: settings.require(&AUDIENCE)?.to_owned(),
            email: settings.require(&EMAIL)?.to_owned(),
        })
    })
}

const AUDIENCE: Setting = Setting::required(
    "audience",
    "the subscription's audience, by default its push URL",
);
const EMAIL: Setting =
    Setting::required("email", "the address of the subscription's service account");

const WRAPPED_ID: &str = "message.messageId";
static UNWRAPPED_ID: HeaderName = HeaderName::from_static("x-goog-pubsub-message-id");

const ISSUERS: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
const LIFETIME_SECONDS: i64 = 3600;

struct PubSub {
    audience: String,
    email: String,
}

struct Token {
    jwt: Jwt,
    key_id: String,
    issued: Timestamp,
    expires: Timestamp,
}

impl Sender for PubSub {
    type Key = KeySet<RsaKey>;
    type Pending = Token;

    fn read_key(&self, key: &Key) -> Result<Vec<Self::Key>, ConfigError> {
        let Some(set) = Object::parse(key.expose_bytes()?) else {
            let keys = RsaKey::all_public(key)?.into_iter();
            return Ok(keys.map(KeySet::Single).collect());
        };
        let jwks = set.objects("keys", |jwk| Some(read_jwk(jwk)));
        let keys = jwks.or_else(|| read_certificates(key.expose_bytes().ok()?));
        Ok(vec![KeySet::by_id(keys)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Token, Rejection> {
        let (jwt, (key_id, issued, expires)) =
            Jwt::from_header(head, &AUTHORIZATION, "RS256", |header, claims| {
                let time = |name| required(name, time_claim(claims, name));
                let read = (
                    required("kid", header.text("kid"))?,
                    time("iat")?,
                    time("exp")?,
                );
                self.check_binding(claims).map(|()| read)
            })?;
        head.window.check(Some(issued), Some(expires))?;
        Ok(Token {
            jwt,
            key_id,
            issued,
            expires,
        })
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        head.header(&UNWRAPPED_ID).ok()
    }

    fn copies_body(&self, _: &Self::Key) -> bool {
        false
    }

    fn key_id<'p>(&self, token: &'p Token) -> Option<&'p str> {
        Some(&token.key_id)
    }

    async fn check(
        &self,
        token: &Token,
        keys: &Self::Key,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let key = keys.get(&token.key_id)?;
        key.verify_hash::<Sha256>(&Sha256::digest(&token.jwt.signed), &token.jwt.signature)
    }

    fn finish<'a>(
        &self,
        token: &'a Token,
        head: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller)
            .unsigned_id(self.claimed_id(head).unwrap_or_default().to_vec())
            .signed_timestamp(token.issued)
            .expires(token.expires))
    }
}

fn read_jwk(jwk: &Object<'_>) -> Option<(String, RsaKey)> {
    let [modulus, exponent] = ["n", "e"].map(|name| {
        BASE64_URL_SAFE_NO_PAD
            .decode(jwk.string(name)?.trim_end_matches('='))
            .ok()
    });
    let key = RsaKey::from_components(&modulus?, &exponent?).ok()?;
    Some((jwk.text("kid")?, key))
}

/// `v1/certs` maps each id to a certificate.
fn read_certificates(json: &[u8]) -> Option<Vec<Option<(String, RsaKey)>>> {
    let certificates: BTreeMap<String, String> = serde_json::from_slice(json).ok()?;
    let read = |(id, pem)| Some((id, RsaKey::all_public(&Key::new(pem)).ok()?.pop()?));
    Some(certificates.into_iter().map(read).collect())
}

impl PubSub {
    fn check_binding(&self, claims: &Object<'_>) -> Result<(), Rejection> {
        let claim = |name: &str| claims.string(name).unwrap_or_default();
        if !ISSUERS.contains(&&*claim("iss")) {
            return Err(wrong_account("issuer"));
        }
        if claim("aud") != self.audience {
            return Err(wrong_account("audience"));
        }
        match claim("email").eq_ignore_ascii_case(&self.email)
            && claims.raw("email_verified") == Some("true")
        {
            true => Ok(()),
            false => Err(wrong_account("service account")),
        }
    }
}

/// Derives a test key's `kid` from its modulus, so that the signer and the JWK set agree.
fn test_key_id(key: &RsaKey) -> String {
    const_hex::encode(&Sha256::digest(key.public.n_bytes())[..20])
}

/// The public half is a JWK set, like the one that Google serves.
fn generate_key_pair() -> NewKeyPair {
    let (private, public) = generate()?;
    let key = RsaKey::new(&public, Role::Verify)?;
    let [n, e] =
        [key.public.n_bytes(), key.public.e_bytes()].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    let jwk = json!({ "kty": "RSA", "alg": "RS256", "kid": test_key_id(&key), "n": n, "e": e });
    Ok((
        pem::encode("PRIVATE KEY", &private),
        json!({ "keys": [jwk] }).to_string(),
    ))
}

impl Sign for PubSub {
    type SigningKey = RsaKey;

    fn read_signing_key(&self, key: &Key) -> Result<RsaKey, ConfigError> {
        RsaKey::private(key)
    }

    fn sign(&self, keys: &[RsaKey], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let (key, now) = (newest(keys)?, UnixTime::from(request.time).seconds);
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": test_key_id(key) });
        let claims = json!({
            "iss": ISSUERS[0],
            "aud": self.audience,
            "email": self.email,
            "email_verified": true,
            "iat": now,
            "exp": now.saturating_add(LIFETIME_SECONDS),
        });
        let token = Jwt::write(&header, &claims, |signed| {
            key.sign_hash::<Sha256>(&Sha256::digest(signed))
        })?;
        request
            .headers
            .insert(AUTHORIZATION, header_value(&format!("Bearer {token}"))?);
        if json::text_at(request.body, WRAPPED_ID).is_none() && !request.id.is_empty() {
            let id = id_value(request.id, check_id)?;
            request.headers.insert(&UNWRAPPED_ID, id);
        }
        Ok(None)
    }
}
