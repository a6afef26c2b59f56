//! Senders that present the secret itself. Nothing covers the body, and whoever sees one request
//! can send any other.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, header::AUTHORIZATION};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{
    handshakes,
    units::{MIB, hours},
};
use crate::{
    delivery::rules::EventKey,
    limits::MAX_HANDSHAKE_LEN,
    senders::{
        jwt::after_scheme,
        signing::{header_value, newest},
        types::{Algorithm, KeyFormat, SignatureForm, Summary},
    },
    signature::{
        Coverage, Handshake, HandshakeResponse, Head, Match, Outgoing, Payload, Proof, Rejection,
        Scheme, Sender, Sign,
        error::{ConfigError, SignError, cannot_sign},
        headers::{self, id_value, invalid},
        key::{Key, Role},
        secret::{KeyBytes, malformed},
    },
};

pub(crate) const BASIC: &str = "Basic ";

/// Telegram bots. **Proves only the caller: the body is not signed.**
///
/// The key is the `secret_token` that you gave `setWebhook`.
pub fn telegram() -> Scheme {
    let summary = Summary {
        id_in_body: Some("update_id"),
        retry_period: hours(24),
        ..summary(HeaderName::from_static("x-telegram-bot-api-secret-token"))
    };
    scheme("telegram", Kind::Telegram, summary)
}

/// GitLab's secret token. **Proves only the caller: the body is not signed.**
///
/// Prefer a signing token, with [`gitlab`](super::gitlab).
pub fn gitlab_token() -> Scheme {
    let summary = Summary {
        id_header: Some(HeaderName::from_static("idempotency-key")),
        max_body_size: 25 * MIB,
        ..summary(HeaderName::from_static("x-gitlab-token"))
    };
    scheme("gitlab_token", Kind::Plain, summary)
}

/// Okta's event hooks. **Proves only the caller: the body is not signed.**
///
/// The key is the whole value of the `Authorization` header that you gave Okta.
pub fn okta() -> Scheme {
    let summary = Summary {
        id_in_body: Some("eventId"),
        handshake: Some("GET verification challenge"),
        ..summary(AUTHORIZATION)
    };
    scheme("okta", Kind::Okta, summary)
}

/// HTTP Basic, as Postmark and Chargebee send it. **Proves only the caller: the body is not signed.**
///
/// The key is `user:password`. Declare the sender's id with [`Scheme::id_in_body`] and
/// [`EventKey::Id`], to have duplicates recognised.
pub fn basic_auth() -> Scheme {
    let summary = Summary {
        signature_prefix: BASIC.into(),
        event_key: EventKey::Nothing,
        ..summary(AUTHORIZATION)
    };
    scheme("basic_auth", Kind::Basic, summary)
}

fn summary(header: HeaderName) -> Summary {
    Summary {
        signs: "nothing".into(),
        coverage: Coverage::Caller,
        signature_header: Some(header),
        signature_form: SignatureForm::Token,
        ..Summary::default()
    }
}

fn scheme(id: &str, kind: Kind, summary: Summary) -> Scheme {
    let token = Token {
        header: summary.signature_header.clone().unwrap_or(AUTHORIZATION),
        id_header: summary.id_header.clone(),
        kind,
    };
    Scheme::from_summary(id, summary, move |_| Ok(token.clone()))
}

/// A token's hash. Hashes are compared, so that timing does not reveal the token's length.
pub(super) struct TokenHash(Zeroizing<[u8; 32]>);

impl TokenHash {
    pub(super) fn of(token: &[u8]) -> Self {
        Self(Zeroizing::new(Sha256::digest(token).into()))
    }

    pub(super) fn matches(&self, offered: &Self) -> Result<Match, Rejection> {
        Match::equal(&*self.0, &*offered.0)
    }
}

pub(super) fn read_token(key: &Key) -> Result<KeyBytes, ConfigError> {
    KeyFormat::Text.read(key, Algorithm::HmacSha256, Role::Verify)
}

#[derive(Clone)]
struct Token {
    header: HeaderName,
    id_header: Option<HeaderName>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Basic,
    /// It has a handshake.
    Okta,
    /// Its token has no colon, and the bot's own does.
    Telegram,
}

impl Sender for Token {
    type Key = TokenHash;
    /// The token that was offered, and the delivery's id.
    type Pending = (TokenHash, Vec<u8>);

    fn read_key(&self, key: &Key) -> Result<Vec<TokenHash>, ConfigError> {
        Ok(vec![TokenHash::of(&self.read_signing_key(key)?)])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection> {
        let line = head.header(&self.header)?;
        let offered = match self.kind == Kind::Basic {
            true => after_scheme(line, BASIC)
                .and_then(|it| BASE64_STANDARD.decode(it).ok())
                .map(|it| TokenHash::of(&Zeroizing::new(it))),
            false => Some(TokenHash::of(line)),
        };
        let id = self.claimed_id(head);
        Ok((
            offered.ok_or_else(|| invalid(&self.header, "is not HTTP Basic"))?,
            id.unwrap_or_default().to_vec(),
        ))
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        head.header(self.id_header.as_ref()?).ok()
    }

    fn copies_body(&self, _: &TokenHash) -> bool {
        false
    }

    async fn check(
        &self,
        (offered, _): &Self::Pending,
        key: &TokenHash,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        key.matches(offered)
    }

    fn finish<'a>(
        &self,
        (_, id): &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller).unsigned_id(id))
    }

    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        request.verified().filter(|_| self.kind == Kind::Okta)?;
        let challenge = request
            .head()
            .headers()
            .get("x-okta-verification-challenge")?;
        let response = serde_json::json!({ "verification": challenge.to_str().ok()? });
        Some(match challenge.len() {
            ..=MAX_HANDSHAKE_LEN => HandshakeResponse::new(handshakes::json(response.to_string())),
            _ => HandshakeResponse::reject("the challenge is too long"),
        })
    }
}

impl Sign for Token {
    type SigningKey = KeyBytes;

    fn read_signing_key(&self, key: &Key) -> Result<KeyBytes, ConfigError> {
        let token = read_token(key)?;
        let password = token.splitn(2, |&byte| byte == b':').nth(1);
        match password {
            None | Some([]) if self.kind == Kind::Basic => {
                Err(malformed("the key must be user:password, with a password"))
            }
            Some(_) if self.kind == Kind::Telegram => Err(malformed(
                "the key looks like the bot's token; give the secret_token of setWebhook",
            )),
            _ => Ok(token),
        }
    }

    fn sign(&self, keys: &[KeyBytes], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let mut value = match (newest(keys)?, self.kind == Kind::Basic) {
            (token, true) => header_value(&Zeroizing::new(format!(
                "{BASIC}{}",
                BASE64_STANDARD.encode(token)
            )))?,
            (token, false) => header_value(str::from_utf8(token).map_err(|_| cannot_sign())?)?,
        };
        value.set_sensitive(true);
        request.headers.insert(&self.header, value);
        if let Some(name) = &self.id_header {
            request
                .headers
                .insert(name, id_value(request.id, headers::check_id)?);
        }
        Ok(None)
    }
}
