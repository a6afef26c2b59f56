//! Google Cloud Pub/Sub, whose push requests carry an OpenID Connect token.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::header::AUTHORIZATION;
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
        json::Object,
        jwt::{Jwt, time_claim},
        setting::wrong_account,
        signing::{header_value, newest},
        summary::NewKeyPair,
        types::{Algorithm, Encoding, KeyFormat, KeyLocation, Setting, SignatureForm, Summary},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError},
        key::{Key, Role},
        secret::malformed,
        time::UnixTime,
    },
};

/// Google Cloud Pub/Sub's authenticated push. **Proves only the caller: the body is not signed.**
///
/// A token serves any number of messages for an hour. It must be for `audience`, which by default is
/// the push URL, and from the service account `email`: any Google customer can get a token for your
/// audience. Use [`Verifier::fetching`](crate::Verifier::fetching).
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
        }),
        generate_key_pair: Some(generate_key_pair),
        id_in_body: Some("message.messageId"),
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
    /// With its `kid`, unless it was given as PEM.
    type Key = (Option<String>, RsaKey);
    type Pending = Token;

    fn read_key(&self, key: &Key) -> Result<Vec<Self::Key>, ConfigError> {
        let text = key.expose_text()?;
        if !text.starts_with('{') {
            return Ok(vec![(None, RsaKey::from_pem(key, Role::Verify)?)]);
        }
        let read = |jwk: &Object<'_>| {
            let [modulus, exponent] = ["n", "e"].map(|name| {
                BASE64_URL_SAFE_NO_PAD
                    .decode(jwk.string(name)?.trim_end_matches('='))
                    .ok()
            });
            let key = RsaKey::from_components(&modulus?, &exponent?).ok()?;
            Some((Some(jwk.text("kid")?), key))
        };
        // A set may come to hold keys of other kinds.
        let keys = Object::parse(text.as_bytes())
            .and_then(|set| set.objects("keys", |jwk| Some(read(jwk))));
        let keys: Vec<_> = keys.into_iter().flatten().flatten().collect();
        if keys.is_empty() {
            Err(malformed("the key is not a JWK set with an RSA key"))
        } else {
            Ok(keys)
        }
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Token, Rejection> {
        let (jwt, (key_id, issued, expires, binding)) =
            Jwt::from_header(head, &AUTHORIZATION, "RS256", |header, claims| {
                Some((
                    header.text("kid")?,
                    time_claim(claims, "iat")?,
                    time_claim(claims, "exp")?,
                    self.check_binding(claims),
                ))
            })?;
        binding?;
        head.window.check(Some(issued), Some(expires))?;
        Ok(Token {
            jwt,
            key_id,
            issued,
            expires,
        })
    }

    fn key_id<'p>(&self, token: &'p Token) -> Option<&'p str> {
        Some(&token.key_id)
    }

    async fn check(
        &self,
        token: &Token,
        (id, key): &Self::Key,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        match id {
            Some(id) if *id != token.key_id => Err(Rejection::no_match()),
            _ => {
                key.verify_hash::<Sha256>(&Sha256::digest(&token.jwt.signed), &token.jwt.signature)
            }
        }
    }

    fn finish<'a>(&self, token: &'a Token, _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller)
            .signed_timestamp(token.issued)
            .expires(token.expires))
    }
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
        RsaKey::from_pem(key, Role::Sign)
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
        Ok(None)
    }
}
