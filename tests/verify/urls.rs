//! Senders that sign the public URL.

use std::time::SystemTime;

use axum::{Router, routing::post};
use http::{Request, request::Parts};
use tower::ServiceExt;
use tower_webhook::{
    Signer, Verifier, VerifyWebhookLayer,
    limits::MAX_FORM_FIELDS,
    scheme::{ConfigErrorKind, Scheme},
    senders::{hubspot, square, twilio},
};

use crate::{support::*, verdict};

/// A request as a sender makes it, to `url`.
fn sent_to(scheme: Scheme, url: &str, body: &str) -> Parts {
    signed_by(&Signer::for_scheme(scheme, ["key"]).unwrap(), url, body)
        .into_parts()
        .0
}

/// `sign` and then `verify`, which know only the scheme's own URL.
fn verdict_without_a_request(scheme: Scheme) -> &'static str {
    let signer = Signer::for_scheme(scheme.clone(), ["key"]).unwrap();
    verdict(receiver(scheme).verify(&signer.sign("", SystemTime::now(), "{}").unwrap(), "{}"))
}

fn receiver(scheme: Scheme) -> Verifier {
    Verifier::for_scheme(scheme, ["key"]).unwrap()
}

#[test]
fn the_public_url_is_required_and_whole() {
    for scheme in [
        twilio(),
        square(),
        hubspot(),
        square().public_url("example.com/hook"),
        square().public_url("ftp://a/"),
        square().public_base_url("https://a/?b"),
    ] {
        assert_eq!(
            Verifier::for_scheme(scheme, ["key"]).unwrap_err().kind(),
            ConfigErrorKind::InvalidEndpoint
        );
    }
    assert!(
        Signer::for_scheme(square(), ["key"])
            .unwrap()
            .sign("", SystemTime::now(), "")
            .is_err()
    );
}

#[tokio::test]
async fn it_holds_behind_a_proxy_and_in_a_nested_router() {
    for scheme in [twilio(), square(), hubspot()] {
        for configured in [
            scheme
                .clone()
                .public_url(" https://example.com/api/hooks/sms#retries=3\n"),
            scheme
                .clone()
                .public_base_url("https://example.com/api/hooks/"),
        ] {
            let hooks = Router::new()
                .route("/sms", post(|| async {}))
                .route_layer(VerifyWebhookLayer::new(receiver(configured)));
            let app = Router::new().nest("/hooks", hooks);
            for (host, status) in [("example.com", 200), ("elsewhere.example", 400)] {
                let mut request = sent_to(
                    scheme.clone(),
                    &format!("https://{host}/api/hooks/sms?n=1"),
                    "{}",
                );
                request.uri = format!("/hooks/sms?{}", request.uri.query().unwrap())
                    .parse()
                    .unwrap();
                for name in ["host", "x-forwarded-host"] {
                    request.headers.insert(name, host.parse().unwrap());
                }
                let response = app
                    .clone()
                    .oneshot(Request::from_parts(request, "{}".to_owned()))
                    .await
                    .unwrap();
                assert_eq!(response.status(), status, "{}", scheme.id());
            }
        }
    }
}

#[test]
fn a_base_url_binds_the_path() {
    let verifier = receiver(square().public_base_url("https://example.com"));
    let mut request = sent_to(square(), "https://example.com/a", "{}");
    assert_eq!(verdict(verifier.verify_request(&request, "{}")), "ok");
    request.uri = "/b".parse().unwrap();
    assert_eq!(
        verdict(verifier.verify_request(&request, "{}")),
        "no_matching_signature"
    );
}

#[test]
fn twilio_may_sign_with_or_without_the_port_and_never_signs_a_password() {
    for (configured, signed, expected) in [
        ("https://a.example:8443/h", "https://a.example/h", "ok"),
        ("https://a.example:8443/h", "https://a.example:8443/h", "ok"),
        ("http://a.example/h", "http://a.example:80/h", "ok"),
        ("https://[::1]/h", "https://[::1]:443/h", "ok"),
        ("https://user:pass@a.example/h", "https://a.example/h", "ok"),
        (
            "https://a.example/h",
            "https://a.example:8443/h",
            "no_matching_signature",
        ),
    ] {
        let request = sent_to(twilio(), signed, "a=b");
        assert_eq!(
            verdict(receiver(twilio().public_url(configured)).verify_request(&request, "a=b")),
            expected,
            "{signed}"
        );
    }
}

