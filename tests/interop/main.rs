//! The senders' own packages against us, in both directions and offline. `.ci/run` installs them.

mod apple_chain;
mod https;
#[path = "../support/mod.rs"]
mod support;
mod twilio_urls;
mod verdicts;

use std::{
    collections::HashMap,
    env,
    io::Write,
    process::{Command, Stdio},
};

use axum::{Router, routing::post};
use http::Request;
use serde_json::{Value, json};
use support::{wire::*, *};
use tower_webhook::{Key, Signer, Verifier, VerifyWebhookLayer, senders};

const EVENT: &str = "{\n  \"id\": \"evt_1\", \"note\": \"Zoë 日本語 🦀\"\n}\n";
const FORM: &str = "To=%2B15555550100&Body=Zo%C3%AB+a%26b&empty=&a=1";
const ORIGIN: &str = "https://example.com";

#[derive(Clone, Copy)]
enum Peer {
    Npm,
    PyPi,
}

impl Peer {
    fn run(self, job: Value) -> Value {
        self.run_script("peer", job)
    }

    fn run_script(self, name: &str, job: Value) -> Value {
        let (program, extension) = match self {
            Self::Npm => ("node".to_owned(), "mjs"),
            Self::PyPi => (env::var("PYTHON").unwrap_or("python3".to_owned()), "py"),
        };
        let mut child = Command::new(program)
            .arg(format!("tests/interop/{name}.{extension}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(job.to_string().as_bytes())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{name}: {:.500}", job.to_string());
        serde_json::from_slice(&output.stdout).unwrap()
    }

    async fn exchange(self, sdk: &str, body: &'static str) {
        let scheme = senders::by_id(sdk).unwrap().public_base_url(ORIGIN);
        let pair = (sdk == "standard_v2a").then(|| Signer::generate_key_pair(&scheme).unwrap());
        let (private, public) = pair.as_ref().map_or((SECRET, SECRET), |pair| {
            (pair.private_key(), pair.public_key())
        });
        let key = |text| {
            if pair.is_some() {
                Key::v2a(text, "ep_1")
            } else {
                Key::new(text)
            }
        };
        let layer =
            VerifyWebhookLayer::new(Verifier::for_scheme(scheme.clone(), [key(public)]).unwrap());
        let server = serve(
            Router::new()
                .route("/in", post(|body: String| async { body }))
                .route_layer(layer),
        )
        .await;
        let tampered = body.replace('1', "2");

        let ours = signed_by(
            &Signer::for_scheme(scheme, [key(private)]).unwrap(),
            "/in?n=1",
            body,
        );
        let url = format!("{ORIGIN}{}", ours.uri());
        let headers: HashMap<_, _> = ours
            .headers()
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
            .collect();
        for (body, accepted) in [(body, true), (&tampered, false)] {
            let job = json!({"sdk": sdk, "action": "verify", "key": public, "url": url, "headers": headers, "body": body});
            assert_eq!(self.run(job), accepted, "{sdk}");
        }

        let theirs = self
            .run(json!({"sdk": sdk, "action": "sign", "key": private, "url": url, "body": body}));
        let theirs: HashMap<String, String> = serde_json::from_value(theirs).unwrap();
        for (sent, expected) in [
            (body, (200, body)),
            (&tampered, (400, "no_matching_signature")),
        ] {
            let mut request = Request::post(ours.uri()).body(sent.to_owned()).unwrap();
            *request.headers_mut() = (&theirs).try_into().unwrap();
            assert_eq!(
                status_and_text(&send_to(server, request).await),
                expected,
                "{sdk}"
            );
        }

        if sdk.starts_with("standard") {
            let challenge = Signer::generate_secret().unwrap();
            let request = Request::post("/in")
                .header("webhook-challenge", &challenge)
                .body(String::new())
                .unwrap();
            let response = send_to(server, request).await;
            let response = response.headers()["webhook-challenge-response"]
                .to_str()
                .unwrap();
            let job = |action| json!({"sdk": sdk, "action": action, "key": public, "challenge": challenge, "response": response});
            assert_eq!(
                [self.run(job("answer")), self.run(job("check_answer"))],
                [json!(response), json!(true)]
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Node.js and the packages in tests/interop/package.json"]
async fn npm() {
    for sdk in ["standard", "standard_v2a", "svix", "stripe", "github"] {
        Peer::Npm.exchange(sdk, EVENT).await;
    }
}

#[tokio::test]
#[ignore = "needs Python (python3 or $PYTHON) and the packages in tests/interop/requirements.txt"]
async fn pypi() {
    for (sdk, body) in [
        ("standard", EVENT),
        ("standard_v2a", EVENT),
        ("slack", EVENT),
        ("twilio", EVENT),
        ("twilio", FORM),
    ] {
        Peer::PyPi.exchange(sdk, body).await;
    }
}
