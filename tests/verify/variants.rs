//! The less usual things that senders really send, and the files and texts that people give as keys.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use tower_webhook::{
    Key, Signer, Verifier, VerifyWebhookLayer,
    scheme::{ConfigErrorKind, Scheme},
    senders,
};

use crate::{
    support::{presets::*, *},
    verdict,
};

fn sign(signer: &Signer, body: impl Into<Bytes>) -> Request<Bytes> {
    let request = Request::new(body.into());
    signer
        .sign_delivery(request, "msg_1", SystemTime::now())
        .unwrap()
}

#[tokio::test]
async fn only_a_sender_that_needs_it_gets_retry_after() {
    for scheme in senders::all() {
        let id = scheme.id().to_owned();
        let down = |_: &_| async { Err::<Option<tower_webhook::Tenant>, _>("down") };
        let verifier = Verifier::per_tenant(configured(scheme.clone()), down).unwrap();
        let request = signed_by(&ends_of(scheme).0, "/", event(SystemTime::now(), ""));
        let response = send(&VerifyWebhookLayer::new(verifier), request).await;
        assert_eq!(response.status(), 503, "{id}");
        assert_eq!(
            response.headers().contains_key("retry-after"),
            matches!(&*id, "supabase" | "zendesk"),
            "{id}"
        );
    }
}

#[tokio::test]
async fn vonage_is_asked_to_send_an_unsigned_callback_again() {
    let layer = VerifyWebhookLayer::new(ends_of(senders::vonage()).1);
    let unsigned = send(&layer, Request::new(String::from("{}"))).await;
    assert_eq!(status_and_text(&unsigned), (503, "missing_headers"));
    let forged = send(&layer, signed_by(&ends_of(senders::vonage()).0, "/", "{}")).await;
    assert_eq!(status_and_text(&forged), (400, "no_matching_signature"));
}

#[test]
fn a_repeat_is_expected_for_as_long_as_one_can_pass() {
    for scheme in senders::all() {
        let summary = scheme.summary();
        let (signer, verifier) = ends_of(scheme);
        let (head, body) = sign(&signer, event(SystemTime::now(), "")).into_parts();
        let within = verifier
            .verify_request(&head, body)
            .unwrap()
            .repeats_within();
        assert!(
            within
                > summary
                    .retry_period
                    .max(summary.tolerance.unwrap_or_default())
        );
    }
    let period = |scheme: Scheme| scheme.summary().retry_period;
    assert_eq!(period(senders::adyen()), Duration::from_hours(30 * 24));
}

#[test]
fn colons_in_adyens_report_name_cannot_move_to_another_field() {
    let (signer, verifier) = ends_of(senders::adyen());
    let report = json!({ "eventCode": "REPORT_AVAILABLE", "pspReference": "a:b:c:d", "merchantAccountCode": "shop" });
    let request = sign(&signer, report.to_string());
    assert_eq!(
        verdict(verifier.verify(request.headers(), request.body())),
        "ok"
    );

    // The signed text is `a:b:c:d::shop::::REPORT_AVAILABLE:`.
    let mut batch: Value = serde_json::from_slice(request.body()).unwrap();
    let item = &mut batch["notificationItems"][0]["NotificationRequestItem"];
    for (name, value) in [
        ("pspReference", "a"),
        ("originalReference", "b"),
        ("merchantAccountCode", "c"),
        ("merchantReference", "d::shop:"),
    ] {
        item[name] = value.into();
    }
    assert_eq!(
        verdict(verifier.verify(request.headers(), batch.to_string())),
        "invalid_body"
    );
}

#[test]
fn each_item_of_graphs_batch_may_match_another_key() {
    let verifier = Verifier::for_scheme(senders::microsoft_graph(), ["a", "b", "c"]).unwrap();
    for (states, expected) in [
        (&["c", "a", "c"][..], "ok"),
        (&["b"], "ok"),
        (&["a", "x"], "no_matching_signature"),
        (&["x", "c"], "no_matching_signature"),
    ] {
        let items: Vec<_> = states
            .iter()
            .map(|it| json!({ "clientState": it }))
            .collect();
        let outcome = verifier.verify(&Default::default(), json!({ "value": items }).to_string());
        assert_eq!(verdict(outcome), expected, "{states:?}");
    }
}

