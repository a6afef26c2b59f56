//! The requests by which senders check an endpoint.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tower_webhook::{
    Signer, Verifier, VerifyWebhookLayer, limits::MAX_HANDSHAKE_LEN, scheme::Scheme, senders::*,
};

use crate::support::{body::in_frames, presets::ends_of, *};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

/// The status and body of the layer's own answer, or `handled`.
fn outcome(response: &Response<Bytes>) -> String {
    if handled(response).is_some() {
        return "handled".to_owned();
    }
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    let (status, text) = status_and_text(response);
    format!("{status} {text}")
}

async fn when_signed(scheme: Scheme, header: (&'static str, &str), body: &str) -> String {
    let (signer, verifier) = ends_of(scheme);
    outcome(
        &send(
            &VerifyWebhookLayer::new(verifier),
            with_header(signed_by(&signer, "/", body), header.0, header.1),
        )
        .await,
    )
}

async fn when_forged(scheme: Scheme, header: (&'static str, &str), body: &str) -> String {
    let ((forger, _), (_, verifier)) = (ends_of(scheme.clone()), ends_of(scheme));
    outcome(
        &send(
            &VerifyWebhookLayer::new(verifier),
            with_header(signed_by(&forger, "/", body), header.0, header.1),
        )
        .await,
    )
}

async fn when_unsigned(scheme: Scheme, method: &str, uri: &str, form: &str) -> String {
    let request = Request::builder()
        .method(method)
        .uri(uri)
        .header("content-type", FORM)
        .body(in_frames(form, 4));
    let response = send(
        &VerifyWebhookLayer::new(ends_of(scheme).1),
        request.unwrap(),
    )
    .await;
    assert_eq!(
        response.headers()["content-type"],
        "text/plain; charset=utf-8"
    );
    outcome(&response)
}

const JSON: (&str, &str) = ("content-type", "application/json");

#[tokio::test]
async fn slack_gets_its_challenge_and_its_ssl_check() {
    let challenge = r#"{"type":"url_verification","challenge":"abc"}"#;
    assert_eq!(when_signed(slack(), JSON, challenge).await, "200 abc");
    assert_eq!(
        when_forged(slack(), JSON, challenge).await,
        "400 no_matching_signature"
    );
    assert_eq!(
        when_unsigned(slack(), "POST", "/", "token=t&ssl_check=1").await,
        "200 "
    );
    assert_eq!(
        when_signed(slack(), ("content-type", FORM), "ssl_check=1").await,
        "200 "
    );
    assert_eq!(
        when_unsigned(slack(), "POST", "/", "ssl_check=0").await,
        "400 missing_headers"
    );
    let message =
        r#"{"type":"event_callback","challenge":"x","text":"url_verification &ssl_check=1&"}"#;
    assert_eq!(when_signed(slack(), JSON, message).await, "handled");
}

#[tokio::test]
async fn zoom_gets_its_token_only_once_verified() {
    let body = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"fakePlainToken"}}"#;
    let signer = Signer::for_scheme(zoom(), ["fake-zoom-secret-dev-1"]).unwrap();
    let verifier =
        Verifier::for_scheme(zoom(), ["a newer secret", "fake-zoom-secret-dev-1"]).unwrap();
    let response = send(
        &VerifyWebhookLayer::new(verifier),
        signed_by(&signer, "/", body),
    )
    .await;
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(response.body()).unwrap(),
        serde_json::json!({
            "plainToken": "fakePlainToken",
            "encryptedToken": "d1f4a5e61f761dbdc61507c682fbf51796f6081d17a95fdabc4ad841e76011f3",
        })
    );
    assert_eq!(
        when_forged(zoom(), JSON, body).await,
        "400 no_matching_signature"
    );
    assert_eq!(
        when_unsigned(zoom(), "POST", "/", body).await,
        "400 missing_headers"
    );
    let event = r#"{"event":"chat","payload":{"plainToken":"endpoint.url_validation"}}"#;
    assert_eq!(when_signed(zoom(), JSON, event).await, "handled");
}