#[test]
fn twilio_uses_only_the_algorithm_that_is_named() {
    let verifier = receiver(twilio().public_url("https://a.example/h"));
    for (algorithm, expected) in [
        ("HMAC_SHA1", "ok"),
        ("HMAC_SHA256", "no_matching_signature"),
        ("hmac_sha1", "ok"),
        ("", "ok"),
        ("MD5", "invalid_headers"),
    ] {
        let mut request = sent_to(twilio(), "https://a.example/h", "a=b");
        let settings = format!("key=k, algorithm={algorithm}").parse().unwrap();
        request
            .headers
            .insert("x-twilio-webhooks-signature-settings", settings);
        assert_eq!(verdict(verifier.verify_request(&request, "a=b")), expected);
    }
}

#[test]
fn a_form_is_decoded_as_form_urlencoded_decodes_it() {
    let scheme = || twilio().public_url("https://a.example/h");
    let signer = Signer::for_scheme(scheme(), ["key"]).unwrap();
    let (verifier, mut random) = (receiver(scheme()), fastrand::Rng::with_seed(7));
    for _ in 0..3000 {
        // These never decode to invalid UTF-8, which `form_urlencoded` would replace.
        let pieces = [
            "%", "%", "+", "0", "4", "7", "x", "G", "%c3%A9", "%2B", "=", "plain",
        ];
        let value = (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap());
        let body = format!("a={}", String::from_iter(value));
        let canonical = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form_urlencoded::parse(body.as_bytes()))
            .finish();
        let headers = signer.sign("msg_1", SystemTime::now(), &canonical).unwrap();
        assert_eq!(verdict(verifier.verify(&headers, &body)), "ok", "{body}");
    }
}

#[test]
fn twilios_form_has_a_limit_and_its_json_needs_the_query() {
    let signer = Signer::for_scheme(twilio().public_url("https://a.example/h"), ["key"]).unwrap();
    let verifier = receiver(twilio().public_url("https://a.example/h"));
    let headers = signer.sign("msg_1", SystemTime::now(), "a=b").unwrap();
    let repeated = |count| verdict(verifier.verify(&headers, vec!["a=b"; count].join("&")));
    assert_eq!(
        [repeated(MAX_FORM_FIELDS), repeated(MAX_FORM_FIELDS + 1)],
        ["ok", "no_matching_signature"]
    );
    assert!(
        signer
            .sign("msg_1", SystemTime::now(), "{}")
            .unwrap_err()
            .to_string()
            .contains("sign_request")
    );
}

#[test]
fn hubspots_path_may_be_decoded_or_not() {
    let verifier = receiver(hubspot().public_url("https://a.example/a%40b"));
    for signed in ["https://a.example/a%40b?c=%3A", "https://a.example/a@b?c=:"] {
        let mut request = sent_to(hubspot(), signed, "[]");
        request.uri = "/a%40b?c=%3A".parse().unwrap();
        assert_eq!(verdict(verifier.verify_request(&request, "[]")), "ok");
    }
}

#[test]
fn a_base_urls_root_may_end_in_a_slash_or_not() {
    let scheme = square().public_base_url("https://example.com/hooks");
    let verifier = receiver(scheme.clone());
    for signed in [
        "https://example.com/hooks?n=1",
        "https://example.com/hooks/?n=1",
    ] {
        let mut request = sent_to(square(), signed, "{}");
        request.uri = "/?n=1".parse().unwrap();
        assert_eq!(
            verdict(verifier.verify_request(&request, "{}")),
            "ok",
            "{signed}"
        );
        request.uri = "/other?n=1".parse().unwrap();
        assert_eq!(
            verdict(verifier.verify_request(&request, "{}")),
            "no_matching_signature"
        );
    }
    assert_eq!(verdict_without_a_request(scheme), "ok");
}

