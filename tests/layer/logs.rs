use axum::{Extension, Router, body::Body, routing::post};
use bytes::Bytes;
use http::Request;
use tower::ServiceExt;
use tower_webhook::{Tenant, Verified, Verifier, VerifyWebhookLayer, scheme::Scheme};
use tracing::instrument::WithSubscriber;

use crate::support::*;

async fn log_of(work: impl Future) -> String {
    // While it is the only subscriber, tracing asks other tests' threads whether events are wanted.
    let _second_subscriber = tracing::Dispatch::new(tracing_subscriber::registry());
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(file.reopen().unwrap());
    work.with_subscriber(subscriber.finish()).await;
    std::fs::read_to_string(file).unwrap()
}

#[tokio::test]
async fn each_refusal_is_one_event_with_what_an_operator_needs() {
    let expected_signature = signed("private body").headers()["webhook-signature"]
        .to_str()
        .unwrap()[3..]
        .to_owned();
    let layer = layer().max_body_size(20);
    let minutes_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(1000);
    let mut stale = signed("");
    *stale.headers_mut() = signer().sign("msg_1", minutes_ago, "").unwrap();
    for (request, expected) in [
        (
            Request::default(),
            "the webhook-signature header is missing or empty reason=\"missing_headers\" scheme=\"standard\" status=400",
        ),
        (stale, "the timestamp is 100"),
        (signed([0; 25]), "at least 25 bytes, and the cap is 20"),
        (
            with_header(signed("private body"), "webhook-signature", "v1,AAAA"),
            "no_matching_signature",
        ),
        (signed("private body"), ""),
    ] {
        let log = log_of(send(&layer, request)).await;
        assert_eq!(
            log.lines().count(),
            usize::from(!expected.is_empty()),
            "{log}"
        );
        assert!(log.contains(expected), "{log}");
        assert!(
            [&SECRET[6..20], &expected_signature, "private"]
                .iter()
                .all(|secret| !log.contains(secret))
        );
    }
}

#[cfg(feature = "senders")]
#[test]
fn a_tolerance_that_can_have_no_effect_is_logged() {
    use tower_webhook::senders;

    let _second_subscriber = tracing::Dispatch::new(tracing_subscriber::registry());
    for (scheme, warnings) in [(senders::github(), 1), (senders::stripe(), 0)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(file.reopen().unwrap());
        let verifier = Verifier::for_scheme(scheme, [SECRET]).unwrap();
        tracing::subscriber::with_default(subscriber.finish(), || {
            verifier.tolerance(std::time::Duration::ZERO)
        });
        let log = std::fs::read_to_string(file).unwrap();
        assert_eq!(log.matches("signs no time").count(), warnings);
    }
}

