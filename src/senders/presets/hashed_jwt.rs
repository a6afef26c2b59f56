//! Senders that send an HS256 JWT that holds the body's SHA-256.

use std::{marker::PhantomData, time::Duration};

use http::{HeaderName, header::AUTHORIZATION};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::timed::{HOUR, covering_retries};
use crate::{
    scheme::{
        Coverage, EventKey, Head, Match, Payload, Proof, Scheme, Sender, Timestamp,
        definition::Outgoing,
        error::{ConfigError, SignError},
        headers::{self, HeaderLines, id_value},
        key::{Key, Role},
        rejection::{Reason, Rejection},
        time::UnixTime,
    },
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        jwt::{Jwt, time_claim},
        preset::{Implementation, Preset, header_value, newest, wrong_account},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Setting, SignatureForm},
        url::{PublicUrl, url_to_sign},
    },
};

/// Upstash QStash. Give the current signing key and the next. Needs [`Scheme::public_url`].
pub fn qstash() -> Scheme {
    scheme::<QStash>(
        "qstash",
        "a JWT with {timestamp}, {url} and the hash of {body}",
    )
    .edit(|it| it.description.id_header = Some(HeaderName::from_static("upstash-message-id")))
    .default_tolerance(CLOCK_SKEW)
    .default_max_body_size(10 * super::body_only::MIB)
}

/// LiveKit. The key is the secret of `api_key`.
pub fn livekit(api_key: &str) -> Scheme {
    livekit_unconfigured().with(API_KEY, api_key)
}

pub(crate) fn livekit_unconfigured() -> Scheme {
    scheme::<LiveKit>("livekit", "a JWT with {timestamp} and the hash of {body}")
        .declare_setting(API_KEY)
        .id_in_body("id")
        .default_tolerance(CLOCK_SKEW)
}

/// Netlify's deploy notifications. The key is the JWS secret token. No time is signed, and two
/// kinds of notification can have equal bodies, so none is deduplicated.
pub fn netlify() -> Scheme {
    scheme::<Netlify>("netlify", "a JWT with the hash of {body}").event_key(EventKey::Nothing)
}

/// Vonage's signed callbacks. The key is the account's signature secret.
///
/// Set each callback's method to POST. A GET has no body for the token's hash to match, and is refused.
pub fn vonage() -> Scheme {
    scheme::<Vonage>("vonage", "a JWT with {timestamp} and the hash of {body}")
        .event_key(EventKey::BodyWith("timestamp"))
        .default_tolerance(covering_retries(24 * HOUR))
}

const API_KEY: Setting = Setting::required("api_key", "the API key that signs the webhooks");

/// The tolerance on either side of the five minutes for which a token is valid.
const CLOCK_SKEW: Duration = Duration::from_mins(1);
const LIFETIME_SECONDS: i64 = 300;

/// What differs between these senders.
trait Dialect: Send + Sync + 'static {
    const HEADER: HeaderName;
    const PREFIX: &str = "";
    /// `None` if it is the API key.
    const ISSUER: Option<&str>;
    const HASH: (&str, Encoding);
    /// The time claim that every token must have.
    const TIME: Option<&str>;
    const SUBJECT_IS_URL: bool = false;
}

struct QStash;
struct LiveKit;
struct Netlify;
struct Vonage;

impl Dialect for QStash {
    const HEADER: HeaderName = HeaderName::from_static("upstash-signature");
    const ISSUER: Option<&str> = Some("Upstash");
    const HASH: (&str, Encoding) = ("body", Encoding::Base64Url);
    const TIME: Option<&str> = Some("exp");
    const SUBJECT_IS_URL: bool = true;
}

impl Dialect for LiveKit {
    const HEADER: HeaderName = AUTHORIZATION;
    const ISSUER: Option<&str> = None;
    const HASH: (&str, Encoding) = ("sha256", Encoding::Base64);
    const TIME: Option<&str> = Some("exp");
}

impl Dialect for Netlify {
    const HEADER: HeaderName = HeaderName::from_static("x-webhook-signature");
    const ISSUER: Option<&str> = Some("netlify");
    const HASH: (&str, Encoding) = ("sha256", Encoding::Hex);
    const TIME: Option<&str> = None;
}

impl Dialect for Vonage {
    const HEADER: HeaderName = AUTHORIZATION;
    const PREFIX: &str = "Bearer ";
    const ISSUER: Option<&str> = Some("Vonage");
    const HASH: (&str, Encoding) = ("payload_hash", Encoding::Hex);
    const TIME: Option<&str> = Some("iat");
}