#[test]
fn a_configured_query_cannot_grow_into_the_body() {
    let scheme = square().public_url("https://a.example/h?t=1");
    let verifier = receiver(scheme.clone());
    for (signed, sent, body, expected) in [
        ("?t=1", "?t=1", "[1]", "ok"),
        ("?t=1&u=2", "?t=1&u=2", "[1]", "ok"),
        ("?t=1", "?t=1[", "1]", "no_matching_signature"),
        ("?t=2", "?t=2", "[1]", "no_matching_signature"),
        ("", "", "[1]", "no_matching_signature"),
    ] {
        let mut request = sent_to(square(), &format!("https://a.example/h{signed}"), "[1]");
        request.uri = format!("/h{sent}").parse().unwrap();
        assert_eq!(
            verdict(verifier.verify_request(&request, body)),
            expected,
            "{sent}"
        );
    }
    assert_eq!(verdict_without_a_request(scheme), "ok");
}

#[test]
fn a_text_message_cannot_vouch_for_another_body() {
    let hash_of_braces = "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";
    let form = format!("Body=%26bodySHA256%3D{hash_of_braces}%26&From=1");
    let mut request = sent_to(twilio(), "https://a.example/h?t=1", &form);
    request.uri = format!("/h?t=1Body&bodySHA256={hash_of_braces}&From1")
        .parse()
        .unwrap();
    request.headers.remove("content-type");
    assert_eq!(
        verdict(
            receiver(twilio().public_url("https://a.example/h")).verify_request(&request, "{}")
        ),
        "no_matching_signature"
    );
}

#[test]
fn a_scheme_that_signs_no_url_ignores_it() {
    let github = tower_webhook::senders::github;
    let verifier = receiver(github().public_url("https://a.example/h?t=1"));
    assert_eq!(
        verdict(verifier.verify_request(&sent_to(github(), "/", "{}"), "{}")),
        "ok"
    );
}

#[test]
fn nothing_moves_between_an_open_query_and_a_json_body() {
    let object = r#"{"a":[1]}"#;
    for (scheme, body) in [(square(), object), (hubspot(), &*format!("[{object}]"))] {
        let verifier = receiver(scheme.clone().public_url("https://a.example/h"));
        let mut request = sent_to(scheme, "https://a.example/h?a[]=1&shop=12", body);
        let signed = format!("?a[]=1&shop=12{body}");
        let mut accepted = Vec::new();
        for (query, body) in (0..=signed.len()).map(|cut| signed.split_at(cut)) {
            // A server would not take such a URI either.
            let Ok(uri) = format!("/h{query}").parse() else {
                continue;
            };
            request.uri = uri;
            accepted.extend(verifier.verify_request(&request, body).map(|_| query));
        }
        assert_eq!(accepted, ["?a[]=1&shop=12"]);
    }
}

#[test]
fn twilio_accepts_each_form_of_its_url() {
    for (configured, signed, received, upgrade, expected) in [
        ("https://a.example/h", "wss://a.example/h", "/h", true, "ok"),
        ("wss://a.example/h", "wss://a.example/h", "/h", true, "ok"),
        (
            "https://a.example/h",
            "wss://a.example:443/h",
            "/h",
            true,
            "ok",
        ),
        (
            "https://a.example/h",
            "wss://a.example/h",
            "/h",
            false,
            "no_matching_signature",
        ),
        (
            "https://a.example/h",
            "https://a.example/h?n=O%27Neil",
            "/h?n=O'Neil",
            false,
            "ok",
        ),
        (
            "https://a.example/h",
            "https://a.example/h?n=O'Neil",
            "/h?n=O%27Neil",
            false,
            "ok",
        ),
        (
            "https://a.example/h",
            "https://a.example/h?n=a%20b",
            "/h?n=a+b",
            false,
            "ok",
        ),
        (
            "https://a.example/h",
            "https://a.example/h?n=a%2Bb",
            "/h?n=a+b",
            false,
            "no_matching_signature",
        ),
        (
            "https://a.example/h",
            "https://a.example/h?n=a&b=c",
            "/h?n=a%26b=c",
            false,
            "no_matching_signature",
        ),
        (
            "https://a.example",
            "https://a.example/?n=1",
            "/?n=1",
            false,
            "ok",
        ),
    ] {
        let mut request = sent_to(twilio(), signed, "");
        request.uri = received.parse().unwrap();
        if upgrade {
            request
                .headers
                .insert("upgrade", "WebSocket".parse().unwrap());
        }
        let verifier = receiver(twilio().public_url(configured));
        assert_eq!(
            verdict(verifier.verify_request(&request, "")),
            expected,
            "{signed}"
        );
    }
}
