//! Ikiform's vector.

use http::HeaderMap;
use tower_webhook::{Signer, Verifier};

use crate::{header_map, support::*, verdict};

const ID: &str = "dlv_01k7v2d4n8r2p6s0w3y5b7c9e1";
const SENT: u64 = 1_792_300_000;
const SIGNATURE: &str = "v1,Duq+Iuh0xbRZyS+C/TO5W1hcGLGwg+ifBiWiYkq15qA=";
const ROLLED_SIGNATURE: &str = "v1,gfHP3s7ANdIpnM7gewtWtSvTrHgmsbEFgCaeRRR0Eak=";

fn headers(signature: &str) -> HeaderMap {
    header_map(&[
        ("webhook-id", ID),
        ("webhook-timestamp", "1792300000"),
        ("webhook-signature", signature),
    ])
}

fn both_signatures() -> HeaderMap {
    headers(&format!("{SIGNATURE} {ROLLED_SIGNATURE}"))
}

#[test]
fn the_vector_passes() {
    let verified = verifier()
        .verify_at(&headers(SIGNATURE), IKIFORM_TEST_EVENT, at(SENT + 30))
        .unwrap();
    assert_eq!(
        (verified.id(), verified.timestamp()),
        (Some(ID), Some(at(SENT)))
    );
    assert!(verified.id_is_signed() && verified.timestamp_is_signed());
    assert_eq!(
        (verified.key_index(), verified.key_name(), verified.tenant()),
        (0, None, None)
    );
}

#[test]
fn during_a_roll_the_old_and_the_new_secret_pass() {
    for secret in [SECRET, OTHER_SECRET] {
        let verifier = Verifier::new(secret).unwrap();
        assert_eq!(
            verdict(verifier.verify_at(&both_signatures(), IKIFORM_TEST_EVENT, at(SENT + 30))),
            "ok"
        );
    }
}

#[test]
fn the_body_indented_is_refused() {
    let event: serde_json::Value = serde_json::from_str(IKIFORM_TEST_EVENT).unwrap();
    let outcome = verifier().verify_at(&headers(SIGNATURE), format!("{event:#}"), at(SENT + 30));
    assert_eq!(verdict(outcome), "no_matching_signature");
}

#[test]
fn ten_minutes_later_it_is_refused() {
    let outcome = verifier().verify_at(&headers(SIGNATURE), IKIFORM_TEST_EVENT, at(SENT + 600));
    assert_eq!(verdict(outcome), "timestamp_too_old");
}

#[test]
fn our_signer_makes_the_same_headers() {
    let signer = Signer::with_keys([SECRET, OTHER_SECRET]).unwrap();
    assert_eq!(
        signer.sign(ID, at(SENT), IKIFORM_TEST_EVENT).unwrap(),
        both_signatures()
    );
}
