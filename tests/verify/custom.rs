//! Schemes that a user describes.

use http::StatusCode;
use tower_webhook::{
    Signer, Verifier,
    scheme::{
        Algorithm, ConfigErrorKind, Encoding, KeyFormat, Scheme, SchemeBuilder, SignatureList,
        TimeFormat,
    },
};

use crate::{NOW, header_map, support::*, verdict};

fn acme() -> SchemeBuilder {
    Scheme::new("acme", "X-Acme-Signature", Encoding::Base64)
}

/// Test case 2 of RFC 4231.
#[test]
fn hmac_sha512_with_a_base64_key_matches_the_rfc() {
    let tag =
        "Fkt6e/z4GeLjlfvnO1bgo4e9ZCIugx/WECcM1+olBVSXWL91wFqZSm0DT2X48Ob9yuqxo01Ka0tjbgcKOLznNw==";
    // HMAC pads the key `Jefe` with zeros anyway.
    let scheme = acme()
        .algorithm(Algorithm::HmacSha512)
        .key_format(KeyFormat::Base64);
    let verifier = Verifier::for_scheme(scheme, ["SmVmZQAAAAAAAAAAAAAAAA"]).unwrap();
    let check = |body| verdict(verifier.verify(&header_map(&[("x-acme-signature", tag)]), body));
    assert_eq!(
        [check("what do ya want for nothing?"), check("else")],
        ["ok", "no_matching_signature"]
    );
}

#[test]
fn an_unsafe_or_incomplete_description_is_an_error() {
    let list = |separator| acme().signature_list(SignatureList::Separated(separator));
    for (scheme, cause) in [
        (acme().signs("{url}"), "leaves out {body}"),
        (acme().signs("{body}{body}"), "{body} once"),
        (acme().signs("{time}{body}"), "{timestamp}"),
        (acme().signs("{id}{body}"), "id_header"),
        (acme().signs("{timestamp}{body}"), "timestamp_header"),
        (acme().id_header("no spaces"), "not a header name"),
        (acme().header_alias("x-", "a b"), "not a header name"),
        (
            acme().timestamp_entry("t=", TimeFormat::Seconds),
            "Separated",
        ),
        (
            acme().signature_list(SignatureList::NumberedHeaders),
            "end in 1",
        ),
        (
            acme().signature_list(SignatureList::PrimaryAndSecondary),
            "end in primary",
        ),
        (acme().refusal_status(StatusCode::OK), "4xx"),
        (acme().acknowledgement(StatusCode::FOUND, ""), "2xx"),
        (list(b'a'), "punctuation"),
        (list(b',').signature_prefix("v1,"), "separator"),
    ] {
        let error = Verifier::for_scheme(scheme.clone(), ["key"]).unwrap_err();
        assert_eq!(error.kind(), ConfigErrorKind::InvalidScheme);
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(Signer::for_scheme(scheme, ["key"]).unwrap_err(), error);
    }
    assert!(Verifier::for_scheme(list(b' '), ["key"]).is_ok());
}

#[test]
fn a_timestamp_cannot_borrow_a_zero_from_the_part_before_it() {
    let timed = || {
        acme()
            .id_header("x-id")
            .timestamp_header("x-time", TimeFormat::Seconds)
    };
    for (content, id, body) in [
        ("{id}.{body}{timestamp}", "id0", "pay=1"),
        ("{id}{timestamp}.{body}", "id", "pay=10"),
        ("{body}.{id}{timestamp}", "id", "pay=10"),
    ] {
        let (signer, verifier) = presets::ends_of(timed().signs(content));
        let mut headers = signer.sign("id0", at(NOW), "pay=10").unwrap();
        assert_eq!(
            verdict(verifier.verify_at(&headers, "pay=10", at(NOW))),
            "ok"
        );
        headers.insert("x-id", id.parse().unwrap());
        headers.insert("x-time", format!("0{NOW}").parse().unwrap());
        assert_eq!(
            verdict(verifier.verify_at(&headers, body, at(NOW))),
            "invalid_timestamp",
            "{content}"
        );
    }
}

#[test]
fn an_unsigned_id_or_timestamp_is_optional_and_reported_as_unsigned() {
    let (signer, verifier) = presets::ends_of(
        acme()
            .id_header("x-id")
            .timestamp_header("x-time", TimeFormat::Seconds),
    );
    let mut headers = signer.sign("id_1", at(5), "").unwrap();
    let verified = verifier.verify(&headers, "").unwrap();
    assert_eq!(
        (verified.id(), verified.timestamp()),
        (Some("id_1"), Some(at(5)))
    );
    assert!(!verified.id_is_signed() && !verified.timestamp_is_signed());

    headers.append("x-id", "a proxy's".parse().unwrap());
    headers.append("x-time", 6.into());
    for _ in ["ambiguous", "absent"] {
        let verified = verifier.verify(&headers, "").unwrap();
        assert_eq!((verified.id(), verified.timestamp()), (None, None));
        headers.remove("x-id");
        headers.remove("x-time");
    }
}

#[test]
fn a_signed_id_cannot_swallow_part_of_the_body() {
    for (content, body, recut_id, recut_body) in [
        ("{timestamp}.{id}.{body}", "a.b", "id.a", "b"),
        ("{id}to:{body}", "ato:b", "idto:a", "b"),
        ("{body}:{id}", "a:b", "b:id", "a"),
        ("{id}{body}", "[1]", "id[", "1]"),
        (
            "{id}::{timestamp}:{body}",
            "::1800000000:b",
            "id::1800000000:",
            "b",
        ),
    ] {
        let scheme = acme()
            .id_header("x-id")
            .timestamp_header("x-time", TimeFormat::Seconds)
            .signs(content);
        let (signer, verifier) = presets::ends_of(scheme);
        let mut headers = signer.sign("id", at(NOW), body).unwrap();
        assert_eq!(verdict(verifier.verify_at(&headers, body, at(NOW))), "ok");
        headers.insert("x-id", recut_id.parse().unwrap());
        assert_eq!(
            verdict(verifier.verify_at(&headers, recut_body, at(NOW))),
            "invalid_headers",
            "{content}"
        );
    }
}

