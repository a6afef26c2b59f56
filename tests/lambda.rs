//! The Lambda example, as a process, against a stand-in for Lambda's runtime API.

mod support;

use std::{collections::HashMap, process::Stdio, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use support::{process::example, wire::serve, *};
use tokio::sync::{Mutex, mpsc};
use tower_webhook::Signer;

/// An API Gateway event whose headers sign `signed`, and that carries `sent`.
fn event(version: u8, signed: &[u8], sent: &[u8]) -> Value {
    // Two signatures, so that the list's commas and space must survive.
    let request = signed_by(
        &Signer::with_keys([OTHER_SECRET, SECRET]).unwrap(),
        "/",
        signed,
    );
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    let headers: HashMap<_, _> = headers.chain([("host", "example.com")]).collect();
    let text = str::from_utf8(sent).map(str::to_owned);
    let mut event = match version {
        1 => json!({
            "resource": "/webhooks", "path": "/webhooks", "httpMethod": "POST",
            "multiValueHeaders": headers.iter().map(|(name, value)| (name, [value])).collect::<HashMap<_, _>>(),
            "requestContext": { "stage": "live", "httpMethod": "POST", "identity": {}, "requestTimeEpoch": 0 },
        }),
        _ => json!({
            "version": "2.0", "routeKey": "POST /webhooks", "rawPath": "/webhooks", "rawQueryString": "",
            "requestContext": { "stage": "$default", "timeEpoch": 0, "http": { "method": "POST", "path": "/webhooks" } },
        }),
    };
    event["headers"] = json!(headers);
    event["isBase64Encoded"] = text.is_err().into();
    event["body"] = text.unwrap_or_else(|_| BASE64_STANDARD.encode(sent)).into();
    event
}

#[tokio::test]
async fn events_of_both_versions_are_verified() {
    let ((invoke, events), (respond, mut responses)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let events = Arc::new(Mutex::new(events));
    let next = async move || {
        let event: Option<Value> = events.lock().await.recv().await;
        (
            [
                ("lambda-runtime-aws-request-id", "1"),
                ("lambda-runtime-deadline-ms", "4000000000000"),
            ],
            Json(event),
        )
    };
    let answer = async move |body: String| {
        respond
            .send(serde_json::from_str::<Value>(&body).unwrap())
            .unwrap()
    };
    let runtime = Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/2018-06-01/runtime/invocation/1/{outcome}", post(answer));
    let _function = tokio::process::Command::from(example("lambda"))
        .env("AWS_LAMBDA_RUNTIME_API", serve(runtime).await.to_string())
        .envs([
            ("AWS_LAMBDA_FUNCTION_NAME", "test"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ])
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let (text, binary) = ("{\"name\":\"Zoë\"}\r\n".as_bytes(), &[0xff, 0, 1][..]);
    for version in [1, 2] {
        for (signed, sent, expected) in [
            (text, text, (200, "received 17 bytes")),
            (binary, binary, (200, "received 3 bytes")),
            (b"", b"", (200, "received 0 bytes")),
            (text, binary, (400, "no_matching_signature")),
        ] {
            invoke.send(event(version, signed, sent)).unwrap();
            let response = tokio::time::timeout(Duration::from_secs(30), responses.recv())
                .await
                .unwrap()
                .unwrap();
            assert_eq!(
                (&response["statusCode"], &response["body"]),
                (&json!(expected.0), &json!(expected.1)),
                "{version}: {response}"
            );
        }
    }
}
