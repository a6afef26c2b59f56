//! Presets whose proof is a token, a JWT or a signature in the body.

use http::{StatusCode, header::AUTHORIZATION};
use serde_json::{Value, json};

use crate::harness::{Receiver, body_of, cli, key_pair, vectors, verify_vector};

const TOPIC: &str = "--scheme sns --setting topic_arn=arn:aws:sns:eu-west-1:000000000000:dev";

/// The first vector of `scheme` whose name or verdict is `name`.
fn vector(scheme: &str, name: &str) -> Value {
    let mut vectors = vectors("more-senders").into_iter();
    vectors
        .find(|it| it["scheme"] == scheme && (it["name"] == name || it["expect"] == name))
        .unwrap()
}

#[test]
fn a_wrong_key_gets_no_invented_cause() {
    let other_rsa_key = key_pair("sns").1;
    for scheme in [
        "adyen",
        "braintree",
        "google_pubsub",
        "kick",
        "livekit",
        "mailgun",
        "netlify",
        "paypal",
        "qstash",
        "sns",
        "vonage",
        "wise",
    ] {
        let mut vector = vector(scheme, "ok");
        let is_rsa = vector["secret"].as_str().unwrap().starts_with(['-', '{']);
        vector["secret"] = if is_rsa {
            other_rsa_key.clone()
        } else {
            "5a".repeat(32)
        }
        .into();
        verify_vector(&vector)
            .exits(1)
            .says("no cause found")
            .omits("  cause:");
    }
}

#[test]
fn a_key_is_not_doubted_when_the_refusal_names_something_else() {
    for (scheme, name) in [
        ("netlify", "body changed after signing"),
        ("qstash", "signed for another URL"),
        ("sns", "certificate in an S3 bucket"),
        ("sns", "wrong_account"),
    ] {
        verify_vector(&vector(scheme, name))
            .exits(1)
            .omits("this is not the");
    }
    let good = vector("netlify", "ok");
    verify_vector(&good)
        .stdin([body_of(&good), b"\n".into()].concat())
        .exits(1)
        .says("cause: a final newline was added");
}

#[test]
fn a_body_that_is_not_signed_is_never_the_cause() {
    for body in ["", "[object Object]", "{\"cut"] {
        verify_vector(&vector("telegram", "another token"))
            .stdin(body)
            .exits(1)
            .says("cause: the request carries a token that is not this secret");
        verify_vector(&vector("google_pubsub", "another key"))
            .stdin(body)
            .exits(1)
            .says("no cause found");
    }
}

#[test]
fn a_body_that_should_hold_the_signature_is_diagnosed() {
    let good = vector("sns", "ok");
    let quoted = json!(String::from_utf8(body_of(&good)).unwrap()).to_string();
    for (body, cause) in [(&*quoted, "a quoted string"), ("", "the body is missing")] {
        verify_vector(&good)
            .stdin(body)
            .exits(1)
            .says("invalid_body")
            .says(cause);
    }
}

#[test]
fn an_authorization_header_names_no_sender() {
    cli("verify --scheme stripe --body - -H Authorization:abc")
        .stdin("{}")
        .exits(1)
        .omits("another sender");
    verify_vector(&vector("sns", "changed message"))
        .arg("-HAuthorization: Basic YTpi")
        .exits(1)
        .omits("another sender");
}

#[test]
fn an_old_capture_gets_a_time_at_which_it_verifies() {
    for scheme in ["google_pubsub", "mailgun", "qstash", "sns", "app_store"] {
        let mut vector = vector(scheme, "ok");
        vector["now"] = 1_900_000_000.into();
        let text = verify_vector(&vector).exits(1).text;
        let advice = text
            .split(['`'])
            .find_map(|part| part.strip_prefix("verify --at "));
        vector["now"] = advice.expect(&text).parse::<u64>().unwrap().into();
        verify_vector(&vector).exits(0);
    }
}

