//! Verifies [Standard Webhooks](https://www.standardwebhooks.com).
//!
//! The sender signs `{webhook-id}.{webhook-timestamp}.{body}` with HMAC-SHA256, and lists
//! `v1,<base64>` in `webhook-signature` for each of its keys. One match with one of ours is enough.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};
use memchr::{memchr, memchr3};
use sha2::Sha256;
use tinyvec::TinyVec;
use zeroize::Zeroizing;

use super::{
    Coverage, Handshake, HandshakeResponse, Head, Match, Payload, Proof, Sender, Timestamp,
    error::ConfigError,
    headers::{self, HeaderFamily, invalid, invalid_timestamp},
    key::{AsymmetricKey, Key, KeyKind, Role, raw_key_refused},
    mac::MacKey,
    proof::Id,
    rejection::Rejection,
    secret::{self, SECRET_PREFIX},
};
use crate::limits::MAX_FIELD_LEN;

pub(crate) const WEBHOOK: HeaderFamily =
    family("webhook-signature", "webhook-id", "webhook-timestamp");
/// Clerk and Resend send only these.
pub(crate) const SVIX: HeaderFamily = family("svix-signature", "svix-id", "svix-timestamp");

static CHALLENGE: HeaderName = HeaderName::from_static("webhook-challenge");
static CHALLENGE_RESPONSE: HeaderName = HeaderName::from_static("webhook-challenge-response");

const V1: &str = "v1,";

#[derive(Clone)]
pub(crate) struct Standard {
    /// All three headers come from one family. A signer writes the first.
    pub(crate) families: [HeaderFamily; 2],
    /// The signature version that a key given as text is for, such as `v1,`. Other versions take no
    /// shared secret.
    pub(crate) version: &'static str,
    /// Turns a secret's text into one or more keys. Some senders have formats of their own.
    pub(crate) parse_keys: ParseKeys,
}

pub(crate) type ParseKeys = fn(&str) -> Result<Vec<Key>, ConfigError>;

pub(crate) enum StandardKey {
    V1 {
        mac: MacKey<Sha256>,
        /// It may be a password, so nothing derived from it may be sent to an unauthenticated
        /// client.
        guessable: bool,
    },
    Asymmetric(Box<dyn AsymmetricKey>),
}

/// The three headers, parsed. Its usual sizes need no allocation.
pub(crate) struct Signed {
    id: Id,
    /// As it was sent, which is how it was signed.
    timestamp: TinyVec<[u8; 16]>,
    time: Timestamp,
    /// Every line of the signature header. Two `v1` entries fit inline.
    list: TinyVec<[u8; 96]>,
}

impl Sender for Standard {
    type Key = StandardKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<StandardKey>, ConfigError> {
        self.prepare(key, Role::Verify)
    }

    #[inline(always)]
    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let (names, [signatures, id, timestamp]) =
            headers::find_family(head.headers, &self.families, [true; 3])?;
        let [Some(signature_name), Some(id_name), Some(timestamp_name)] = names else {
            return Err(Rejection::no_match());
        };

        let list = signatures.joined(head.headers, signature_name, b' ')?;
        headers::check_count(signature_name, &list, entries(&list))?;

        let id = id.single(id_name)?;
        check_id(id).map_err(|problem| invalid(id_name, problem))?;

        let timestamp = timestamp.single(timestamp_name)?;
        let time = parse_seconds(timestamp).ok_or_else(|| invalid_timestamp(timestamp_name))?;
        head.check_timestamp(time)?;

        Ok(Signed {
            id: Id::from(id),
            timestamp: TinyVec::from(timestamp),
            time,
            list: TinyVec::from(&*list),
        })
    }

    #[inline]
    async fn check(
        &self,
        signed: &Signed,
        key: &StandardKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        match key {
            // One MAC for each key, however long the list is.
            StandardKey::V1 { mac, .. } => {
                let mut mac = mac.start();
                mac.update(&signed.id);
                mac.update(b".");
                mac.update(&signed.timestamp);
                mac.update(b".");
                body.for_each_chunk(|chunk| mac.update(chunk)).await;
                Match::any(mac.finish(), signed.offered(V1).filter_map(decode_mac))
            }
            StandardKey::Asymmetric(key) => {
                let start = [&signed.id[..], b".", &signed.timestamp, b"."].concat();
                let signatures = signed
                    .offered(key.label())
                    .filter_map(|text| BASE64_STANDARD.decode(text).ok())
                    .collect();
                key.check(&start, body, signatures).await
            }
        }
    }

    #[inline(always)]
    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Body)
            .signed_id(&*signed.id)
            .signed_timestamp(signed.time))
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        head.headers.contains_key(&CHALLENGE)
    }

    /// The endpoint challenge: proof that we hold the newest key, without a delivery.
    #[inline]
    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        let challenge = headers::find_by_scan(request.head.headers, &CHALLENGE)?.as_bytes();
        let is_verified = request.verified().is_some();
        match request
            .keys()
            .find_map(|key| Some((key, key.endpoint_mac()?)))
        {
            _ if challenge.is_empty() => None,
            // An answer would let an attacker guess the password offline.
            Some((
                StandardKey::V1 {
                    guessable: true, ..
                },
                _,
            )) if !is_verified => None,
            Some(_) if challenge.len() > MAX_FIELD_LEN => {
                Some(HandshakeResponse::reject("the challenge is too long"))
            }
            Some((key, mac)) => {
                challenge_response(key.label(), mac, challenge).map(HandshakeResponse::new)
            }
            None => is_verified
                .then(|| HandshakeResponse::reject("only v1 and v2a keys can answer a challenge")),
        }
    }
}

