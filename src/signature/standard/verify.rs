//! Verifies a Standard Webhooks delivery.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderName;
use memchr::{memchr, memchr3};
use tinyvec::TinyVec;

use super::{
    challenge,
    key::{StandardKey, V1},
};
use crate::{
    limits::MAX_FIELD_LEN,
    signature::{
        ConfigError, Coverage, Handshake, HandshakeResponse, Head, Key, Match, Payload, Proof,
        Rejection, Sender, Timestamp,
        headers::{self, HeaderNames, invalid, invalid_timestamp},
        key::{KeyKind, Role, raw_key_refused},
    },
};

pub(crate) const WEBHOOK: HeaderNames =
    names("webhook-signature", "webhook-id", "webhook-timestamp");
/// Clerk and Resend send only these.
pub(crate) const SVIX: HeaderNames = names("svix-signature", "svix-id", "svix-timestamp");

#[derive(Clone)]
pub(crate) struct Standard {
    /// A request's three headers all come from one of these. A signer writes the first.
    pub(crate) headers: [HeaderNames; 2],
    /// The signature version that a key given as text is for, such as `v1,`. Other versions take no
    /// shared secret.
    pub(crate) version: &'static str,
    /// Turns a secret's text into one or more keys. Some senders have formats of their own.
    pub(crate) parse_keys: ParseKeys,
}

pub(crate) type ParseKeys = fn(&str) -> Result<Vec<Key>, ConfigError>;

/// The three headers, parsed. Its usual sizes need no allocation.
pub(crate) struct Signed {
    /// `{id}.{timestamp}.`, with the timestamp as it was sent.
    start: TinyVec<[u8; 80]>,
    id_len: usize,
    time: Timestamp,
    /// The `v1` entries, decoded.
    macs: TinyVec<[[u8; 32]; 2]>,
}

impl Standard {
    pub(crate) const DEFAULT: Self = Self {
        headers: [WEBHOOK, SVIX],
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

impl Sender for Standard {
    type Key = StandardKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<StandardKey>, ConfigError> {
        self.prepare(key, Role::Verify)
    }

    #[inline(always)]
    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let (names, [signatures, id, timestamp]) =
            headers::find(head.headers, &self.headers, [true; 3])?;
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

        let mut signed = Signed {
            start: match id.len() + timestamp.len() + 2 {
                len @ ..=80 => TinyVec::from_array_len([b'.'; 80], len),
                len => TinyVec::Heap(vec![b'.'; len]),
            },
            id_len: id.len(),
            time,
            macs: TinyVec::new(),
        };
        // The dots are there already.
        let (id_part, time_part) = signed.start.split_at_mut(id.len() + 1);
        id_part[..id.len()].copy_from_slice(id);
        time_part[..timestamp.len()].copy_from_slice(timestamp);
        for mac in offered(&list, V1).filter_map(decode_mac) {
            signed.macs.push(mac);
        }
        Ok(signed)
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        headers::claimed_id(head.headers, &self.headers)
    }

    fn copies_body(&self, key: &StandardKey) -> bool {
        key.label() == "v1a,"
    }

    #[inline]
    async fn check(
        &self,
        signed: &Signed,
        key: &StandardKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        match key {
            // One MAC for each key, however long the list is.
            StandardKey::V1 { mac, .. } => {
                let mut mac = mac.start();
                mac.update(&signed.start);
                body.for_each_chunk(|chunk| mac.update(chunk)).await;
                Match::any(mac.finish(), &signed.macs)
            }
            StandardKey::Asymmetric(key) => {
                let ([name, ..], _) = headers::find(head.headers, &self.headers, [true; 3])?;
                let lines = name.iter().flat_map(|name| head.headers.get_all(name));
                let signatures = lines
                    .flat_map(|line| offered(line.as_bytes(), key.label()))
                    .filter_map(|text| BASE64_STANDARD.decode(text).ok())
                    .collect();
                key.check(&signed.start, body, signatures).await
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
            .signed_id(&signed.start[..signed.id_len])
            .signed_timestamp(signed.time))
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        head.headers.contains_key(&challenge::HEADER)
    }

    #[inline]
    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        let text = headers::find_by_scan(request.head.headers, &challenge::HEADER)?;
        challenge::respond(
            text.as_bytes(),
            request.keys(),
            request.verified().is_some(),
        )
    }
}

/// The signatures of one version, as text.
#[inline(always)]
fn offered<'a>(list: &'a [u8], label: &'static str) -> impl Iterator<Item = &'a [u8]> {
    entries(list).filter_map(move |entry| entry.strip_prefix(label.as_bytes()))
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
    let label_len = list
        .iter()
        .position(|byte| matches!(byte, b',' | b' ' | b'\t'))?;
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

const fn names(signature: &'static str, id: &'static str, timestamp: &'static str) -> HeaderNames {
    [
        Some(HeaderName::from_static(signature)),
        Some(HeaderName::from_static(id)),
        Some(HeaderName::from_static(timestamp)),
    ]
}
