//! Senders that present the secret itself. Nothing covers the body, and whoever sees one request
//! can send any other.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, header::AUTHORIZATION};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::handshakes;
use crate::{
    limits::MAX_HANDSHAKE_LEN,
    scheme::{
        Coverage, EventKey, Handshake, HandshakeResponse, Head, Match, Payload, Proof, Scheme,
        Sender,
        definition::Outgoing,
        error::{ConfigError, SignError, cannot_sign},
        headers::{self, HeaderLines, id_value, invalid},
        key::{Key, Role},
        rejection::Rejection,
        secret::{KeyBytes, malformed},
    },
    senders::{
        jwt::after_scheme,
        preset::{HandshakeRule, Implementation, Preset, header_value, newest},
        types::{Algorithm, KeyFormat, SignatureForm},
    },
};

pub(crate) const BASIC: &str = "Basic ";

/// Telegram bots. **Proves only the caller: the body is not signed.**
///
/// The key is the `secret_token` that you gave `setWebhook`.
pub fn telegram() -> Scheme {
    scheme(
        "telegram",
        HeaderName::from_static("x-telegram-bot-api-secret-token"),
        "",
    )
    .id_in_body("update_id")
}

/// GitLab's secret token. **Proves only the caller: the body is not signed.**
///
/// Prefer a signing token, with [`gitlab`](super::gitlab).
pub fn gitlab_token() -> Scheme {
    scheme(
        "gitlab_token",
        HeaderName::from_static("x-gitlab-token"),
        "",
    )
    .edit(|it| it.description.id_header = Some(HeaderName::from_static("idempotency-key")))
    .default_max_body_size(25 * super::body_only::MIB)
}

/// Okta's event hooks. **Proves only the caller: the body is not signed.**
///
/// The key is the whole value of the `Authorization` header that you gave Okta.
pub fn okta() -> Scheme {
    let challenge = HandshakeRule {
        name: "GET verification challenge",
        may_be_unsigned: |_| false,
        answer: |request| {
            let challenge = request
                .head
                .headers()
                .get("x-okta-verification-challenge")?
                .to_str()
                .ok()?;
            Some(match challenge.len() {
                ..=MAX_HANDSHAKE_LEN => HandshakeResponse::new(handshakes::json(
                    serde_json::json!({ "verification": challenge }).to_string(),
                )),
                _ => HandshakeResponse::reject("the challenge is too long"),
            })
        },
    };
    scheme("okta", AUTHORIZATION, "")
        .id_in_body("eventId")
        .handshake(challenge)
}

/// HTTP Basic, as Postmark and Chargebee send it. **Proves only the caller: the body is not signed.**
///
/// The key is `user:password`. Declare the sender's id with [`Scheme::id_in_body`] and
/// [`EventKey::Id`], to have duplicates recognised.
pub fn basic_auth() -> Scheme {
    scheme("basic_auth", AUTHORIZATION, BASIC).event_key(EventKey::Nothing)
}

fn scheme(id: &str, header: HeaderName, prefix: &str) -> Scheme {
    Preset::with_code::<Token>(id, "nothing", Coverage::Caller, |it| {
        (it.signature_header, it.prefix, it.form) =
            (Some(header), prefix.into(), SignatureForm::Token);
    })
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

struct Token {
    header: HeaderName,
    is_basic: bool,
    preset: Preset,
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
        let offered = match self.is_basic {
            true => after_scheme(line, BASIC)
                .and_then(|it| BASE64_STANDARD.decode(it).ok())
                .map(|it| TokenHash::of(&Zeroizing::new(it))),
            false => Some(TokenHash::of(line)),
        };
        let id_header = self.preset.description.id_header.as_ref();
        let id = id_header.and_then(|name| HeaderLines::read(head.headers(), name).unambiguous());
        Ok((
            offered.ok_or_else(|| invalid(&self.header, "is not HTTP Basic"))?,
            id.unwrap_or_default().to_vec(),
        ))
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
        request.verified()?;
        self.preset.answer_with(request, None)
    }
}

impl Implementation for Token {
    type SigningKey = KeyBytes;

    fn new(preset: &Preset, _: Role) -> Result<Self, ConfigError> {
        Ok(Self {
            header: preset
                .description
                .signature_header
                .clone()
                .unwrap_or(AUTHORIZATION),
            is_basic: preset.description.prefix == BASIC,
            preset: preset.clone(),
        })
    }

    fn read_signing_key(&self, key: &Key) -> Result<KeyBytes, ConfigError> {
        let token = read_token(key)?;
        let password = token.splitn(2, |&byte| byte == b':').nth(1);
        match self.is_basic && password.is_none_or(<[u8]>::is_empty) {
            true => Err(malformed("the key must be user:password, with a password")),
            false => Ok(token),
        }
    }

    fn sign(&self, keys: &[KeyBytes], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let mut value = match (newest(keys)?, self.is_basic) {
            (token, true) => header_value(&Zeroizing::new(format!(
                "{BASIC}{}",
                BASE64_STANDARD.encode(token)
            )))?,
            (token, false) => header_value(str::from_utf8(token).map_err(|_| cannot_sign())?)?,
        };
        value.set_sensitive(true);
        request.headers.insert(&self.header, value);
        if let Some(name) = &self.preset.description.id_header {
            request
                .headers
                .insert(name, id_value(request.id, headers::check_id)?);
        }
        Ok(None)
    }
}
