//! Senders that send an HS256 JWT that holds the body's SHA-256.

use std::time::Duration;

use http::{HeaderName, Method, header::AUTHORIZATION};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    pitfalls,
    units::{MIB, covering_retries, hours},
};
use crate::{
    delivery::rules::EventKey,
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        json::Object,
        jwt::{Jwt, required, time_claim},
        setting::wrong_account,
        signing::{header_value, newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Setting, SignatureForm, Summary},
        url::{PublicUrl, url_to_sign},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError},
        headers::{self, id_value},
        key::{Key, Role},
        time::UnixTime,
    },
};

/// Upstash QStash. Give the current signing key and the next. Needs [`Scheme::public_url`].
pub fn qstash() -> Scheme {
    QSTASH.scheme(
        "qstash",
        Summary {
            signs: "a JWT with {timestamp}, {url} and the hash of {body}".into(),
            signs_url: true,
            signs_query: true,
            id_header: Some(HeaderName::from_static("upstash-message-id")),
            tolerance: Some(CLOCK_SKEW),
            // The message size of its largest plan.
            max_body_size: 50 * MIB,
            // With the 20 retries of its largest plan.
            retry_period: hours(391),
            pitfalls: &[pitfalls::FORWARDED_PREFIX],
            ..Summary::default()
        },
    )
}

/// LiveKit. The key is the secret of `api_key`.
pub fn livekit(api_key: &str) -> Scheme {
    livekit_unconfigured().setting(API_KEY.name, api_key)
}

pub(crate) fn livekit_unconfigured() -> Scheme {
    LIVEKIT.scheme(
        "livekit",
        Summary {
            signs: "a JWT with {timestamp} and the hash of {body}".into(),
            id_in_body: Some("id"),
            tolerance: Some(CLOCK_SKEW),
            settings: vec![API_KEY],
            ..Summary::default()
        },
    )
}

/// Netlify's deploy notifications. The key is the JWS secret token. No time is signed, and two
/// kinds of notification can have equal bodies, so none is deduplicated.
pub fn netlify() -> Scheme {
    let mut scheme = NETLIFY.scheme(
        "netlify",
        Summary {
            signs: "a JWT with the hash of {body}".into(),
            event_key: EventKey::Nothing,
            ..Summary::default()
        },
    );
    // An expiry is not documented, but one that appears is checked.
    scheme.profile.signs_time = true;
    scheme
}

/// Vonage's signed callbacks. The key is the account's signature secret.
///
/// Set each callback's method to POST. A GET has no body for the token's hash to match, and is refused.
///
/// After an error of its own Vonage can send a callback with no token, so that gets 503 and is sent again.
/// A callback has no id but its token's, so a retry with a new token runs again.
pub fn vonage() -> Scheme {
    VONAGE.scheme(
        "vonage",
        Summary {
            signs: "a JWT with {timestamp} and the hash of {body}".into(),
            signature_prefix: "Bearer ".into(),
            tolerance: Some(covering_retries(hours(24))),
            retries_unsigned: true,
            retry_period: hours(24),
            ..Summary::default()
        },
    )
}

const API_KEY: Setting = Setting::required("api_key", "the API key that signs the webhooks");

/// The tolerance on either side of the five minutes for which a token is valid.
const CLOCK_SKEW: Duration = Duration::from_mins(1);
const LIFETIME_SECONDS: i64 = 300;

/// What differs between these senders' tokens.
struct Dialect {
    header: HeaderName,
    /// `None` if it is the API key.
    issuer: Option<&'static str>,
    hash: (&'static str, Encoding),
    /// The time claim that every token must have.
    time: Option<&'static str>,
    /// The claim that identifies the token, where nothing identifies the event.
    id: Option<&'static str>,
}

static QSTASH: Dialect = Dialect {
    header: HeaderName::from_static("upstash-signature"),
    issuer: Some("Upstash"),
    hash: ("body", Encoding::Base64Url),
    time: Some("exp"),
    id: None,
};

static LIVEKIT: Dialect = Dialect {
    header: AUTHORIZATION,
    issuer: None,
    hash: ("sha256", Encoding::Base64),
    time: Some("exp"),
    id: None,
};

static NETLIFY: Dialect = Dialect {
    header: HeaderName::from_static("x-webhook-signature"),
    issuer: Some("netlify"),
    hash: ("sha256", Encoding::Hex),
    time: None,
    id: None,
};

static VONAGE: Dialect = Dialect {
    header: AUTHORIZATION,
    issuer: Some("Vonage"),
    hash: ("payload_hash", Encoding::Hex),
    time: Some("iat"),
    id: Some("jti"),
};

impl Dialect {
    fn scheme(&'static self, id: &str, summary: Summary) -> Scheme {
        let summary = Summary {
            signature_header: Some(self.header.clone()),
            signature_form: SignatureForm::Jwt,
            encoding: Encoding::Base64Url,
            ..summary
        };
        Scheme::from_summary(id, summary.clone(), move |settings| {
            Ok(HashedJwt {
                dialect: self,
                issuer: self
                    .issuer
                    .map_or_else(|| settings.require(&API_KEY), Ok)?
                    .to_owned(),
                public_url: settings.public_url.clone().filter(|_| summary.signs_url),
                summary: summary.clone(),
            })
        })
    }
}

struct HashedJwt {
    dialect: &'static Dialect,
    summary: Summary,
    issuer: String,
    /// Only if it is the token's subject.
    public_url: Option<PublicUrl>,
}

struct Claims {
    body_hash: Signature,
    sent: Option<Timestamp>,
    expires: Option<Timestamp>,
    id: Vec<u8>,
}

impl Sender for HashedJwt {
    type Key = PreparedKey;
    type Pending = (Jwt, Claims);

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection> {
        let read = |_: &Object<'_>, claims: &Object<'_>| self.read_claims(head, claims);
        Jwt::from_header(head, &self.dialect.header, "HS256", read).map_err(|it| {
            match it.reason() {
                Reason::MissingHeaders if self.summary.retries_unsigned => it.ask_for_retry(),
                _ => it,
            }
        })
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        head.header(self.summary.id_header.as_ref()?).ok()
    }

