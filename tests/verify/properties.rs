//! Seeded properties of Standard Webhooks.

use fastrand::Rng;
use http::HeaderValue;

use crate::{NOW, support::*, verdict};

const HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

/// Replaces, adds or drops one byte. None is a separator, which a list may have to spare.
pub(crate) fn mutate(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    while changed == bytes {
        let (place, byte) = (
            rng.usize(..=changed.len()),
            rng.choice(*b"0123456789abcdefxyzXYZ+-/=.").unwrap(),
        );
        match rng.u8(..3) {
            0 if place < changed.len() => changed[place] = byte,
            1 if place < changed.len() => drop(changed.remove(place)),
            _ => changed.insert(place, byte),
        }
    }
    changed
}

#[test]
fn any_change_is_refused() {
    let (mut rng, signer, verifier) = (Rng::with_seed(1), signer(), verifier());
    for _ in 0..2000 {
        let body: Vec<u8> = (0..rng.usize(..200)).map(|_| rng.u8(..)).collect();
        let id: String = (0..rng.usize(1..80)).map(|_| rng.alphanumeric()).collect();
        let headers = signer.sign(&id, at(NOW - rng.u64(..200)), &body).unwrap();
        assert_eq!(verdict(verifier.verify_at(&headers, &body, at(NOW))), "ok");

        assert_eq!(
            verdict(verifier.verify_at(&headers, mutate(&mut rng, &body), at(NOW))),
            "no_matching_signature"
        );
        for name in HEADERS {
            let mut changed = headers.clone();
            changed.insert(
                name,
                mutate(&mut rng, headers[name].as_bytes())
                    .try_into()
                    .unwrap(),
            );
            assert_ne!(
                verdict(verifier.verify_at(&changed, &body, at(NOW))),
                "ok",
                "{changed:?}"
            );
        }
    }
}

pub(crate) fn junk(rng: &mut Rng) -> HeaderValue {
    let pieces: [&[u8]; 18] = [
        b"v1,",
        b"v1=",
        b"t=",
        b"ts=",
        b"sha256=",
        b",",
        b";",
        b" ",
        b"\t",
        b".",
        b"=",
        b"-",
        b"\xff",
        b"AAAA",
        b"1800000000",
        b"9223372036854775807",
        b"2027-01-15T08:00:00Z",
        b"9999-12-31T23:59:59-25:00",
    ];
    let bytes: Vec<u8> = (0..rng.usize(..12))
        .flat_map(|_| rng.choice(pieces).unwrap())
        .copied()
        .collect();
    bytes.try_into().unwrap()
}

#[test]
fn no_header_bytes_pass_or_panic() {
    let (mut rng, verifier) = (Rng::with_seed(2), verifier());
    let good = signer().sign("msg_1", at(NOW), "signed").unwrap();
    for _ in 0..20_000 {
        let mut headers = good.clone();
        headers.insert(rng.choice(HEADERS).unwrap(), junk(&mut rng));
        if rng.bool() {
            headers.append(rng.choice(HEADERS).unwrap(), junk(&mut rng));
        }
        assert_ne!(
            verdict(verifier.verify_at(&headers, "other", at(NOW))),
            "ok"
        );
    }
}
