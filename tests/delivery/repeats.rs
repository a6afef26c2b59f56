//! What each preset counts as a repeat, and how it is answered.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use axum::{Router, body::Body, routing::post};
use http::{Request, Response, StatusCode};
use tower::ServiceExt;
use tower_webhook::{
    Reason, Rejection, Signer, VerifyWebhookLayer,
    dedupe::DedupeLayer,
    scheme::{Encoding, EventKey, Scheme},
    senders,
    store::MemoryStore,
};

use crate::support::{presets::ends_of, *};

/// A route behind dedupe whose handler answers 202, which no acknowledgement does.
struct Endpoint(Signer, Router);

impl Endpoint {
    fn new(scheme: Scheme) -> Self {
        let (signer, verifier) = ends_of(scheme);
        let app = Router::new()
            .route("/", post(|| async { StatusCode::ACCEPTED }))
            .route_layer(DedupeLayer::new(Arc::new(MemoryStore::default()), "test"))
            .route_layer(VerifyWebhookLayer::new(verifier));
        Self(signer, app)
    }

    async fn send(&self, id: &str, body: &str) -> Response<bytes::Bytes> {
        let request = Request::post("/").body(body.to_owned()).unwrap();
        let request = self
            .0
            .sign_delivery(request, id, SystemTime::now())
            .unwrap();
        let response = self
            .1
            .clone()
            .oneshot(request.map(Body::from))
            .await
            .unwrap();
        assert!(response.status().is_success(), "{response:?}");
        collected(response).await
    }

    async fn runs(&self, id: &str, body: &str) -> bool {
        self.send(id, body).await.status() == StatusCode::ACCEPTED
    }
}