#[test]
fn an_account_is_never_left_unchecked_in_silence() {
    let good = vector("wise", "ok");
    verify_vector(&good).exits(0).says("no account was checked");
    let with = |value: &str| verify_vector(&good).arg(format!("--setting=subscription_id={value}"));
    with("*").exits(0).says("no account was checked");
    with("other")
        .exits(1)
        .says("wrong_account")
        .says("check each --setting");
    with("").exits(2).says("is empty");
    with("a")
        .arg("--setting=subscription_id=b")
        .exits(2)
        .says("given twice");
}

#[test]
fn a_token_is_not_printed_in_an_echo_or_a_curl_command() {
    let (receiver, _) = Receiver::answering(|request| {
        let echo = format!(
            "{:?} {:?}",
            request.headers().get(AUTHORIZATION),
            request.body()
        );
        (StatusCode::BAD_REQUEST, echo)
    });
    for scheme in ["okta", "basic_auth", "microsoft_graph"] {
        let run = |command: &str| {
            cli(&format!("{command} {} --scheme {scheme}", receiver.url)).secret("me:hunter2")
        };
        run("send")
            .exits(1)
            .says("[secret]")
            .omits("hunter2")
            .omits("bWU6aHVudGVyMg");
        run("check")
            .exits(1)
            .omits("hunter2")
            .omits("bWU6aHVudGVyMg");
        run("send --curl").exits(2).omits("hunter2");
    }
}

#[test]
fn listen_acknowledges_as_the_sender_asks() {
    for (scheme, answer) in [
        ("adyen", "| [accepted]"),
        ("microsoft_graph", "202 Accepted"),
    ] {
        let secret = "5a".repeat(32);
        let listener = cli(&format!("listen --scheme {scheme}"))
            .secret(&secret)
            .start();
        cli(&format!(
            "send http://{} --scheme {scheme}",
            listener.address
        ))
        .secret(&secret)
        .exits(0)
        .says(answer);
    }
}

#[test]
fn sns_is_checked_with_an_old_message_and_its_subscription_is_kept() {
    let ((private, public), saved) = (key_pair("sns"), tempfile::tempdir().unwrap());
    let listener = cli(&format!("listen {TOPIC} --save"))
        .arg(saved.path())
        .secret(&public)
        .start();
    let run = |command: &str, body: Vec<u8>| {
        cli(&format!(
            "{command} http://{} {TOPIC} --body -",
            listener.address
        ))
        .secret(&private)
        .stdin(body)
    };
    let url = "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription";
    let confirmation =
        json!({ "Type": "SubscriptionConfirmation", "Token": "t", "SubscribeURL": url });
    run("send", confirmation.to_string().into()).exits(1);
    listener.wait_for_line("open its SubscribeURL yourself");
    let kept = std::fs::read_to_string(saved.path().join("000001.http")).unwrap();
    assert!(kept.contains(url));
    run("check", body_of(&vector("sns", "ok"))).exits(0);
}

#[test]
fn check_catches_a_receiver_that_only_looks_for_the_signature_in_the_body() {
    let (receiver, _) =
        Receiver::answering(
            |request| match request.body().starts_with(b"bt_signature=") {
                true => StatusCode::OK,
                false => StatusCode::BAD_REQUEST,
            },
        );
    cli(&format!(
        "check {} --scheme braintree --setting public_key=p --body -",
        receiver.url
    ))
    .stdin("<notification/>")
    .exits(1)
    .says("FAILED   tampered body")
    .says("FAILED   empty signature")
    .says("FAILED   truncated signature");
}

#[test]
fn listen_takes_the_public_path_of_a_scheme_that_signs_only_the_path() {
    let flags = "--scheme contentful --url https://example.com/public";
    let listener = cli(&format!("listen {flags}")).start();
    cli(&format!("send http://{}/inner {flags}", listener.address)).exits(0);
}
