//! Presets that sign fields, carry a JWT or present a token.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{Request, request::Parts};
use tower_webhook::{Verifier, limits::MAX_JSON_MEMBERS, senders};

use crate::{
    NOW,
    support::{presets::ends_of, *},
    verdict,
};

/// A delivery that passes, and its verifier.
fn delivery(id: &str, uri: &str, body: &str) -> Option<(Verifier, Parts, String)> {
    let (signer, verifier) = ends_of(senders::by_id(id)?);
    let request = Request::post(uri).body(body.to_owned()).unwrap();
    let (request, body) = signer
        .sign_delivery(request, "msg_1", at(NOW))
        .unwrap()
        .into_parts();
    let verifier = verifier.clock(|| at(NOW));
    assert_eq!(verdict(verifier.verify_request(&request, &body)), "ok");
    Some((verifier, request, String::from_utf8(body.into()).unwrap()))
}

#[test]
fn a_field_that_stands_twice_is_refused_however_it_is_written() {
    let amount = r#"{"amount":{"value":1}}"#;
    for (id, body, field, twin) in [
        (
            "adyen",
            amount,
            r#""notificationItems""#,
            r#""notificationItems":[],"#,
        ),
        (
            "adyen",
            amount,
            r#""pspReference""#,
            r#""psp\u0052eference":"other","#,
        ),
        ("adyen", amount, r#""value""#, r#""value":9,"#),
        (
            "app_store",
            "{}",
            r#""signedPayload""#,
            r#""signedPayload":"","#,
        ),
        ("braintree", "<a/>", "bt_payload=", "bt%5Fpayload=other&"),
        ("mailgun", "{}", r#""token""#, r#""token":"other","#),
        (
            "microsoft_graph",
            "{}",
            r#""clientState""#,
            r#""clientState":"other","#,
        ),
        ("sns", "{}", r#""TopicArn""#, r#""Topic\u0041rn":"other","#),
    ] {
        let Some((verifier, request, body)) = delivery(id, "/", body) else {
            continue;
        };
        let twice = body.replacen(field, &format!("{twin}{field}"), 1);
        assert_eq!(
            verdict(verifier.verify_request(&request, twice)),
            "invalid_body",
            "{id}: {twin}"
        );
    }
}

#[test]
fn an_empty_or_oversized_batch_is_refused() {
    for (id, name) in [("adyen", "notificationItems"), ("microsoft_graph", "value")] {
        let (verifier, request, body) = delivery(id, "/", "{}").unwrap();
        let mut batch: serde_json::Value = serde_json::from_str(&body).unwrap();
        let item = batch[name][0].clone();
        for (len, expected) in [
            (0, "invalid_body"),
            (MAX_JSON_MEMBERS, "ok"),
            (MAX_JSON_MEMBERS + 1, "invalid_body"),
        ] {
            batch[name] = vec![item.clone(); len].into();
            assert_eq!(
                verdict(verifier.verify_request(&request, batch.to_string())),
                expected,
                "{id}: {len}"
            );
        }
    }
}

#[test]
fn an_object_with_too_many_fields_is_refused() {
    let (verifier, request, body) = delivery("microsoft_graph", "/", "{}").unwrap();
    for (len, expected) in [
        (MAX_JSON_MEMBERS, "ok"),
        (MAX_JSON_MEMBERS + 1, "invalid_body"),
    ] {
        let others: String = (1..len).map(|number| format!(r#""{number}":0,"#)).collect();
        let body = body.replacen('{', &format!("{{{others}"), 1);
        assert_eq!(verdict(verifier.verify_request(&request, body)), expected);
    }
}

#[test]
fn signed_fields_cannot_be_cut_anew() {
    let sns_subject = r#"{"Type":"Notification","Subject":"s"}"#;
    for (id, body, edits) in [
        (
            "adyen",
            r#"{"merchantAccountCode":"shop","merchantReference":"a:b"}"#,
            [(r#""shop""#, r#""shop:a""#), (r#""a:b""#, r#""b""#)],
        ),
        (
            "adyen",
            r#"{"merchantAccountCode":"[1]","merchantReference":"a"}"#,
            [(r#""[1]""#, "[1]"), ("", "")],
        ),
        (
            "sns",
            sns_subject,
            [
                (r#""msg_1""#, r#""msg_1\nSubject\ns""#),
                (r#""Subject":"s""#, r#""Subject":null"#),
            ],
        ),
    ] {
        let Some((verifier, request, body)) = delivery(id, "/", body) else {
            continue;
        };
        let recut = edits
            .iter()
            .fold(body, |body, (from, to)| body.replacen(from, to, 1));
        assert_eq!(
            verdict(verifier.verify_request(&request, recut)),
            "invalid_body",
            "{id}"
        );
    }
}

#[test]
fn a_replay_with_other_unsigned_fields_keeps_its_id() {
    for (id, body, from, to) in [
        (
            "adyen",
            r#"{"eventCode":"AUTHORISATION"}"#,
            r#""live":"false""#,
            r#""live":"true""#,
        ),
        ("braintree", "<a/>", "bt_payload=", "x=1&bt_payload="),
    ] {
        let (verifier, request, body) = delivery(id, "/", body).unwrap();
        let [first, replay] = [body.clone(), body.replace(from, to)]
            .map(|body| verifier.verify_request(&request, body).unwrap());
        assert!(first.id_is_signed() && first.id() == replay.id());
        let (other_verifier, request, other) =
            delivery(id, "/", r#"{"eventCode":"CAPTURE"}"#).unwrap();
        assert_ne!(
            other_verifier.verify_request(&request, other).unwrap().id(),
            first.id()
        );
    }
}

#[test]
fn repeating_adyens_item_makes_no_new_id() {
    let (verifier, request, body) = delivery("adyen", "/", "{}").unwrap();
    let mut batch: serde_json::Value = serde_json::from_str(&body).unwrap();
    batch["notificationItems"] = vec![batch["notificationItems"][0].clone(); 2].into();
    let [first, replay] =
        [body, batch.to_string()].map(|body| verifier.verify_request(&request, body).unwrap());
    assert_eq!(first.id(), replay.id());
}

#[test]
fn a_token_cannot_choose_its_algorithm() {
    for id in ["google_pubsub", "livekit", "netlify", "qstash", "vonage"] {
        let Some((verifier, mut request, body)) = delivery(id, "/", "{}") else {
            continue;
        };
        let name = senders::by_id(id)
            .unwrap()
            .summary()
            .signature_header
            .unwrap();
        let line = request.headers[&name].to_str().unwrap().to_owned();
        let (header, rest) = line.trim_start_matches("Bearer ").split_once('.').unwrap();
        let header = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(header).unwrap()).unwrap();
        for changed in [
            header.replace("S256", "S512"),
            header
                .replace("RS", "hs")
                .replace("HS", "RS")
                .replace("hs", "HS"),
            header.replacen('{', r#"{"alg":"none","#, 1),
            header.replacen('{', r#"{"crit":["b64"],"#, 1),
        ] {
            request.headers.insert(
                &name,
                format!("{}.{rest}", BASE64_URL_SAFE_NO_PAD.encode(&changed))
                    .parse()
                    .unwrap(),
            );
            assert_eq!(
                verdict(verifier.verify_request(&request, &body)),
                "invalid_headers",
                "{id}: {changed}"
            );
        }
    }
}

#[test]
fn mercado_pagos_resource_is_the_one_that_was_signed() {
    let (verifier, mut request, body) = delivery("mercadopago", "/?data.id=ab1", "{}").unwrap();
    for (query, expected) in [
        ("data.id=AB1&type=order", "ok"),
        ("data.id=ab1&data.id=2", "no_matching_signature"),
        ("", "no_matching_signature"),
    ] {
        request.uri = format!("/?{query}").parse().unwrap();
        assert_eq!(
            verdict(verifier.verify_request(&request, &body)),
            expected,
            "{query}"
        );
    }
}

#[test]
fn a_header_that_makes_the_signed_text_ambiguous_is_refused() {
    let list = "x-contentful-signed-headers";
    let sorted = "x-contentful-signed-headers,x-contentful-timestamp";
    for (id, name, value) in [
        ("mercadopago", "x-request-id", "a;ts:1".to_owned()),
        ("paypal", "paypal-transmission-id", "a|b".to_owned()),
        ("contentful", list, list.to_owned()),
        (
            "contentful",
            list,
            format!("X-CONTENTFUL-TIMESTAMP,{sorted}"),
        ),
        (
            "contentful",
            list,
            format!("{sorted},x-contentful-timestamp"),
        ),
        ("contentful", list, format!("x-contentful-timestamp,{list}")),
    ] {
        let Some((verifier, mut request, body)) = delivery(id, "/", "{}") else {
            continue;
        };
        request.headers.insert(name, value.parse().unwrap());
        let outcome = verifier.verify_request(&request, body);
        assert_eq!(verdict(outcome), "invalid_headers", "{id}: {value}");
    }
}

#[test]
fn mercado_pagos_time_may_be_in_milliseconds() {
    use hmac::{KeyInit, Mac};

    let text = format!("id:1;request-id:r;ts:{NOW}000;");
    let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap();
    let mac = const_hex::encode(mac.chain_update(text).finalize().into_bytes());
    let request = Request::post("/?data.id=1")
        .header("x-request-id", "r")
        .header("x-signature", format!("ts={NOW}000,v1={mac}"));
    let verifier = Verifier::for_scheme(senders::mercadopago(), ["key"]).unwrap();
    let (request, ()) = request.body(()).unwrap().into_parts();
    let verified = verifier.clock(|| at(NOW)).verify_request(&request, "{}");
    assert_eq!(verified.unwrap().timestamp(), Some(at(NOW)));
}

#[cfg(feature = "rsa")]
#[test]
fn a_raw_sns_message_is_told_why_it_has_no_signature() {
    let (verifier, mut request, body) = delivery("sns", "/", "{}").unwrap();
    request
        .headers
        .insert("x-amz-sns-rawdelivery", "false".parse().unwrap());
    assert_eq!(verdict(verifier.verify_request(&request, body)), "ok");
    request
        .headers
        .insert("x-amz-sns-rawdelivery", "true".parse().unwrap());
    let rejection = verifier.verify_request(&request, "hello").unwrap_err();
    assert!(rejection.to_string().contains("raw message delivery"));
}

#[test]
fn a_signature_in_the_body_needs_the_whole_request() {
    let error = ends_of(senders::mailgun())
        .0
        .sign("msg_1", at(NOW), "{}")
        .unwrap_err();
    assert_eq!(
        error.kind(),
        tower_webhook::scheme::SignErrorKind::NeedsWholeRequest
    );
}

#[test]
fn basic_auth_needs_a_password_and_takes_its_scheme_in_any_case() {
    assert!(
        ["user", "user:"]
            .iter()
            .all(|key| Verifier::for_scheme(senders::basic_auth(), [key]).is_err())
    );
    let verifier = Verifier::for_scheme(senders::basic_auth(), ["Aladdin:open sesame"]).unwrap();
    let check = |line| verdict(verifier.verify(&crate::header_map(&[("authorization", line)]), ""));
    assert_eq!(
        [
            "basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
            "Bearer QWxhZGRpbjpvcGVuIHNlc2FtZQ=="
        ]
        .map(check),
        ["ok", "invalid_headers"]
    );
}

#[cfg(feature = "rsa")]
#[test]
fn a_pem_key_works_as_people_save_it() {
    use tower_webhook::{Signer, scheme::ConfigErrorKind::*};

    let scheme = senders::wise("a, b");
    let pair = presets::key_pair(&scheme);
    let (signer, pem) = (
        Signer::for_scheme(scheme.clone(), [pair.private_key()]).unwrap(),
        pair.public_key(),
    );
    assert!(pem.starts_with("-----BEGIN PUBLIC KEY-----"));
    assert!(
        pair.private_key()
            .starts_with("-----BEGIN PRIVATE KEY-----")
    );
    let bare: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    for key in [
        pem.replace('\n', "\r\n"),
        pem.replace('\n', "\\n"),
        pem.replace('\n', " "),
        bare,
    ] {
        let verifier = Verifier::for_scheme(scheme.clone(), [key]).unwrap();
        let check =
            |body| verdict(verifier.verify(&signer.sign("1", at(NOW), body).unwrap(), body));
        assert_eq!(
            [
                r#"{"subscription_id":"b"}"#,
                r#"{"subscription_id":"c"}"#,
                "{}"
            ]
            .map(check),
            ["ok", "wrong_account", "wrong_account"]
        );
    }
    for (key, kind) in [
        (pair.private_key(), WrongKindOfKey),
        (&pem[..200], MalformedKey),
    ] {
        assert_eq!(
            Verifier::for_scheme(scheme.clone(), [key])
                .unwrap_err()
                .kind(),
            kind
        );
    }
}

#[cfg(feature = "app_store")]
#[test]
fn each_kind_of_apples_notifications_names_its_app() {
    let (signer, verifier) = ends_of(senders::by_id("app_store").unwrap());
    let real =
        Verifier::for_scheme(senders::app_store("1", 1), [senders::APPLE_ROOT_CA_G3]).unwrap();
    for (payload, expected) in [
        (r#"{"summary":{}}"#, "ok"),
        (r#"{"appData":{}}"#, "ok"),
        (
            r#"{"externalPurchaseToken":{"externalPurchaseId":"1","environment":null}}"#,
            "ok",
        ),
        (
            r#"{"externalPurchaseToken":{"externalPurchaseId":"SANDBOX_1"}}"#,
            "wrong_account",
        ),
        (r#"{"summary":{"bundleId":"other"}}"#, "wrong_account"),
        (r#"{"data":{"environment":"Xcode"}}"#, "wrong_account"),
    ] {
        let request = signer
            .sign_delivery(Request::new(payload), "uuid", std::time::SystemTime::now())
            .unwrap();
        let outcome = verifier.verify(request.headers(), request.body());
        assert_eq!(verdict(outcome.clone()), expected, "{payload}");
        if let Ok(verified) = outcome {
            let decoded = senders::app_store_payload(&verified, request.body()).unwrap();
            assert_eq!(
                serde_json::from_slice::<serde_json::Value>(&decoded).unwrap()["notificationUUID"],
                "uuid"
            );
            assert_eq!(
                verdict(real.verify(request.headers(), request.body())),
                "no_matching_signature"
            );
        }
    }
}

#[cfg(feature = "rsa")]
#[test]
fn an_rsa_key_needs_at_least_2048_bits() {
    // From `openssl genrsa`.
    let bits_1024 = "MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQC9gcMjKAF9f4p/hUvEjCfykLb5\
        zpGedqglDxC2IA+1UQgH2hCY9srcwGLalz2vO5M87L/mCjLRRmYp73exYyEUeFUH\
        /DEf4gyuthGOwkGXgSjmjXM6DCwQAthq2xQkfS+/vQd9PHh5K7YvWLIz/vcqSa6f\
        wTfE9NinY5ksoaRaxQIDAQAB";
    let bits_3072 = "MIIBojANBgkqhkiG9w0BAQEFAAOCAY8AMIIBigKCAYEA8euz0BHOfgJI1tIFXrEz\
        AsiiGtjjEbeLWGTcs5mfJRchr34k5GCTlsuCrO3BaA9lulwCQXlOt7MTLEcFclK8\
        x9GzT9Z94KJdgPY+1jbxmG0u+kAZRgTbnl2Cr26LghVwAWt8rG2FejxtJjWstGW6\
        rZhqz1MYjNrg6Ldbw1njMciDh2E0BvPlZUJE3eqqsivrAse63ZRU1lUmhspeCSuv\
        dl13S+HrW0MtegZptT/ExQiiCtBie2KTpgPqJf5F2qq/vUXsEH2vEQJNnI9Oscib\
        u71nGVbAYNGSGYA2eHMYKhUgCOmAzOsq6NxWvlyb5Cn/M8MdMGxpD54RLxg9t7A0\
        OSkLNFg/Mvhb1I0d4me89Sh2BwmzaQMcG+jdKJqm9QslmvCIoe0ngZPWZes2gsfI\
        1a9zgTuaOYhiZU1nXQ+We+tid9FWPw71qbhr8KfVmlIpvipN2Zig37TsmRkeNShM\
        pqb5fksj1NZCxrBuPRy0dHuB2nNHUL04A30+UAugeenxAgMBAAE=";
    let verifier = |key| Verifier::for_scheme(senders::wise("*"), [key]);
    assert_eq!(
        verifier(bits_1024).unwrap_err().kind(),
        tower_webhook::scheme::ConfigErrorKind::WeakKey
    );
    assert!(verifier(bits_3072).is_ok());
}

#[cfg(feature = "app_store")]
#[test]
fn each_of_apples_chains_is_checked_with_its_own_key_once_they_are_cached() {
    let scheme = senders::app_store("1", 1);
    let (root, other_root) = (presets::key_pair(&scheme), presets::key_pair(&scheme));
    let verifier = Verifier::for_scheme(scheme.clone(), [root.public_key()]).unwrap();
    let deliveries = [&root, &root, &other_root].map(|root| {
        let signer = tower_webhook::Signer::for_scheme(scheme.clone(), [root.private_key()]);
        let now = std::time::SystemTime::now();
        signer
            .unwrap()
            .sign_delivery(Request::new("{}"), "uuid", now)
            .unwrap()
    });
    for _ in ["checked", "cached"] {
        let verdicts = deliveries
            .each_ref()
            .map(|it| verdict(verifier.verify(it.headers(), it.body())));
        assert_eq!(verdicts, ["ok", "ok", "no_matching_signature"]);
    }
}

#[cfg(feature = "app_store")]
#[test]
fn apples_root_has_its_published_fingerprint() {
    use sha2::{Digest, Sha256};

    let base64: String = senders::APPLE_ROOT_CA_G3
        .lines()
        .filter(|line| !line.starts_with('-'))
        .collect();
    let fingerprint = const_hex::encode(Sha256::digest(
        base64::prelude::BASE64_STANDARD.decode(base64).unwrap(),
    ));
    assert_eq!(
        fingerprint,
        "63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179"
    );
}
