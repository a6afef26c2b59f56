//! `check`, against the example servers and receivers with one flaw each.

use std::{
    collections::HashSet,
    io::Write,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::Value;
use tower_webhook::{Reason, Verifier, senders};

use crate::{
    harness::{Receiver, Run, cli},
    support::{
        self, OTHER_SECRET, SECRET,
        process::{Server, example},
    },
};

type Accepts = fn(&Request<Bytes>) -> bool;

fn status(is_accepted: bool) -> StatusCode {
    if is_accepted {
        StatusCode::OK
    } else {
        StatusCode::UNAUTHORIZED
    }
}

fn reason(request: &Request<Bytes>) -> Option<Reason> {
    support::verifier()
        .verify(request.headers(), request.body())
        .err()
        .map(|rejection| rejection.reason())
}

/// The names of the deliveries that got `grade`.
fn graded<'a>(run: &'a Run, grade: &str) -> Vec<&'a str> {
    run.text
        .lines()
        .filter(|line| line.starts_with(grade))
        .map(|line| line[9..29].trim())
        .collect()
}

#[test]
fn the_examples_pass() {
    let secrets = ["STRIPE_SECRET", "GITHUB_SECRET", "SQUARE_SECRET"].map(|name| (name, SECRET));
    for (name, path, scheme, passes) in [
        ("axum", "", "standard", 11),
        ("hyper", "", "standard", 11),
        ("senders", "/stripe", "stripe", 12),
        ("senders", "/github", "github", 9),
    ] {
        let server = Server::start(example(name).envs(secrets));
        let check = || {
            cli(&format!(
                "check http://{}/webhooks{path} --scheme {scheme}",
                server.address
            ))
        };
        assert_eq!(graded(&check().exits(0).says("passed"), "ok").len(), passes);
        let run = check()
            .secret(OTHER_SECRET)
            .exits(1)
            .says("no_matching_signature")
            .says("stopped");
        assert_eq!(run.text.lines().count(), 2);
    }
}

#[test]
fn each_flaw_fails_its_own_line() {
    fn compares_a_prefix(request: &Request<Bytes>) -> bool {
        let text = |name: &str| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap())
        };
        let Some(time) = text("webhook-timestamp") else {
            return false;
        };
        let time = support::at(time.parse().unwrap());
        let expected = support::signer()
            .sign(text("webhook-id").unwrap(), time, request.body())
            .unwrap();
        let is_prefix = |sent: &str| {
            expected["webhook-signature"]
                .to_str()
                .unwrap()
                .starts_with(sent)
        };
        reason(request) != Some(Reason::TimestampTooOld)
            && reason(request) != Some(Reason::TimestampTooNew)
            && text("webhook-signature").is_some_and(is_prefix)
    }
    let flaws: [(Accepts, &[&str]); 7] = [
        (
            |request| {
                reason(request).is_none() || !request.headers().contains_key("webhook-timestamp")
            },
            &["no headers at all"],
        ),
        (
            |request| {
                let json: Value = serde_json::from_slice(request.body()).unwrap();
                support::verifier()
                    .verify(request.headers(), json.to_string())
                    .is_ok()
            },
            &["good delivery again"],
        ),
        (
            |request| matches!(reason(request), None | Some(Reason::TimestampTooOld)),
            &["stale time"],
        ),
        (
            |request| matches!(reason(request), None | Some(Reason::TimestampTooNew)),
            &["future time"],
        ),
        (
            |request| {
                reason(request).is_none() || !request.headers().contains_key("webhook-signature")
            },
            &["missing signature", "no headers at all"],
        ),
        (
            compares_a_prefix,
            &["empty signature", "label alone", "truncated signature"],
        ),
        (
            |request| matches!(reason(request), None | Some(Reason::NoMatchingSignature)),
            &[
                "tampered body",
                "wrong key",
                "label alone",
                "truncated signature",
            ],
        ),
    ];
    for (accepts, failures) in flaws {
        let (receiver, _) = Receiver::answering(move |request| status(accepts(request)));
        assert_eq!(
            graded(&cli(&format!("check {}", receiver.url)).exits(1), "FAILED"),
            failures
        );
    }
}

#[test]
fn other_answers_are_no_proper_refusals() {
    for code in [302, 404, 405, 409, 429, 500, 503] {
        let answer = move |request: &Request<Bytes>| {
            reason(request).map_or(StatusCode::OK, |_| code.try_into().unwrap())
        };
        let (receiver, _) = Receiver::answering(answer);
        let run = cli(&format!("check {}", receiver.url))
            .exits(1)
            .says("no proper rejection");
        assert_eq!(graded(&run, "UNCLEAR").len(), 9, "{code}");
    }
}

#[test]
fn a_dropped_connection_is_no_proper_refusal() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut first, _) = listener.accept().unwrap();
        first.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        listener.incoming().take(10).for_each(drop);
    });
    let run = cli(&format!("check http://{address}/"))
        .exits(1)
        .says("no response, which is no proper rejection");
    assert_eq!(graded(&run, "UNCLEAR").len(), 9);
}