    fn copies_body(&self, _: &PreparedKey) -> bool {
        false
    }

    async fn check(
        &self,
        (token, claims): &Self::Pending,
        key: &PreparedKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        key.check(&Message::plain(&token.signed), &[&token.signature])
            .await?;
        let mut hash = Sha256::new();
        body.for_each_chunk(|chunk| hash.update(chunk)).await;
        let changed = |_| {
            Rejection::new(
                Reason::NoMatchingSignature,
                "the token is good, and is for another body",
            )
        };
        Match::equal(&hash.finalize(), &claims.body_hash).map_err(changed)
    }

    fn finish<'a>(
        &self,
        (_, claims): &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let proof = Proof::new(Coverage::Body).unsigned_id(&claims.id);
        let proof = if self.summary.signs_url {
            proof.signed_query()
        } else {
            proof
        };
        let proof = claims.sent.into_iter().fold(proof, Proof::signed_timestamp);
        Ok(claims.expires.into_iter().fold(proof, Proof::expires))
    }
}

impl HashedJwt {
    fn read_claims(&self, head: &Head<'_>, claims: &Object<'_>) -> Result<Claims, Rejection> {
        let Dialect {
            hash: (name, encoding),
            time,
            id,
            ..
        } = *self.dialect;
        if let Some(name) = time {
            required(name, time_claim(claims, name))?;
        }
        let hash = claims.string(name);
        if hash.is_none() && head.method() == Method::GET {
            let note = "the token of a GET covers nothing that was sent; have the sender use POST";
            return Err(Rejection::new(Reason::InvalidHeaders, note));
        }
        let body_hash = hash.and_then(|hash| match encoding {
            // QStash pads its base64 or not.
            Encoding::Base64Url => encoding.decode(hash.trim_end_matches('=').as_bytes()),
            _ => encoding.decode(hash.as_bytes()),
        });
        let id = id
            .and_then(|name| claims.text(name))
            .map(String::into_bytes);
        let read = Claims {
            body_hash: required(name, body_hash)?,
            // If the sender documents no time claim, one that appears is ignored, since a retry may
            // keep the first attempt's.
            sent: time.and(time_claim(claims, "nbf").or(time_claim(claims, "iat"))),
            expires: time_claim(claims, "exp"),
            id: id.unwrap_or_else(|| self.claimed_id(head).unwrap_or_default().to_vec()),
        };
        let issuer = required("iss", claims.string("iss"))?;
        self.check_binding(head, &issuer, claims.string("sub").as_deref())?;
        head.window.check(read.sent, read.expires).map(|()| read)
    }

    fn check_binding(
        &self,
        head: &Head<'_>,
        issuer: &str,
        subject: Option<&str>,
    ) -> Result<(), Rejection> {
        if issuer != self.issuer {
            return Err(wrong_account("issuer"));
        }
        let Some(url) = &self.public_url else {
            return Ok(());
        };
        let mut ours = [url.resolve(head.uri())?]
            .into_iter()
            .chain(url.with_final_slash(head.uri()));
        match ours.any(|url| Some(&*url) == subject) {
            true => Ok(()),
            false => Err(Rejection::new(
                Reason::NoMatchingSignature,
                "the token is for another URL",
            )),
        }
    }
}

impl Sign for HashedJwt {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let ((name, encoding), now) = (self.dialect.hash, UnixTime::from(request.time).seconds);
        let mut claims =
            json!({ "iss": self.issuer, name: encoding.encode(&Sha256::digest(request.body)) });
        if self.dialect.time.is_some() {
            claims["iat"] = now.into();
        }
        if self.dialect.time == Some("exp") {
            (claims["nbf"], claims["exp"]) =
                (now.into(), now.saturating_add(LIFETIME_SECONDS).into());
        }
        if let Some(name) = self.dialect.id {
            claims[name] = request.id.into();
        }
        if self.summary.signs_url {
            claims["sub"] = url_to_sign(self.public_url.as_ref(), request.uri.as_deref())?.into();
        }
        let (header, key) = (json!({ "alg": "HS256", "typ": "JWT" }), newest(keys)?);
        let token = Jwt::write(&header, &claims, |signed| key.sign(&Message::plain(signed)))?;
        request.headers.insert(
            &self.dialect.header,
            header_value(&format!("{}{token}", self.summary.signature_prefix))?,
        );
        if let Some(name) = &self.summary.id_header {
            request
                .headers
                .insert(name, id_value(request.id, headers::check_id)?);
        }
        Ok(None)
    }
}