#[tokio::test]
async fn twitch_gets_its_challenge() {
    let kind = |kind| ("twitch-eventsub-message-type", kind);
    let (verification, challenge) = (
        kind("webhook_callback_verification"),
        r#"{"challenge":"abc"}"#,
    );
    assert_eq!(
        when_signed(twitch(), verification, challenge).await,
        "200 abc"
    );
    assert_eq!(
        when_forged(twitch(), verification, challenge).await,
        "400 no_matching_signature"
    );
    assert_eq!(
        when_signed(twitch(), kind("notification"), challenge).await,
        "handled"
    );
    assert_eq!(
        when_signed(twitch(), verification, r#"{"event":{"challenge":"abc"}}"#).await,
        "handled"
    );
}

#[cfg(feature = "ed25519")]
#[tokio::test]
async fn discord_gets_both_pings_answered_and_its_events_through() {
    assert_eq!(
        when_signed(discord(), JSON, r#"{"type": 1}"#).await,
        r#"200 {"type":1}"#
    );
    assert_eq!(
        when_signed(discord(), JSON, r#"{"version":1,"type":0}"#).await,
        "204 "
    );
    assert_eq!(
        when_forged(discord(), JSON, r#"{"type":1}"#).await,
        "401 no_matching_signature"
    );
    assert_eq!(
        when_signed(
            discord(),
            JSON,
            r#"{"type":1,"event":{"type":"ENTITLEMENT_CREATE"}}"#
        )
        .await,
        "handled"
    );
    assert_eq!(
        when_signed(discord(), JSON, r#"{"type":2,"data":{"type":1}}"#).await,
        "handled"
    );
}

#[tokio::test]
async fn xero_gets_200_or_401_with_no_body() {
    let intent = r#"{"events":[ ],"firstEventSequence":0,"entropy":"S0m3"}"#;
    assert_eq!(when_signed(xero(), JSON, intent).await, "200 ");
    assert_eq!(when_forged(xero(), JSON, intent).await, "401 ");
    assert_eq!(
        when_signed(xero(), JSON, r#"{"events":[{}]}"#).await,
        "handled"
    );
}

#[tokio::test]
async fn meta_gets_its_challenge_for_the_right_token_only() {
    let ask = async |scheme, mode, token| {
        when_unsigned(
            scheme,
            "GET",
            &format!("/?hub.mode={mode}&hub.challenge=42{token}"),
            "",
        )
        .await
    };
    let configured = || meta().verify_token("open sesame\n");
    assert_eq!(
        ask(configured(), "subscribe", "&hub.verify_token=open+sesame").await,
        "200 42"
    );
    assert_eq!(
        ask(configured(), "other", "&hub.verify_token=open+sesame").await,
        "400 missing_headers"
    );
    for (scheme, token) in [
        (configured(), "&hub.verify_token=open"),
        (configured(), ""),
        (meta(), "&hub.verify_token="),
    ] {
        assert_eq!(
            ask(scheme, "subscribe", token).await,
            "400 invalid_handshake"
        );
    }
    assert!(Verifier::for_scheme(meta().verify_token(" "), ["key"]).is_err());
}

#[tokio::test]
async fn dropbox_gets_a_bounded_echo() {
    let echo = async |method, text: &str| {
        when_unsigned(dropbox(), method, &format!("/?challenge={text}"), "").await
    };
    assert_eq!(echo("GET", "%3Cscript%3E").await, "200 <script>");
    assert_eq!(echo("POST", "abc").await, "400 missing_headers");
    assert!(echo("GET", &"x".repeat(8 * 1024)).await.starts_with("200"));
    assert_eq!(
        echo("GET", &"x".repeat(MAX_HANDSHAKE_LEN + 1)).await,
        "400 invalid_handshake"
    );
}

#[tokio::test]
async fn woocommerce_gets_200_for_its_ping_alone() {
    assert_eq!(
        when_unsigned(woocommerce(), "POST", "/", "webhook_id=15").await,
        "200 "
    );
    for body in [
        "webhook_id=",
        "webhook_id=1&a=b",
        &format!("webhook_id={}", "1".repeat(MAX_HANDSHAKE_LEN)),
    ] {
        assert_eq!(
            when_unsigned(woocommerce(), "POST", "/", body).await,
            "400 missing_headers"
        );
    }
}

#[tokio::test]
async fn a_senders_status_is_for_failed_checks_only() {
    let (signer, verifier) = ends_of(shopify());
    let layer = VerifyWebhookLayer::new(verifier).max_body_size(1);
    let failing = crate::support::body::streamed(futures_util::stream::iter([Err(
        std::io::Error::other("reset"),
    )]));
    assert_eq!(
        send(&layer, signed_by(&signer, "/", "").map(|_| failing))
            .await
            .status(),
        400
    );
    assert_eq!(
        send(&layer, Request::new(Full::<Bytes>::default()))
            .await
            .status(),
        401
    );
    assert_eq!(
        send(&layer, signed_by(&signer, "/", "{}")).await.status(),
        413
    );
}

#[tokio::test]
async fn intercom_gets_an_empty_200_for_its_head_request() {
    assert_eq!(when_unsigned(intercom(), "HEAD", "/", "").await, "200 ");
    assert_eq!(
        when_unsigned(intercom(), "GET", "/", "").await,
        "400 missing_headers"
    );
}

#[tokio::test]
async fn asana_gets_its_secret_back_which_never_becomes_the_key() {
    let layer = VerifyWebhookLayer::new(ends_of(asana()).1);
    let response = send(
        &layer,
        with_header(Request::new(String::new()), "x-hook-secret", "planted"),
    )
    .await;
    assert_eq!(
        (
            outcome(&response).as_str(),
            response.headers()["x-hook-secret"].as_bytes()
        ),
        ("200 ", &b"planted"[..])
    );
    for (len, status) in [(MAX_HANDSHAKE_LEN, 200), (MAX_HANDSHAKE_LEN + 1, 400)] {
        let request = with_header(
            Request::new(String::new()),
            "x-hook-secret",
            &"x".repeat(len),
        );
        assert_eq!(send(&layer, request).await.status(), status);
    }
    let planted = signed_by(
        &Signer::for_scheme(asana(), ["planted"]).unwrap(),
        "/",
        "{}",
    );
    assert_eq!(
        outcome(&send(&layer, planted).await),
        "400 no_matching_signature"
    );
}

#[tokio::test]
async fn okta_gets_its_challenge_only_with_the_token() {
    let challenge = ("x-okta-verification-challenge", r#"a"b"#);
    assert_eq!(
        when_signed(okta(), challenge, "").await,
        r#"200 {"verification":"a\"b"}"#
    );
    assert_eq!(
        when_forged(okta(), challenge, "").await,
        "400 no_matching_signature"
    );
}

#[tokio::test]
async fn microsoft_graph_gets_its_token_decoded() {
    let uri = "/?validationToken=Validation%3a+%3Cb%3E";
    assert_eq!(
        when_unsigned(microsoft_graph(), "POST", uri, "").await,
        "200 Validation: <b>"
    );
    assert_eq!(
        when_unsigned(microsoft_graph(), "POST", "/", "").await,
        "400 invalid_body"
    );
}

#[cfg(feature = "rsa")]
#[tokio::test]
async fn wises_test_is_answered_although_it_names_no_subscription() {
    let (nil, test) = (
        "00000000-0000-0000-0000-000000000000",
        ("x-test-notification", "true"),
    );
    let (private, public) = presets::keys_for(&wise("*"));
    let signer = Signer::for_scheme(wise("*"), [private]).unwrap();
    for (accounts, account, (name, value), expected) in [
        ("ours", nil, test, "200 "),
        ("ours", nil, JSON, "400 wrong_account"),
        ("ours", "ours", test, "handled"),
        ("*", nil, test, "200 "),
        ("ours, *", "theirs", test, "handled"),
    ] {
        let verifier = Verifier::for_scheme(wise(accounts), [public.clone()]).unwrap();
        let body = format!(r#"{{"subscription_id":"{account}"}}"#);
        let request = with_header(signed_by(&signer, "/", body), name, value);
        let response = send(&VerifyWebhookLayer::new(verifier), request).await;
        assert_eq!(outcome(&response), expected, "{account} among {accounts}");
    }
}
