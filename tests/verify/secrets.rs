use tower_webhook::{
    Key, Signer, Verifier,
    scheme::ConfigErrorKind::{self, *},
};

use crate::{NOW, support::*, verdict};

#[test]
fn a_secret_works_as_people_save_it() {
    let headers = signer().sign("msg_1", at(NOW), "{}").unwrap();
    for secret in [
        format!("{SECRET}\r\n"),
        format!("\u{feff}{SECRET}\n"),
        format!(" \t{SECRET}\u{a0}"),
    ] {
        assert_eq!(
            verdict(
                Verifier::new(&secret)
                    .unwrap()
                    .verify_at(&headers, "{}", at(NOW))
            ),
            "ok"
        );
    }
}

#[test]
fn a_bad_secret_names_its_cause_and_not_itself() {
    let cases: [(&str, ConfigErrorKind, &str); 12] = [
        (" \n", EmptyKey, "empty"),
        ("v1,whsec_", EmptyKey, "empty"),
        ("whsec_Fg8c6hm1Gt41v5RSPKm7", WeakKey, "15 of at least 16"),
        ("whsec_AAAAAAAAAAAAAAAAAAAAAAAA", WeakKey, "zero"),
        (
            "whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1!",
            MalformedKey,
            "not base64",
        ),
        ("whsec_Fg8c6hm1Gt41 v5RSPKm72LggDx8S", MalformedKey, "space"),
        ("whsec_Fg8c6hm1Gt41-v5RSPKm72LggDx8", MalformedKey, "`-`"),
        ("\"whsec_Fg8c6hm1Gt41v5RSPKm72Lgg\"", MalformedKey, "quotes"),
        ("'whsec_Fg8c6hm1Gt41v5RSPKm72Lgg'", MalformedKey, "quotes"),
        ("-----BEGIN Fg8c6hm1", MalformedKey, "PEM"),
        (
            "whpk_Fg8c6hm1Gt41v5RSPKm72Lgg",
            WrongKindOfKey,
            "a public key (whpk_…) was given where a shared secret belongs; Ed25519 keys go in Key::v2a",
        ),
        (
            "whsk_Fg8c6hm1Gt41v5RSPKm72Lgg",
            WrongKindOfKey,
            "a private key (whsk_…) was given where a shared secret",
        ),
    ];
    for (secret, kind, cause) in cases {
        for error in [
            Verifier::new(secret).unwrap_err(),
            Signer::new(secret).unwrap_err(),
        ] {
            assert_eq!(error.kind(), kind, "{secret}");
            assert!(error.to_string().contains(cause), "{error}");
            assert!(!format!("{error} {error:?}").contains("Fg8c"));
        }
    }
    assert!(
        Verifier::new("whsec_Fg8c6hm1Gt41v5RSPKm72A==").is_ok(),
        "16 bytes are enough"
    );
}

#[test]
fn a_raw_key_is_refused_only_if_empty_zero_or_public() {
    for (key, kind) in [
        (&b""[..], EmptyKey),
        (&[0; 40], WeakKey),
        (b"whpk_abc", WrongKindOfKey),
    ] {
        assert_eq!(Verifier::new(Key::raw(key)).unwrap_err().kind(), kind);
    }
    let headers = Signer::new(Key::raw(" x\n"))
        .unwrap()
        .sign("msg_1", at(NOW), "")
        .unwrap();
    let check = |key| {
        verdict(
            Verifier::new(Key::raw(key))
                .unwrap()
                .verify_at(&headers, "", at(NOW)),
        )
    };
    assert_eq!([check(" x\n"), check("x")], ["ok", "no_matching_signature"]);
}

#[test]
fn a_list_says_which_key_is_bad_and_which_matched() {
    assert_eq!(Verifier::with_keys([""; 0]).unwrap_err().kind(), EmptyKey);
    assert!(
        Verifier::with_keys([SECRET, ""])
            .unwrap_err()
            .to_string()
            .starts_with("key at index 1:")
    );
    assert!(
        Verifier::new("")
            .unwrap_err()
            .to_string()
            .starts_with("the key is empty")
    );

    let verifier = Verifier::with_keys([
        Key::new(OTHER_SECRET).named("new"),
        Key::new(SECRET).named("old"),
    ])
    .unwrap();
    let verified = verifier
        .verify_at(&signer().sign("msg_1", at(NOW), "").unwrap(), "", at(NOW))
        .unwrap();
    assert_eq!(
        (verified.key_index(), verified.key_name()),
        (1, Some("old"))
    );
}

#[test]
fn debug_shows_no_secret() {
    let scheme = tower_webhook::scheme::Scheme::standard();
    #[cfg(feature = "senders")]
    let scheme = (
        scheme,
        tower_webhook::senders::meta()
            .verify_token("Fg8c")
            .public_url("https://user:Fg8c@example.com/"),
    );
    let tenant = tower_webhook::Tenant::new("acme", [SECRET]);
    let shown = format!(
        "{:?}",
        (
            verifier(),
            signer(),
            layer(),
            Key::new(SECRET),
            Key::raw("Fg8c"),
            scheme,
            tenant
        )
    );
    // The secret as text, and its first bytes as a list.
    assert!(
        !shown.contains("Fg8c") && !shown.contains("22, 15") && !shown.contains("70, 103"),
        "{shown}"
    );
}

#[cfg(feature = "senders")]
#[test]
fn several_secrets_in_one_text_are_an_error() {
    let error = |text| Verifier::for_scheme(tower_webhook::senders::stripe(), [text]).err();
    for text in [
        "whsec_a\nwhsec_b",
        r#"["whsec_a","whsec_b"]"#,
        ",whsec_b",
        ", whsec_b",
        r#"["whsec_a"]"#,
        "whsec_a;",
    ] {
        assert!(error(text).unwrap().to_string().contains("as a list"));
    }
    assert!(error("my_whsec_a").is_none());
}