#[test]
fn refusing_everything_after_the_first_does_not_pass() {
    let is_first = Arc::new(AtomicBool::new(true));
    let (receiver, _) =
        Receiver::answering(move |_| status(is_first.swap(false, Ordering::Relaxed)));
    assert_eq!(
        graded(&cli(&format!("check {}", receiver.url)).exits(1), "FAILED"),
        ["good delivery again"]
    );
}

#[test]
fn no_delivery_looks_like_a_duplicate_or_is_malformed() {
    let own = r#"{"id":"evt_1","n":12345678901234567890123}"#;
    for (scheme, flags, body) in [
        ("standard", "", ""),
        ("github", "--body -", own),
        ("github", "--body -", &format!("[{own}]")),
        ("stripe", "--body -", own),
        ("pagerduty", "", ""),
        ("linear", "--body -", own),
    ] {
        let (receiver, requests) = Receiver::answering(|_| ());
        cli(&format!("check {} --scheme {scheme} {flags}", receiver.url))
            .stdin(body)
            .exits(1);
        let summary = senders::by_id(scheme).unwrap().summary();
        let (mut ids, mut bodies) = (HashSet::new(), HashSet::new());
        for request in requests.try_iter() {
            let json: Value = serde_json::from_slice(request.body()).unwrap();
            let id = match summary.id_in_body {
                Some(path) => path
                    .split('.')
                    .fold(&json, |json, name| &json[name])
                    .as_str()
                    .unwrap(),
                None => request
                    .headers()
                    .get(summary.id_header.as_ref().unwrap())
                    .map_or("none", |id| id.to_str().unwrap()),
            };
            assert!(
                ids.insert(id.to_owned()) && bodies.insert(request.body().clone()),
                "{scheme}"
            );
            assert_eq!(
                str::from_utf8(request.body())
                    .unwrap()
                    .contains(":12345678901234567890123"),
                !body.is_empty()
            );
        }
        assert!(ids.len() >= 8);
    }
}

#[test]
fn a_damaged_signature_keeps_its_timestamp_and_a_bad_time_its_signature() {
    let (receiver, requests) = Receiver::answering(|_| ());
    cli(&format!("check {} --scheme stripe", receiver.url)).exits(1);
    let requests: Vec<_> = requests.try_iter().collect();
    let verifier = Verifier::for_scheme(senders::stripe(), [SECRET]).unwrap();
    for damaged in &requests[5..7] {
        assert_eq!(
            verifier
                .verify(damaged.headers(), damaged.body())
                .unwrap_err()
                .reason(),
            Reason::NoMatchingSignature
        );
    }
    for untimely in &requests[7..9] {
        verifier
            .clone()
            .tolerance(Duration::from_hours(1))
            .verify(untimely.headers(), untimely.body())
            .unwrap();
    }
}

#[test]
fn forms_opaque_bodies_and_gets_are_checked_too() {
    let listener = cli("listen --scheme twilio").start();
    let check = |flags: &str| {
        cli(&format!(
            "check http://{} --scheme twilio {flags}",
            listener.address
        ))
    };
    for body in ["Body=hi\n", "{}", "plain text"] {
        check("--body -")
            .stdin(body)
            .exits(0)
            .says("ok       tampered body");
    }
    check("--method GET")
        .exits(0)
        .says("skipped  tampered body");
}

#[test]
fn a_status_that_the_sender_demands_is_mentioned() {
    let verifier = Verifier::for_scheme(senders::xero(), [SECRET]).unwrap();
    let (receiver, _) = Receiver::answering(move |request| {
        verifier
            .verify(request.headers(), request.body())
            .map(drop)
            .map_err(|_| StatusCode::FORBIDDEN)
    });
    cli(&format!("check {} --scheme xero", receiver.url))
        .exits(0)
        .says("though xero asks for 401");
}

#[test]
fn a_body_keeps_its_layout_and_any_body_becomes_unique() {
    for (body, kept) in [
        (
            "{\n  \"z\": 1,\n  \"id\": 2,\n  \"a\": 3\n}",
            "\n  \"z\": 1,\n  \"id\": \"msg_",
        ),
        ("<a>1</a>", "<a>1</a>"),
    ] {
        let (receiver, requests) = Receiver::answering(|_| ());
        cli(&format!("check {} --scheme stripe --body -", receiver.url))
            .stdin(body)
            .exits(1);
        let requests: Vec<_> = requests.try_iter().collect();
        let bodies: HashSet<_> = requests
            .iter()
            .map(|request| str::from_utf8(request.body()).unwrap())
            .collect();
        assert!(
            bodies.len() == 12 && bodies.iter().all(|body| body.contains(kept)),
            "{bodies:?}"
        );
        let timestamp_alone = requests[9].headers()["stripe-signature"].to_str().unwrap();
        timestamp_alone
            .strip_prefix("t=")
            .unwrap()
            .parse::<u64>()
            .unwrap();
    }
}