fn scheme<D: Dialect>(id: &str, outline: &'static str) -> Scheme {
    Preset::with_code::<HashedJwt<D>>(id, outline, Coverage::Body, |it| {
        (it.signature_header, it.prefix) = (Some(D::HEADER), D::PREFIX.into());
        (it.form, it.encoding) = (SignatureForm::Jwt, Encoding::Base64Url);
    })
}

struct HashedJwt<D> {
    header: HeaderName,
    id_header: Option<HeaderName>,
    issuer: String,
    public_url: Option<PublicUrl>,
    dialect: PhantomData<D>,
}

struct Claims {
    body_hash: Signature,
    sent: Option<Timestamp>,
    expires: Option<Timestamp>,
}

impl<D: Dialect> Sender for HashedJwt<D> {
    type Key = PreparedKey;
    type Pending = (Jwt, Claims, Vec<u8>);

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection> {
        let (token, claims) = Jwt::from_header(head, &self.header, "HS256", |_, claims| {
            if let Some(required) = D::TIME {
                time_claim(claims, required)?;
            }
            let (name, encoding) = D::HASH;
            let hash = claims.string(name)?;
            // QStash pads its base64 or not.
            let hash = if encoding == Encoding::Base64Url {
                hash.trim_end_matches('=')
            } else {
                &hash
            };
            let read = Claims {
                body_hash: encoding.decode(hash.as_bytes())?,
                sent: time_claim(claims, "nbf").or(time_claim(claims, "iat")),
                expires: time_claim(claims, "exp"),
            };
            Some(
                self.check_binding(
                    head,
                    &claims.string("iss")?,
                    claims.string("sub").as_deref(),
                )
                .map(|()| read),
            )
        })?;
        let mut claims = claims?;
        // If the sender documents no time claim, one that appears is ignored, since a retry may
        // keep the first attempt's.
        claims.sent = claims.sent.filter(|_| D::TIME.is_some());
        head.window.check(claims.sent, claims.expires)?;
        let id = self
            .id_header
            .as_ref()
            .and_then(|name| HeaderLines::read(head.headers(), name).unambiguous());
        Ok((token, claims, id.unwrap_or_default().to_vec()))
    }

    async fn check(
        &self,
        (token, claims, _): &Self::Pending,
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
        (_, claims, id): &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let proof = Proof::new(Coverage::Body).unsigned_id(id);
        let proof = if D::SUBJECT_IS_URL {
            proof.signed_query()
        } else {
            proof
        };
        let proof = claims.sent.into_iter().fold(proof, Proof::signed_timestamp);
        Ok(claims.expires.into_iter().fold(proof, Proof::expires))
    }
}

impl<D: Dialect> HashedJwt<D> {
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

impl<D: Dialect> Implementation for HashedJwt<D> {
    type SigningKey = PreparedKey;

    fn new(preset: &Preset, role: Role) -> Result<Self, ConfigError> {
        Ok(Self {
            header: D::HEADER,
            id_header: preset.description.id_header.clone(),
            issuer: D::ISSUER
                .map_or_else(|| preset.required(&API_KEY), Ok)?
                .to_owned(),
            public_url: if D::SUBJECT_IS_URL {
                preset.signed_url(role)?
            } else {
                None
            },
            dialect: PhantomData,
        })
    }

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Text.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let ((name, encoding), now) = (D::HASH, UnixTime::from(request.time).seconds);
        let mut claims =
            json!({ "iss": self.issuer, name: encoding.encode(&Sha256::digest(request.body)) });
        if D::TIME.is_some() {
            claims["iat"] = now.into();
        }
        if D::TIME == Some("exp") {
            (claims["nbf"], claims["exp"]) =
                (now.into(), now.saturating_add(LIFETIME_SECONDS).into());
        }
        if D::SUBJECT_IS_URL {
            claims["sub"] = url_to_sign(
                self.public_url.as_ref(),
                request.target.as_ref().map(|(_, uri)| &**uri),
            )?
            .into();
        }
        let (header, key) = (json!({ "alg": "HS256", "typ": "JWT" }), newest(keys)?);
        let token = Jwt::write(&header, &claims, |signed| key.sign(&Message::plain(signed)))?;
        request.headers.insert(
            &self.header,
            header_value(&format!("{}{token}", D::PREFIX))?,
        );
        if let Some(name) = &self.id_header {
            request
                .headers
                .insert(name, id_value(request.id, headers::check_id)?);
        }
        Ok(None)
    }
}
