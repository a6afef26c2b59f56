use base64::{Engine, engine::general_purpose::STANDARD};
use tower_webhook::{
    Key, KeyPair, Signer, Verifier,
    limits::MAX_PUBLIC_KEY_CHECKS,
    scheme::{ConfigErrorKind::*, Scheme},
};

use crate::{NOW, support::*, verdict};

fn pair() -> KeyPair {
    Signer::generate_key_pair(&Scheme::standard()).unwrap()
}

fn decode(key: &str) -> Vec<u8> {
    STANDARD.decode(&key[5..]).unwrap()
}

#[test]
fn keys_of_each_version_mix_and_accept_only_their_own() {
    let pair = pair();
    let keys = |key| {
        [
            Key::v2a(key, "ep_1"),
            Key::v1a(key),
            Key::v2a(key, "ep_2"),
            Key::new(SECRET),
        ]
    };
    let mixed = Verifier::with_keys(keys(pair.public_key())).unwrap();
    for (signed_with, key) in keys(pair.private_key()).into_iter().enumerate() {
        let headers = Signer::new(key)
            .unwrap()
            .sign("msg_1", at(NOW), "{}")
            .unwrap();
        let label = ["v2a,", "v1a,", "v2a,", "v1,"][signed_with];
        assert!(
            headers["webhook-signature"]
                .as_bytes()
                .starts_with(label.as_bytes())
        );
        assert_eq!(
            mixed
                .verify_at(&headers, "{}", at(NOW))
                .unwrap()
                .key_index(),
            signed_with
        );
        for (held, key) in keys(pair.public_key()).into_iter().enumerate() {
            assert_eq!(
                Verifier::new(key)
                    .unwrap()
                    .verify_at(&headers, "{}", at(NOW))
                    .is_ok(),
                held == signed_with
            );
        }
    }
}

#[test]
fn a_key_of_the_wrong_kind_or_shape_is_an_error() {
    let pair = pair();
    let identity_point = format!("whpk_{}", STANDARD.encode([&[1][..], &[0; 31]].concat()));
    for (key, kind) in [
        (Key::v1a(pair.private_key()), WrongKindOfKey),
        (Key::v1a(SECRET), WrongKindOfKey),
        (Key::v1a(&pair.public_key()[..41]), MalformedKey),
        (Key::v1a(identity_point), WeakKey),
        (Key::v2a(pair.public_key(), " "), InvalidEndpoint),
        (Key::v2a(pair.public_key(), "ep.1"), InvalidEndpoint),
    ] {
        assert_eq!(Verifier::new(key).unwrap_err().kind(), kind);
    }
    assert_eq!(
        Signer::new(Key::v1a(pair.public_key())).unwrap_err().kind(),
        WrongKindOfKey
    );
    #[cfg(feature = "senders")]
    for other in [
        tower_webhook::senders::github(),
        Scheme::new(
            "acme",
            "acme-signature",
            tower_webhook::scheme::Encoding::Hex,
        )
        .into(),
    ] {
        assert_eq!(
            Signer::generate_key_pair(&other).unwrap_err().kind(),
            WrongKindOfKey
        );
        assert_eq!(
            Verifier::for_scheme(other, [Key::v1a(pair.public_key())])
                .unwrap_err()
                .kind(),
            WrongKindOfKey
        );
    }
    assert!(!format!("{pair:?}").contains(pair.private_key()));
}

#[test]
fn a_private_key_may_carry_its_public_key_as_svix_writes_it() {
    let (pair, other) = (pair(), pair());
    let long = |public| {
        Key::v1a(format!(
            "whsk_{}",
            STANDARD.encode([decode(pair.private_key()), decode(public)].concat())
        ))
    };
    let sign = |key| Signer::new(key).map(|signer| signer.sign("msg_1", at(NOW), "").unwrap());
    assert_eq!(
        sign(long(pair.public_key())).unwrap(),
        sign(Key::v1a(pair.private_key())).unwrap()
    );
    assert_eq!(
        sign(long(other.public_key())).unwrap_err().kind(),
        MalformedKey
    );
}

#[test]
fn a_public_key_checks_a_bounded_number_of_signatures() {
    let (ours, other) = (pair(), pair());
    for version in [|key: &str| Key::v1a(key), |key: &str| Key::v2a(key, "ep_1")] {
        let check = |count| {
            let mut keys = vec![version(other.private_key()); count - 1];
            keys.push(version(ours.private_key()));
            let headers = Signer::with_keys(keys)
                .unwrap()
                .sign("msg_1", at(NOW), "{}")
                .unwrap();
            Verifier::new(version(ours.public_key()))
                .unwrap()
                .verify_at(&headers, "{}", at(NOW))
        };
        assert_eq!(verdict(check(MAX_PUBLIC_KEY_CHECKS)), "ok");
        let plain_mismatch =
            verifier().verify_at(&signer().sign("a", at(NOW), "").unwrap(), "{}", at(NOW));
        assert!(!plain_mismatch.unwrap_err().to_string().contains("too many"));
        let rejection = check(MAX_PUBLIC_KEY_CHECKS + 1).unwrap_err();
        assert_eq!(
            rejection.to_string(),
            "no_matching_signature: there are too many public-key signatures"
        );
    }
}

#[test]
fn the_official_crate_signs_v2a_as_we_do() {
    let pair = pair();
    let official = standardwebhooks::WebhookAsymmetricSigner::new(pair.private_key()).unwrap();
    assert_eq!(official.public_key(), pair.public_key());
    let signer = Signer::new(Key::v2a(pair.private_key(), "ep_1")).unwrap();
    assert_eq!(
        signer.sign("msg_1", at(NOW), "{}").unwrap()["webhook-signature"],
        official.sign("ep_1", "msg_1", NOW as i64, b"{}").unwrap()
    );
}
