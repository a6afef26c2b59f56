//! The examples, as a user runs them.

mod support;

use http::Request;
use support::{
    process::{Server, example},
    wire::send_to,
    *,
};
use tower_webhook::Signer;

const SERVERS: [&str; 5] = ["axum", "hyper", "tenants", "tonic", "tower_stack"];

#[test]
fn quickstart_needs_no_set_up() {
    let output = example("quickstart")
        .env_remove("WEBHOOK_SECRET")
        .env_remove("ADDR")
        .output()
        .unwrap();
    let answers = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        answers.split_whitespace().collect::<Vec<_>>().join(" "),
        "good 200 received msg_1 tampered 400 no_matching_signature stale 400 timestamp_too_old oversized 413 body_too_large"
    );
}

#[test]
fn a_sender_of_ones_own_needs_only_the_public_api() {
    let answers = String::from_utf8(example("custom_sender").output().unwrap().stdout).unwrap();
    let answers: Vec<_> = answers
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        answers,
        [
            "good 200 from plaid by key current",
            "tampered 400 no_matching_signature",
            "forged 400 no_matching_signature",
            "stale 400 timestamp_too_old",
            "retired 400 no_matching_signature",
            "unknown 400 no_matching_signature",
        ]
    );
}

#[test]
fn a_missing_or_bad_secret_ends_each_server_with_a_message() {
    for name in SERVERS {
        for (output, message) in [
            (
                example(name).env_remove("WEBHOOK_SECRET").output().unwrap(),
                "error: set WEBHOOK_SECRET",
            ),
            (
                example(name)
                    .env("WEBHOOK_SECRET", "whsec_")
                    .output()
                    .unwrap(),
                "error: WEBHOOK_SECRET: the key is empty",
            ),
        ] {
            assert_eq!(output.status.code(), Some(2), "{name}");
            assert!(output.stderr.starts_with(message.as_bytes()), "{name}");
        }
    }
}

#[tokio::test]
async fn each_server_takes_a_delivery_and_refuses_a_forgery() {
    for name in SERVERS {
        let server = Server::start(&mut example(name));
        assert_eq!(
            send_to(server.address, signed(IKIFORM_TEST_EVENT))
                .await
                .status(),
            204,
            "{name}"
        );
        let forged = send_to(
            server.address,
            signed("").map(|_| IKIFORM_TEST_EVENT.to_owned()),
        )
        .await;
        assert_eq!(
            status_and_text(&forged),
            (400, "no_matching_signature"),
            "{name}"
        );
    }
}

#[tokio::test]
async fn the_axum_example_receives_ikiform_submissions() {
    let server = Server::start(&mut example("axum"));
    let event = |data: &str| {
        format!(r#"{{"id":"dlv_1","type":"submission.created","new":1,"data":{data}}}"#)
    };
    for (body, expected) in [
        (
            event(r#"{"submission_id":"sub\n1","fields":{"email":"a@b.example"},"new":1}"#),
            (204, ""),
        ),
        (event("{}"), (400, "invalid_payload")),
        ("x".repeat(300 * 1024), (400, "invalid_payload")),
        ("x".repeat(300 * 1024 + 1), (413, "body_too_large")),
    ] {
        assert_eq!(
            status_and_text(&send_to(server.address, signed(body)).await),
            expected
        );
    }
    assert!(
        server
            .wait_for_line("submission.created")
            .contains(r#"submission_id="sub\n1""#)
    );
}

#[tokio::test]
async fn the_tonic_example_takes_signed_calls_and_leaves_health_open() {
    use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

    let server = Server::start(&mut example("tonic"));
    let client = |secret| {
        example("tonic")
            .arg("client")
            .env("ADDR", server.address.to_string())
            .env("WEBHOOK_SECRET", secret)
            .output()
            .unwrap()
    };
    assert!(
        client(SECRET)
            .stdout
            .starts_with(br#"received "hello" as msg_"#)
    );
    assert!(
        String::from_utf8(client(OTHER_SECRET).stderr)
            .unwrap()
            .contains("no_matching_signature")
    );

    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", server.address))
        .unwrap()
        .connect_lazy();
    HealthClient::new(channel)
        .check(HealthCheckRequest::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn the_tenants_example_keeps_tenants_apart() {
    let server = Server::start(example("tenants").env("WEBHOOK_SECRET_ACME", OTHER_SECRET));
    for (path, status) in [
        ("/webhooks/acme", 204),
        ("/webhooks", 400),
        ("/webhooks/nobody", 400),
    ] {
        let request: Request<_> = signed_by(&Signer::new(OTHER_SECRET).unwrap(), path, "{}");
        assert_eq!(
            send_to(server.address, request).await.status(),
            status,
            "{path}"
        );
    }
    server.wait_for_line(r#"tenant="acme""#);
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn the_senders_example_has_a_scheme_for_each_route() {
    use tower_webhook::senders::{github, stripe};

    let server = Server::start(example("senders").envs([
        ("STRIPE_SECRET", SECRET),
        ("GITHUB_SECRET", "another"),
        ("SQUARE_SECRET", "a third"),
    ]));
    let signers = [(stripe(), SECRET), (github(), "another")]
        .map(|(scheme, key)| Signer::for_scheme(scheme, [key]).unwrap());
    for (route, statuses) in [
        ("stripe", [200, 400]),
        ("github", [400, 200]),
        ("square", [400, 400]),
    ] {
        for (signer, status) in signers.iter().zip(statuses) {
            let request = signed_by(signer, &format!("/webhooks/{route}"), r#"{"id":"evt_1"}"#);
            assert_eq!(
                send_to(server.address, request).await.status(),
                status,
                "{route}"
            );
        }
    }
    server.wait_for_line(r#"id="evt_1""#);

    let large = format!(
        r#"{{"action":"opened","text":"{}"}}"#,
        "x".repeat(3_000_000)
    );
    let request = signed_by(&signers[1], "/webhooks/github", large);
    assert_eq!(send_to(server.address, request).await.status(), 200);
    server.wait_for_line(r#"event.kind="opened""#);
}