#[tokio::test]
async fn a_refusal_says_whose_it_is_and_never_shows_the_path() {
    let find = |_: &_| async { Ok::<_, String>(Some(Tenant::new("acme", [OTHER_SECRET]))) };
    let layer = VerifyWebhookLayer::new(Verifier::per_tenant(Scheme::standard(), find).unwrap());
    let layer = layer.name("billing");
    let request = || with_header(signed_by(&signer(), "/s3cret", "{}"), "webhook-id", "msg_7");

    let log = log_of(send(&layer, request())).await;
    let fields = r#"layer="billing" scheme="standard" tenant="acme" id="msg_7" status=400"#;
    assert!(log.contains(fields) && !log.contains("s3cret"), "{log}");

    let mut hostile = request();
    let id = [b"\" status=200\t\x9b".as_slice(), &[b'x'; 4000]].concat();
    hostile
        .headers_mut()
        .insert("webhook-id", id.try_into().unwrap());
    let log = log_of(send(&layer, hostile)).await;
    assert!(log.contains(r#"id="\\\" status=200\\t\\x9bxxx"#), "{log}");
    assert!(log.is_ascii() && log.len() < 500, "{log}");
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn a_refusal_shows_an_id_that_is_in_the_body() {
    let ends = || presets::ends_of(tower_webhook::senders::stripe());
    let request = signed_by(&ends().0, "/", r#"{"id":"evt_9"}"#);
    let log = log_of(send(&VerifyWebhookLayer::new(ends().1), request)).await;
    assert!(log.contains(r#"id="evt_9""#), "{log}");
}

#[tokio::test]
async fn verified_has_no_second_limit_and_one_in_the_handler_is_logged() {
    let app = Router::new()
        .route("/bytes", post(async |_: Bytes| {}))
        .route(
            "/verified",
            post(async |it: Extension<Verified>| it.body().len().to_string()),
        )
        .route_layer(layer().max_body_size(25 << 20).name("code"));
    for (path, status, text, warnings) in [
        ("/verified", 200, "3000000", 0),
        ("/bytes", 413, "Failed", 1),
    ] {
        let request = signed_by(&signer(), path, vec![0; 3_000_000]).map(Body::new);
        let log = log_of(async {
            let response = collected(app.clone().oneshot(request).await.unwrap()).await;
            assert_eq!(response.status(), status);
            assert!(response.body().starts_with(text.as_bytes()));
        })
        .await;
        assert_eq!(
            log.matches(r#"no limit of its own layer="code""#).count(),
            warnings,
            "{log}"
        );
    }
}

#[cfg(feature = "metrics")]
#[test]
fn metrics_tell_layers_and_keys_apart() {
    use metrics_exporter_prometheus::PrometheusBuilder;
    use tower_webhook::Key;

    let keys = [
        Key::new(OTHER_SECRET).named("new"),
        Key::new(SECRET).named("old"),
    ];
    let layer = VerifyWebhookLayer::new(Verifier::with_keys(keys).unwrap());
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        futures_executor::block_on(async {
            send(&layer.clone().name("billing"), signed("{}")).await;
            send(
                &layer.name("connect"),
                Request::<http_body_util::Full<Bytes>>::default(),
            )
            .await;
        })
    });
    let page = recorder.handle().render();
    let mut series: Vec<_> = page.lines().filter(|it| it.starts_with("tower_")).collect();
    series.sort();
    assert_eq!(
        series,
        [
            r#"tower_webhook_deliveries_total{layer="billing",scheme="standard",outcome="accepted"} 1"#,
            r#"tower_webhook_deliveries_total{layer="connect",scheme="standard",outcome="missing_headers"} 1"#,
            r#"tower_webhook_key_matches_total{layer="billing",scheme="standard",key="old"} 1"#,
        ]
    );
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn the_log_has_a_tenants_real_fault_and_the_response_does_not() {
    let lookup = |_: &_| async { Ok::<_, String>(Some(Tenant::new("acme", ["key"]))) };
    let verifier = Verifier::per_tenant(tower_webhook::senders::zulip(), lookup).unwrap();
    let layer = VerifyWebhookLayer::new(verifier);
    let log = log_of(async {
        let response = send(&layer, Request::new(String::from("{}"))).await;
        assert_eq!(status_and_text(&response), (400, "no_matching_signature"));
        let rejection = response.extensions().get::<tower_webhook::Rejection>();
        assert!(rejection.unwrap().is_bare_mismatch());
    });
    assert!(log.await.contains("the body does not have one token"));
}

#[cfg(all(feature = "senders", feature = "metrics"))]
#[test]
fn a_tenants_delivery_counts_under_its_own_scheme() {
    use tower_webhook::{Signer, senders};

    let lookup = |_: &_| async {
        Ok::<_, String>(Some(Tenant::new("acme", ["key"]).scheme(senders::github())))
    };
    let verifier =
        Verifier::per_tenant_among([senders::zulip(), senders::github()], lookup).unwrap();
    let request = signed_by(
        &Signer::for_scheme(senders::github(), ["key"]).unwrap(),
        "/",
        "{}",
    );
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        futures_executor::block_on(send(&VerifyWebhookLayer::new(verifier), request))
    });
    assert!(
        recorder
            .handle()
            .render()
            .contains(r#"scheme="github",outcome="accepted""#)
    );
}