impl Signed {
    /// The signatures of one version, as text.
    #[inline(always)]
    fn offered(&self, label: &'static str) -> impl Iterator<Item = &[u8]> {
        entries(&self.list).filter_map(move |entry| entry.strip_prefix(label.as_bytes()))
    }
}

/// Returns `None` unless `text` is canonical, padded base64 of a full-length MAC.
#[inline]
fn decode_mac(text: &[u8]) -> Option<[u8; 32]> {
    let mut mac = [0; 32];
    (BASE64_STANDARD.decode_slice(text, &mut mac) == Ok(mac.len())).then_some(mac)
}

#[inline]
fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    headers::entries(list, entry_len)
}

/// The length of the first `label,value` in a list. Spaces separate entries, and so do commas, as
/// Supabase and proxies write them. A header's value can hold no other whitespace.
#[inline]
pub(crate) fn entry_len(list: &[u8]) -> Option<usize> {
    let label_len = list.iter().position(|byte| b", \t".contains(byte))?;
    match list[label_len] {
        b',' => Some(label_len + 1 + memchr3(b',', b' ', b'\t', &list[label_len + 1..])?),
        _ => Some(label_len),
    }
}

/// Refuses an id in which something like a timestamp follows a dot. The signed content could then
/// be split into another id, timestamp and body with the same signature.
#[inline]
pub(super) fn check_id(id: &[u8]) -> Result<(), &'static str> {
    // Every Unix time since 1973 has at least nine digits.
    let is_timestamp = |part: &[u8]| {
        let digits = part.strip_prefix(b"+").unwrap_or(part);
        digits.len() >= 9 && digits.iter().all(u8::is_ascii_digit)
    };
    headers::check_id(id)?;
    match memchr(b'.', id) {
        Some(dot) if id[dot + 1..].split(|&byte| byte == b'.').any(is_timestamp) => {
            Err("could be mistaken for what is signed next to it")
        }
        _ => Ok(()),
    }
}

#[inline]
fn parse_seconds(text: &[u8]) -> Option<Timestamp> {
    let text = Some(text).filter(|text| text.len() <= MAX_FIELD_LEN)?;
    str::from_utf8(text)
        .ok()?
        .parse()
        .ok()
        .map(Timestamp::from_seconds)
}

fn challenge_response(
    label: &str,
    mac: MacKey<Sha256>,
    challenge: &[u8],
) -> Option<Response<Bytes>> {
    // A derived key signs the challenge, so that a response is never a valid signature of a
    // delivery.
    let derived = MacKey::<Sha256>::new(&Zeroizing::new(mac.sign(&[b"wev-v1"])));
    let proof = BASE64_STANDARD.encode(derived.sign(&[challenge]));
    let response = Response::builder()
        .status(StatusCode::NO_CONTENT)
        .header(&CHALLENGE_RESPONSE, format!("{label}{proof}"));
    response.body(Bytes::new()).ok()
}

const fn family(
    signature: &'static str,
    id: &'static str,
    timestamp: &'static str,
) -> HeaderFamily {
    [
        Some(HeaderName::from_static(signature)),
        Some(HeaderName::from_static(id)),
        Some(HeaderName::from_static(timestamp)),
    ]
}

impl Standard {
    pub(crate) const DEFAULT: Self = Self {
        families: [WEBHOOK, SVIX],
        version: V1,
        parse_keys: |text| Ok(vec![Key::new(text)]),
    };

    pub(super) fn prepare(&self, key: &Key, role: Role) -> Result<Vec<StandardKey>, ConfigError> {
        let read = |key: &Key| StandardKey::new(key, role);
        match &key.kind {
            KeyKind::Text(text) => (self.parse_keys)(text)?.iter().map(read).collect(),
            KeyKind::Raw(_) if self.version != V1 => Err(raw_key_refused()),
            _ => Ok(vec![read(key)?]),
        }
    }
}

impl StandardKey {
    fn new(key: &Key, role: Role) -> Result<Self, ConfigError> {
        Ok(match &key.kind {
            KeyKind::Text(text) => Self::V1 {
                mac: MacKey::new(&secret::decode(text, SECRET_PREFIX)?),
                // Without its prefix, a secret may be a password that happens to be base64.
                guessable: !secret::without_label(text).starts_with(SECRET_PREFIX),
            },
            KeyKind::Raw(bytes) => Self::V1 {
                mac: MacKey::new(secret::check_raw(bytes)?),
                guessable: true,
            },
            KeyKind::Asymmetric(read) => Self::Asymmetric(read(role)?),
        })
    }

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::V1 { .. } => V1,
            Self::Asymmetric(key) => key.label(),
        }
    }

    fn endpoint_mac(&self) -> Option<MacKey<Sha256>> {
        match self {
            Self::V1 { mac, .. } => Some(mac.clone()),
            Self::Asymmetric(key) => Some(MacKey::new(&key.endpoint_key()?)),
        }
    }
}