#[test]
fn a_credential_in_a_form_is_not_kept_and_the_rest_can_be_signed_anew() {
    let part =
        |name| format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n1\r\n");
    let multipart = ["subject", "timestamp", "token", "signature"]
        .map(part)
        .concat()
        + "--b--\r\n";
    for (id, body, label) in [
        (
            "mailgun",
            "subject=a+b",
            "application/x-www-form-urlencoded",
        ),
        ("mailgun", &multipart, "multipart/form-data; boundary=b"),
        ("zulip", "subject=a+b", "application/x-www-form-urlencoded"),
        ("zulip", r#"{"subject":"a b"}"#, "application/json"),
    ] {
        let (signer, verifier) = ends_of(senders::by_id(id).unwrap());
        let (head, body) = sign(&signer, body.to_owned()).into_parts();
        assert_eq!(head.headers["content-type"], label);
        let kept = verifier
            .verify_request(&head, &body)
            .unwrap()
            .without_credentials(body.clone());
        assert_eq!(kept.len(), body.len() - 64, "{id}: {label}");
        assert_eq!(
            verdict(verifier.verify_request(&head, &kept)),
            "no_matching_signature"
        );
        assert_eq!(
            verdict(verifier.verify_request(&head, sign(&signer, kept).body())),
            "ok"
        );
    }
}

#[test]
fn mailguns_cap_is_for_mail_and_not_for_json_or_empty_fields() {
    let (signer, verifier) = ends_of(senders::mailgun());
    let large = "x".repeat(2 << 20);
    for (body, expected) in [
        (format!("body-plain={large}"), "ok"),
        (format!(r#"{{"text":"{large}"}}"#), "body_too_large"),
    ] {
        assert_eq!(
            verdict(verifier.verify(&Default::default(), sign(&signer, body).body())),
            expected
        );
    }
    let padded = [&sign(&signer, "a=b").body()[..], &[b'&'; 3000]].concat();
    assert_eq!(
        verdict(verifier.verify(&Default::default(), padded)),
        "invalid_body"
    );
}

#[test]
fn another_credential_or_a_variables_name_is_no_secret() {
    for (id, key) in [
        ("linear", "lin_api_hunter2"),
        ("mercadopago", "APP_USR-hunter2"),
        ("notion", "ntn_hunter2"),
        ("openai", "sk-proj-hunter2"),
        ("paddle", "pdl_live_apikey_hunter2"),
        ("paystack", "pk_live_hunter2"),
        ("shopify", "shpat_hunter2"),
        ("slack", "xoxb-hunter2"),
        ("stripe", "sk_live_hunter2"),
        ("stripe", "we_hunter2"),
        ("telegram", "123456:hunter2"),
        ("twilio", &format!("AC{:0>32}", "hunter2")),
    ] {
        let scheme = configured(senders::by_id(id).unwrap());
        let error = Verifier::for_scheme(scheme, [key])
            .expect_err(key)
            .to_string();
        assert!(
            error.contains("; give ") && !error.contains("hunter2"),
            "{error}"
        );
    }
    for scheme in senders::all().map(configured) {
        for name in [
            "${SECRET}",
            "$WEBHOOK_SECRET",
            "{{ secret }}",
            "%SECRET%",
            "$(cat key)",
        ] {
            let error = Verifier::for_scheme(scheme.clone(), [name]).unwrap_err();
            assert!(
                error.to_string().contains("variable"),
                "{}: {error}",
                scheme.id()
            );
        }
    }
    for password in [
        Key::new("$3cret"),
        Key::new("{a}"),
        Key::new("sk_live_1"),
        Key::raw("${A}"),
    ] {
        assert!(Verifier::for_scheme(senders::github(), [password]).is_ok());
    }
    let error = Verifier::for_scheme(senders::livekit("${API_KEY}"), ["key"]).unwrap_err();
    assert_eq!(error.kind(), ConfigErrorKind::InvalidSetting);
}

#[cfg(any(feature = "ecdsa", feature = "rsa"))]
#[test]
fn every_key_in_a_file_is_read_as_pem_or_der() {
    use base64::{Engine, prelude::BASE64_STANDARD};

    for id in [
        "app_store",
        "github_secret_scanning",
        "paypal",
        "sns",
        "wise",
    ] {
        let Some(scheme) = senders::by_id(id).map(configured) else {
            continue;
        };
        let (other, ours) = (key_pair(&scheme), key_pair(&scheme));
        let signer = Signer::for_scheme(scheme.clone(), [ours.private_key()]).unwrap();
        let (head, body) = sign(&signer, "{}").into_parts();
        let bundle = format!(
            "subject=Other\n{}\n# Ours\n{}",
            other.public_key(),
            ours.public_key()
        );
        let base64: String = ours
            .public_key()
            .lines()
            .filter(|it| !it.starts_with('-'))
            .collect();
        for (key, expected) in [
            (Key::new(&bundle), "ok"),
            (Key::raw(&bundle), "ok"),
            (Key::raw(BASE64_STANDARD.decode(base64).unwrap()), "ok"),
            (Key::new(other.public_key()), "no_matching_signature"),
        ] {
            let verifier = Verifier::for_scheme(scheme.clone(), [key]).unwrap();
            assert_eq!(
                verdict(verifier.verify_request(&head, &body)),
                expected,
                "{id}"
            );
        }
    }
}

#[cfg(feature = "app_store")]
#[test]
fn apples_sandbox_is_named_when_refused_and_can_be_accepted() {
    let production = senders::app_store("app", 1);
    let root = key_pair(&production);
    let [live, sandbox] = [production.clone(), senders::app_store_sandbox("app")].map(|scheme| {
        sign(
            &Signer::for_scheme(scheme, [root.private_key()]).unwrap(),
            "{}",
        )
    });
    let verifier = |scheme| Verifier::for_scheme(scheme, [root.public_key()]).unwrap();

    let refused = verifier(production.clone()).verify(sandbox.headers(), sandbox.body());
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("from the sandbox")
    );

    let both = verifier(production.setting("environment", "Production, Sandbox"));
    let is_sandbox = [&live, &sandbox].map(|it| {
        senders::app_store_is_sandbox(&both.verify(it.headers(), it.body()).unwrap(), it.body())
    });
    assert_eq!(is_sandbox, [Some(false), Some(true)]);
    let other_app =
        verifier(senders::app_store("app", 2).setting("environment", "Production,Sandbox"));
    assert_eq!(
        verdict(other_app.verify(live.headers(), live.body())),
        "wrong_account"
    );
}