#[cfg(feature = "ed25519")]
#[test]
fn key_pairs_need_a_key_format() {
    let scheme = acme().algorithm(Algorithm::Ed25519);
    assert!(
        Verifier::for_scheme(scheme.clone(), ["key"])
            .unwrap_err()
            .to_string()
            .contains("key_format")
    );
    let (signer, verifier) = presets::ends_of(scheme.key_format(KeyFormat::Base64));
    assert_eq!(
        verdict(verifier.verify(&signer.sign("", at(NOW), "{}").unwrap(), "{}")),
        "ok"
    );
}

#[tokio::test]
async fn an_id_in_the_body_replaces_a_schemes_own_and_keeps_its_challenge() {
    let verifier = Verifier::for_scheme(Scheme::standard().id_in_body("event"), [SECRET]).unwrap();
    let body = r#"{"event":"evt_1"}"#;
    let bare = verifier.verify(signed(body).headers(), body).unwrap();
    assert_eq!(
        (bare.id(), bare.id_in(body.as_bytes()).as_deref()),
        (None, Some("evt_1"))
    );

    let layer = tower_webhook::VerifyWebhookLayer::new(verifier);
    assert_eq!(
        handled(&send(&layer, signed(body)).await).unwrap().id(),
        Some("evt_1")
    );
    let challenge = with_header(signed(body), "webhook-challenge", "abc");
    assert_eq!(send(&layer, challenge).await.status(), 204);
}

#[cfg(feature = "ecdsa")]
#[test]
fn a_long_list_of_public_key_signatures_is_not_checked() {
    use tower_webhook::limits::MAX_PUBLIC_KEY_CHECKS;

    let scheme = acme()
        .algorithm(Algorithm::EcdsaP256Sha256)
        .key_format(KeyFormat::Base64)
        .signature_list(SignatureList::Separated(b','));
    let name = http::HeaderName::from_static("x-acme-signature");
    let (signer, verifier) = presets::ends_of(scheme);
    let mut headers = signer.sign("", at(NOW), "{}").unwrap();
    let signature = headers[&name].to_str().unwrap().to_owned();
    for (count, expected) in [
        (MAX_PUBLIC_KEY_CHECKS, "ok"),
        (MAX_PUBLIC_KEY_CHECKS + 1, "no_matching_signature"),
    ] {
        headers.insert(&name, vec![&*signature; count].join(",").parse().unwrap());
        assert_eq!(
            verdict(verifier.verify_at(&headers, "{}", at(NOW))),
            expected
        );
    }
}

#[test]
fn a_list_of_tiny_signatures_takes_no_memory() {
    let (signer, verifier) =
        presets::ends_of(acme().signature_list(SignatureList::Separated(b',')));
    let mut headers = signer.sign("", at(NOW), "{}").unwrap();
    *headers.values_mut().next().unwrap() = "AAAA,".repeat(200).parse().unwrap();
    let allocations = allocation_counter::measure(|| {
        assert_eq!(
            verdict(verifier.verify(&headers, "{}")),
            "no_matching_signature"
        );
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn a_described_standard_list_may_be_joined_by_commas_or_split_over_lines() {
    let described = Scheme::new("acme", "webhook-signature", Encoding::Base64)
        .signature_list(SignatureList::Standard)
        .signature_prefix("v1,")
        .key_format(KeyFormat::Standard)
        .id_header("webhook-id")
        .timestamp_header("webhook-timestamp", TimeFormat::Seconds)
        .signs("{id}.{timestamp}.{body}");
    let verifier = Verifier::for_scheme(described, [SECRET]).unwrap();
    let headers = signer().sign("msg_1", at(NOW), "{}").unwrap();
    let ours = headers["webhook-signature"].to_str().unwrap();
    for lines in [vec![&*format!("v1,AAAA,{ours}")], vec!["v1,AAAA", ours]] {
        let mut headers = headers.clone();
        headers.remove("webhook-signature");
        for line in lines {
            headers.append("webhook-signature", line.parse().unwrap());
        }
        assert_eq!(verdict(verifier.verify_at(&headers, "{}", at(NOW))), "ok");
    }
}

#[test]
fn only_a_numbered_header_holds_a_numbered_signature() {
    let (signer, verifier) = presets::ends_of(tower_webhook::senders::docusign());
    let signed = signer.sign("", at(NOW), "{}").unwrap();
    let (first, signature) = (
        "x-docusign-signature-1",
        signed["x-docusign-signature-1"].to_str().unwrap(),
    );
    for (name, expected) in [
        ("x-docusign-signature-2", "ok"),
        ("x-other", "no_matching_signature"),
    ] {
        let headers = header_map(&[(first, "AAAA"), (name, signature)]);
        assert_eq!(verdict(verifier.verify(&headers, "{}")), expected);
    }
}

#[test]
fn a_signer_does_not_take_a_path_for_the_url() {
    let signer = Signer::for_scheme(tower_webhook::senders::square(), ["key"]).unwrap();
    let error = signer
        .sign_delivery(http::Request::new("{}"), "", at(NOW))
        .unwrap_err();
    assert!(error.to_string().contains("public_url"), "{error}");
}