#[tokio::test]
async fn a_retry_is_merged_and_another_event_is_not() {
    for (id, event, retry) in [
        (
            "adyen",
            r#"{"eventCode":"ISSUER_COMMENTS","additionalData":{"issuerComments":"N"}}"#,
            None,
        ),
        (
            "adyen",
            r#"{"eventCode":"CAPTURE","reason":"Transaction Recaptured","eventDate":"N"}"#,
            None,
        ),
        (
            "adyen",
            r#"{"eventCode":"CAPTURE","pspReference":"N","eventDate":"7"}"#,
            Some(("7", "8")),
        ),
        (
            "adyen",
            r#"{"eventCode":"AUTHORISATION","pspReference":"N","eventDate":"7"}"#,
            Some(("7", "8")),
        ),
        ("google_pubsub", r#"{"unwrapped":N}"#, None),
        ("mailgun", "subject=a&token=N", None),
        ("teams", r#"{"timestamp":"N"}"#, None),
        ("vonage", r#"{"status":"N"}"#, None),
        ("zulip", r#"{"message":{"id":N}}"#, None),
        ("calendly", r#"{"created_at":"N"}"#, None),
        ("discord", r#"{"type":2,"id":"N"}"#, None),
        (
            "docusign",
            r#"{"retryCount":0,"generatedDateTime":"N"}"#,
            Some((":0", ":1")),
        ),
        (
            "hubspot",
            r#"[{"occurredAt":N,"attemptNumber":0},{"attemptNumber": 0}]"#,
            Some(("0}", "10}")),
        ),
        (
            "line",
            r#"{"events":[{"webhookEventId":"N","deliveryContext":{"isRedelivery":false}}]}"#,
            Some(("false", "true")),
        ),
        ("meta", r#"{"entry":[{"time":N}]}"#, None),
        ("sendgrid", r#"[{"sg_event_id":"N"}]"#, None),
        ("sentry", r#"{"data":{"error":{"event_id":"N"}}}"#, None),
        (
            "telnyx",
            r#"{"data":{"id":"N"},"meta":{"attempt":7}}"#,
            Some(("7", "8")),
        ),
        ("typeform", r#"{"event_id":"N","try":7}"#, Some(("7", "8"))),
        (
            "xero",
            r#"{"events":[{}],"firstEventSequence":N,"entropy":"abc"}"#,
            Some(("abc", "def")),
        ),
        ("zoom", r#"{"event_ts":N}"#, None),
    ] {
        // Discord and SendGrid have features of their own.
        let Some(scheme) = senders::by_id(id) else {
            continue;
        };
        let endpoint = Endpoint::new(scheme);
        let [first, second] = ["1", "2"].map(|number| {
            event
                .replace("\"N\"", &format!("\"{number}\""))
                .replace("=N", &format!("={number}"))
                .replace(":N", &format!(":{number}"))
        });
        let retry = retry.map_or(first.clone(), |(from, to)| first.replace(from, to));
        let mut runs = Vec::new();
        for body in [&first, &first, &retry, &second] {
            runs.push(endpoint.runs("unused", body).await);
        }
        assert_eq!(runs, [true, false, false, true], "{id}");
    }
}

#[tokio::test]
async fn equal_bodies_that_name_no_event_all_run() {
    for (id, body) in [
        ("dropbox", r#"{"list_folder":{"accounts":["dbid:1"]}}"#),
        ("woocommerce", r#"{"id":1}"#),
        ("lemonsqueezy", r#"{"data":{"id":"1"}}"#),
        ("teams", r#"{"text":"hi"}"#),
        (
            "sentry",
            r#"{"action":"resolved","data":{"issue":{"title":"\"event_id\": is missing"}}}"#,
        ),
        ("hubspot", r#"{"email":"occurredAt"}"#),
        ("slack", "command=%2Fdeploy"),
        ("zoom", ""),
    ] {
        let endpoint = Endpoint::new(senders::by_id(id).unwrap());
        assert!(
            endpoint.runs("unused", body).await && endpoint.runs("unused", body).await,
            "{id}"
        );
    }
}

#[tokio::test]
async fn linears_retry_is_merged_whether_or_not_it_keeps_its_time() {
    let endpoint = Endpoint::new(senders::linear());
    let event = |issue: u8, age: u64| {
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - Duration::from_secs(age);
        format!(
            r#"{{"data":{{"id":{issue}}},"webhookTimestamp":{},"webhookId":"w"}}"#,
            time.as_millis()
        )
    };
    let first = event(1, 60 + 7 * 3600);
    let mut runs = Vec::new();
    for (id, body) in [
        ("a", &first),
        ("a", &first),
        ("a", &event(1, 0)),
        ("a", &event(2, 0)),
        ("b", &first),
    ] {
        runs.push(endpoint.runs(id, body).await);
    }
    assert_eq!(runs, [true, false, false, true, true]);
}

#[tokio::test]
async fn a_scheme_of_ones_own_declares_the_same() {
    let acme = Scheme::new("acme", "x-signature", Encoding::Hex).id_header("x-id");
    let by_body = Endpoint::new(
        acme.clone()
            .event_key(EventKey::Body)
            .acknowledgement(StatusCode::OK, "thanks")
            .into(),
    );
    assert!(by_body.runs("a", "{}").await);
    assert_eq!(
        status_and_text(&by_body.send("b", "{}").await),
        (200, "thanks")
    );
    let by_nothing = Endpoint::new(acme.event_key(EventKey::Nothing).into());
    assert!(by_nothing.runs("a", "{}").await && by_nothing.runs("a", "{}").await);
}

#[tokio::test]
async fn a_repeat_is_acknowledged_as_its_sender_asks() {
    for (id, status) in [
        ("supabase", 204),
        ("discord", 204),
        ("meta", 200),
        ("standard", 200),
    ] {
        let Some(scheme) = senders::by_id(id) else {
            continue;
        };
        let endpoint = Endpoint::new(scheme);
        assert!(endpoint.runs("a", "{}").await);
        let response = endpoint.send("a", "{}").await;
        assert_eq!(status_and_text(&response), (status, ""), "{id}");
        assert_eq!(
            response.headers().contains_key("content-type"),
            status == 200
        );
    }
}

#[tokio::test]
async fn dedupe_refuses_with_the_layers_rejection() {
    let dedupe = DedupeLayer::new(Arc::new(MemoryStore::default()), "test");
    dedupe.drain().await;
    let custom = layer().on_rejection(|it| {
        Response::builder()
            .status(it.status())
            .body(format!("no: {}", it.reason()))
            .unwrap()
    });
    for (layer, text) in [(layer(), "shutting_down"), (custom, "no: shutting_down")] {
        let app = Router::new()
            .route("/webhooks", post(|| async {}))
            .route_layer(dedupe.clone())
            .route_layer(layer);
        let response = collected(app.oneshot(signed("{}")).await.unwrap()).await;
        assert_eq!(status_and_text(&response), (503, text));
        assert!(!response.headers().contains_key("retry-after"));
        assert_eq!(
            response.extensions().get().map(Rejection::reason),
            Some(Reason::ShuttingDown)
        );
    }
}
