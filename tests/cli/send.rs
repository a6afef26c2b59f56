//! `send`, against the example servers and receivers that record what they get.

use std::{
    net::TcpListener,
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::{Request, StatusCode};
use serde_json::Value;
use tower::{Layer, ServiceExt};
use tower_webhook::{Verifier, inbox::Inbox, senders, store::SqlStore};

use crate::{
    harness::{Receiver, cli, file, key_pair},
    support::{
        self, OTHER_SECRET, SECRET, presets,
        process::{Server, example},
        wire,
    },
};

#[test]
fn the_example_accepts_the_sample_and_refuses_another_key() {
    let server = Server::start(&mut example("hyper"));
    let send = || {
        cli(&format!(
            "send http://{}/webhooks --id msg_7",
            server.address
        ))
    };
    send()
        .exits(0)
        .says("the built-in sample")
        .says("204 No Content in ");
    server.wait_for_line("msg_7");
    send()
        .secret(OTHER_SECRET)
        .exits(1)
        .says("400 Bad Request")
        .says("| no_matching_signature");
}

#[test]
fn a_body_is_sent_byte_for_byte() {
    let (receiver, requests) = Receiver::answering(|_| ());
    for (body, content_type) in [
        (&b"\xef\xbb\xbf{ }\r\n"[..], "application/json"),
        (b"a=1&b=2\n", "application/x-www-form-urlencoded"),
        (b"\xff\x00", "application/octet-stream"),
    ] {
        let send = || {
            cli(&format!(
                "send {} -H x-mine:1 -H content-length:1 --body",
                receiver.url
            ))
        };
        send().arg("-").stdin(body).exits(0);
        send().arg(file(body).path()).exits(0);
        for request in [(); 2].map(|()| requests.recv().unwrap()) {
            assert_eq!(request.body(), body);
            assert_eq!(request.headers()["content-type"], content_type);
            assert_eq!(request.headers()["x-mine"], "1");
            support::verifier().verify(request.headers(), body).unwrap();
        }
    }
}

#[test]
fn id_repeats_a_delivery_wherever_the_scheme_keeps_it() {
    let (receiver, requests) = Receiver::answering(|_| ());
    for scheme in ["standard", "github", "stripe", "pagerduty"] {
        let verifier = Verifier::for_scheme(senders::by_id(scheme).unwrap(), [SECRET]).unwrap();
        let [first, again, fresh, other] = ["--id evt_1", "--id evt_1", "", ""].map(|id| {
            cli(&format!("send {} --scheme {scheme} {id}", receiver.url)).exits(0);
            let (head, body) = requests.recv().unwrap().into_parts();
            (
                verifier
                    .verify(&head.headers, &body)
                    .unwrap()
                    .id_in(&body)
                    .unwrap()
                    .into_owned(),
                body,
            )
        });
        assert_eq!(first.0, "evt_1");
        assert_eq!(first, again);
        assert_ne!(fresh.0, other.0);
    }
    cli(&format!(
        "send {} --scheme stripe --id evt_1 --body -",
        receiver.url
    ))
    .stdin("{}")
    .exits(2)
    .says("leave out --id");
}

#[test]
fn signed_urls_and_methods_are_the_ones_given() {
    const PUBLIC: &str = "https://example.com/hook";
    let (receiver, requests) = Receiver::answering(|_| ());
    let send = |scheme: &str, flags: &str, body: &str| {
        cli(&format!(
            "send {}?a=1 --scheme {scheme} --url {PUBLIC} {flags}",
            receiver.url
        ))
        .stdin(body)
        .exits(0);
        let (head, body) = requests.recv().unwrap().into_parts();
        let verifier =
            Verifier::for_scheme(senders::by_id(scheme).unwrap().public_url(PUBLIC), [SECRET]);
        verifier.unwrap().verify_request(&head, &body).unwrap();
        (head, body)
    };
    let (head, body) = send("twilio", "", "");
    assert!(head.uri == "/webhooks?a=1" && body.starts_with(b"Body="));
    assert!(
        send("twilio", "--body -", "{}")
            .0
            .uri
            .query()
            .unwrap()
            .starts_with("a=1&bodySHA256=")
    );
    let (head, body) = send("twilio", "--method get", "");
    assert!(head.method == "GET" && body.is_empty());
    assert_eq!(send("hubspot", "--method PUT", "").0.method, "PUT");
}

#[test]
fn linears_time_is_set_in_the_sample_but_not_in_a_body() {
    let (receiver, requests) = Receiver::answering(|_| StatusCode::BAD_REQUEST);
    let send = |flags: &str| cli(&format!("send {} --scheme linear {flags}", receiver.url));
    send("").exits(1).omits("note");
    assert!(serde_json::from_slice::<Value>(requests.recv().unwrap().body()).unwrap()["webhookTimestamp"].is_u64());
    send("--body -")
        .stdin("{}")
        .exits(1)
        .says("its webhookTimestamp must be the present time");
    assert_eq!(requests.recv().unwrap().body(), "{}");
}

#[test]
fn an_answer_stays_text_and_is_cut() {
    let (receiver, _) = Receiver::answering(|_| {
        "\x1b[2J\u{9b}\u{202e}\"é\"\n200 OK\n".to_owned() + &"x".repeat(1 << 20)
    });
    let run = cli(&format!("send {}", receiver.url)).exits(0);
    let run = run
        .says("  | \\u{1b}[2J\\u{9b}\\u{202e}\"é\"\n  | 200 OK\n")
        .says("cut after");
    assert!(run.text.len() < 40_000);
}

#[test]
fn a_redirect_is_not_followed() {
    let (receiver, requests) =
        Receiver::answering(|_| (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved")]));
    cli(&format!("send {}", receiver.url))
        .exits(1)
        .says("do not follow this redirect to /moved");
    assert_eq!(requests.try_iter().count(), 1);
}

#[test]
fn a_silent_receiver_times_out_and_loopback_takes_no_proxy() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", silent.local_addr().unwrap());
    cli(&format!("send {silent} --timeout 1"))
        .exits(1)
        .says("no response: none within 1 s");

    let (receiver, _) = Receiver::answering(|_| ());
    let send = cli(&format!("send {} --timeout 5", receiver.url));
    send.env("ALL_PROXY", silent).env("NO_PROXY", "").exits(0);
}

/// Each capture is stale, and was signed with another key than the one that `send` gets.
#[test]
fn a_capture_of_any_preset_is_signed_anew_under_its_id() {
    let (receiver, requests) = Receiver::answering(|_| ());
    let long_ago = support::at(1_600_000_000);
    for id in [
        "adyen",
        "app_store",
        "braintree",
        "contentful",
        "github",
        "linear",
        "mailgun",
        "mercadopago",
        "microsoft_graph",
        "sns",
        "standard",
        "stripe",
        "svix",
        "twilio",
        "zulip",
    ] {
        let scheme = presets::configured(senders::by_id(id).unwrap());
        let event = Request::post("/in?data.id=7").header("x-topic", "paid");
        let event = event
            .body(presets::event(long_ago, "in production"))
            .unwrap();
        let (old_signer, old_verifier) = presets::ends_of(scheme.clone());
        let old = old_signer.sign_delivery(event, "msg_7", long_ago).unwrap();
        let head = wire::raw_head(&old, "accept-encoding: br");
        let capture = [head.as_bytes(), old.body()].concat();
        let (old_head, old_body) = old.into_parts();
        let old = old_verifier
            .clock(move || long_ago)
            .verify_request(&old_head, &old_body);

        let (signing, verifying) = presets::keys_for(&scheme);
        let settings = match id {
            "app_store" => {
                "--setting bundle_id=1 --setting environment=Production --setting app_apple_id=1"
                    .into()
            }
            "braintree" => "--setting public_key=1".into(),
            "sns" => format!("--setting topic_arn={}", presets::TOPIC),
            _ => String::new(),
        };
        cli(&format!(
            "send {} - --scheme {id} --url {} {settings}",
            receiver.url,
            presets::PUBLIC_URL
        ))
        .secret(signing.expose_text().unwrap())
        .stdin(capture)
        .exits(0);

        let (head, body) = requests.recv().unwrap().into_parts();
        let verifier = Verifier::for_scheme(scheme, [verifying]).unwrap();
        let verified = verifier.verify_request(&head, &body).expect(id);
        assert_eq!(verified.id_in(&body), old.unwrap().id_in(&old_body), "{id}");
        assert_eq!(head.headers["x-topic"], "paid");
        assert!(head.uri.query().unwrap().starts_with("data.id=7"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_inbox_show_prints_is_sent_with_the_exact_body() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("inbox.db").display());
    let store = Arc::new(SqlStore::connect(&url).await.unwrap());
    let inbox =
        support::layer().layer(Inbox::new(store, "test").store_timeout(Duration::from_mins(1)));
    let large = "x".repeat(100_000);
    let bodies = [
        &b"{\n  \"a\": \"\\t\"\n\n}"[..],
        b"{}\n",
        b"{\t}\n",
        b"\xff\r\n",
        b"",
        large.as_bytes(),
    ];
    for (number, body) in bodies.into_iter().enumerate() {
        let id = format!("msg_{number}");
        let mut request = support::signed(body);
        *request.headers_mut() = support::signer()
            .sign(&id, SystemTime::now(), body)
            .unwrap();
        assert_eq!(inbox.clone().oneshot(request).await.unwrap().status(), 200);
        let shown = cli(&format!("inbox show {id}"))
            .env("DATABASE_URL", &url)
            .exits(0)
            .text;

        tokio::task::block_in_place(|| {
            let (receiver, requests) = Receiver::answering(|_| ());
            for shown in [shown.clone(), shown.replace('\n', "\r\n")] {
                cli(&format!("send {} -", receiver.url))
                    .stdin(shown)
                    .exits(0);
                let request = requests.recv().unwrap();
                let verified = support::verifier().verify(request.headers(), request.body());
                assert_eq!(
                    (verified.unwrap().id(), &request.body()[..]),
                    (Some(&*id), body)
                );
            }
            let cut = shown.rsplit_once(" bytes:").unwrap().0.to_owned() + " bytes:\n  | cut off";
            cli(&format!("send {} -", receiver.url))
                .stdin(cut)
                .exits(2)
                .says("give it with --body");
        });
    }
}

#[test]
fn a_capture_loses_its_credentials_and_its_damage_is_named() {
    let (receiver, requests) = Receiver::answering(|_| ());
    cli(&format!("send {} -", receiver.url))
        .stdin(
            "POST /\nAuthorization: Bearer production\ncookie: a=b\ncontent-length: 50\n\n{\"cut",
        )
        .exits(0)
        .says("note: content-length says 50 bytes");
    let headers = requests.recv().unwrap().into_parts().0.headers;
    assert!(!headers.contains_key("authorization") && !headers.contains_key("cookie"));

    let send = || cli(&format!("send {} - --curl", receiver.url));
    send()
        .stdin("POST /\ncontent-length: 50\n\n{\"cut")
        .exits(0)
        .says("# content-length says 50 bytes");
    send()
        .stdin(
            r#"{"headers":{"content-type":"Application/X-WWW-Form-Urlencoded"},"body":{"a":"b"}}"#,
        )
        .exits(2)
        .says("lacks the exact body");
    send()
        .stdin(r#"{"headers":{"content-type":"application/vnd.platform+json"},"body":{"a":"b"}}"#)
        .exits(0);
}

#[test]
fn a_body_gets_its_senders_content_type() {
    let (receiver, requests) = Receiver::answering(|_| ());
    let flags = format!("--scheme sns --setting topic_arn={}", presets::TOPIC);
    cli(&format!("send {} {flags}", receiver.url))
        .secret(&key_pair("sns").0)
        .exits(0);
    assert_eq!(
        requests.recv().unwrap().headers()["content-type"],
        "text/plain; charset=UTF-8"
    );
}

#[test]
fn check_takes_mailguns_forms() {
    let part = |name| format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n\r\n");
    let multipart = ["timestamp", "token", "signature"].map(part).concat() + "--b--\r\n";
    let receiver = cli("listen --scheme mailgun").start();
    for body in ["subject=hi\n", &multipart] {
        let check = cli(&format!(
            "check http://{} --scheme mailgun --body -",
            receiver.address
        ));
        check.stdin(body).exits(0).says("passed");
    }
}
