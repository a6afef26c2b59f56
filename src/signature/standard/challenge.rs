//! The endpoint challenge: proof that we hold the newest key, without a delivery.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::key::StandardKey;
use crate::{
    limits::MAX_FIELD_LEN,
    signature::{HandshakeResponse, mac::MacKey},
};

pub(super) static HEADER: HeaderName = HeaderName::from_static("webhook-challenge");

/// Returns `None` if the request is not to be taken for a challenge.
#[cold]
pub(super) fn respond<'k>(
    challenge: &[u8],
    mut keys: impl Iterator<Item = &'k StandardKey>,
    is_verified: bool,
) -> Option<HandshakeResponse> {
    let (key, mac) = match keys.find_map(|key| Some((key, endpoint_mac(key)?))) {
        _ if challenge.is_empty() => return None,
        Some(newest) => newest,
        None => {
            let note = "only v1 and v2a keys can answer a challenge";
            return is_verified.then(|| HandshakeResponse::reject(note));
        }
    };
    // A response would let an attacker guess the password offline.
    if matches!(key, StandardKey::V1 { guessable, .. } if *guessable) && !is_verified {
        return None;
    }
    if challenge.len() > MAX_FIELD_LEN {
        return Some(HandshakeResponse::reject("the challenge is too long"));
    }
    // A derived key signs the challenge, so that a response is never a valid signature of a
    // delivery.
    let derived = MacKey::<Sha256>::new(&Zeroizing::new(mac.sign(&[b"wev-v1"])));
    let proof = key.label().to_owned() + &BASE64_STANDARD.encode(derived.sign(&[challenge]));
    let response = Response::builder()
        .status(StatusCode::NO_CONTENT)
        .header("webhook-challenge-response", proof);
    response.body(Bytes::new()).ok().map(HandshakeResponse::new)
}

fn endpoint_mac(key: &StandardKey) -> Option<MacKey<Sha256>> {
    match key {
        StandardKey::V1 { mac, .. } => Some(mac.clone()),
        StandardKey::Asymmetric(key) => Some(MacKey::new(&key.endpoint_key()?)),
    }
}
