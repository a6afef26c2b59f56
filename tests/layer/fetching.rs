//! Keys that are fetched, from a stand-in that is a tower service. No real host is contacted.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::join_all};
use http::{Request, Response};
use http_body_util::Full;
use serde_json::json;
use tower::service_fn;
use tower_webhook::{
    KeyPair, Signer, Verifier, VerifyWebhookLayer,
    middleware::BufferedBody,
    scheme::{ConfigErrorKind, Scheme},
    senders,
};

use crate::support::{
    presets::{TOPIC, key_pair},
    *,
};

const SNS: &str = "https://sns.eu-west-1.amazonaws.com";

/// A receiver, and the sender's host that it fetches from.
struct Setup {
    scheme: Scheme,
    pair: KeyPair,
    layer: VerifyWebhookLayer,
    host: Arc<Mutex<Host>>,
}

#[derive(Default)]
struct Host {
    status: u16,
    body: String,
    cache_control: &'static str,
    hangs: bool,
    asked: Vec<String>,
}

impl Setup {
    fn new(scheme: Scheme) -> Self {
        let pair = key_pair(&scheme);
        let host = Arc::new(Mutex::new(Host {
            status: 200,
            body: pair.public_key().into(),
            ..Host::default()
        }));
        let served = host.clone();
        let client = service_fn(move |request: Request<BufferedBody>| {
            let mut host = served.lock().unwrap();
            host.asked
                .push(format!("{} {}", request.method(), request.uri()));
            let response = Response::builder()
                .status(if request.uri().path().contains("unknown") {
                    404
                } else {
                    host.status
                })
                .header("cache-control", host.cache_control)
                .header("location", "https://elsewhere.example/key")
                .body(host.body.clone());
            let wait = if host.hangs {
                Duration::MAX
            } else {
                Duration::from_millis(1)
            };
            async move {
                tokio::time::sleep(wait).await;
                response
            }
        });
        let layer = VerifyWebhookLayer::new(Verifier::fetching(scheme.clone(), client).unwrap());
        Self {
            scheme,
            pair,
            layer,
            host,
        }
    }

    fn signed(&self, body: &str) -> Request<Full<Bytes>> {
        signed_by(
            &Signer::for_scheme(self.scheme.clone(), [self.pair.private_key()]).unwrap(),
            "/",
            body,
        )
    }

    async fn outcome(&self, request: Request<Full<Bytes>>) -> String {
        let response = send(&self.layer, request).await;
        let (status, text) = status_and_text(&response);
        handled(&response).map_or(format!("{status} {text}"), |_| "handled".into())
    }

    async fn deliver(&self, body: &str) -> String {
        self.outcome(self.signed(body)).await
    }

    fn asked(&self) -> Vec<String> {
        self.host.lock().unwrap().asked.clone()
    }
}

fn google() -> Scheme {
    senders::google_pubsub("https://example.com/push", "push@example.com")
}

fn notification(certificate: &str) -> String {
    json!({ "Type": "Notification", "SigningCertURL": certificate }).to_string()
}

/// `request` with another certificate's name, which is not signed.
fn with_certificate(request: &Request<Full<Bytes>>, name: &str) -> Request<Full<Bytes>> {
    with_header(
        request.clone(),
        "paypal-cert-url",
        &format!("https://api.paypal.com/v1/notifications/certs/{name}"),
    )
}

#[tokio::test]
async fn concurrent_deliveries_share_one_fetch_from_the_configured_host() {
    for (scheme, url) in [
        (
            senders::sns(TOPIC),
            format!("{SNS}/SimpleNotificationService-test.pem"),
        ),
        (
            senders::sns("arn:aws-cn:sns:cn-north-1:1:a"),
            "https://sns.cn-north-1.amazonaws.com.cn/SimpleNotificationService-test.pem".into(),
        ),
        (
            senders::sns("arn:aws-eusc:sns:eusc-de-east-1:1:a"),
            "https://sns.eusc-de-east-1.amazonaws.eu/SimpleNotificationService-test.pem".into(),
        ),
        (
            senders::paypal("WH1"),
            "https://api.paypal.com/v1/notifications/certs/CERT-test".into(),
        ),
        (
            senders::paypal("WH1").setting("environment", "Sandbox"),
            "https://api.sandbox.paypal.com/v1/notifications/certs/CERT-test".into(),
        ),
        (
            google(),
            "https://www.googleapis.com/oauth2/v3/certs".into(),
        ),
    ] {
        let setup = Setup::new(scheme);
        let request = setup.signed("{}");
        for _ in ["fetched", "cached"] {
            assert_eq!(
                join_all((0..20).map(|_| setup.outcome(request.clone()))).await,
                ["handled"; 20]
            );
        }
        assert_eq!(setup.asked(), [format!("GET {url}")]);
    }
}

#[tokio::test]
async fn the_account_and_the_url_are_checked_before_any_fetch() {
    let sns = Setup::new(senders::sns(TOPIC));
    let other_topic = json!({ "Type": "Notification", "TopicArn": TOPIC.replace("1234", "9999") });
    assert_eq!(
        sns.deliver(&other_topic.to_string()).await,
        "400 wrong_account"
    );
    for url in [
        "https://sns.us-east-1.amazonaws.com/SimpleNotificationService-a.pem",
        "https://sns.eu-west-1.amazonaws.com:8443/SimpleNotificationService-a.pem",
        "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-a?Action=X&.pem",
        "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-/../a.pem",
        "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-.pem",
    ] {
        assert_eq!(
            sns.deliver(&notification(url)).await,
            "400 no_matching_signature",
            "{url}"
        );
    }

    let (live, sandbox) = (
        Setup::new(senders::paypal("WH1")),
        Setup::new(senders::paypal("WH1").setting("environment", "sandbox")),
    );
    assert_eq!(
        live.outcome(sandbox.signed("{}")).await,
        "400 invalid_headers"
    );

    let (ours, theirs) = (
        Setup::new(google()),
        Setup::new(senders::google_pubsub(
            "https://example.com/push",
            "other@example.com",
        )),
    );
    assert_eq!(ours.outcome(theirs.signed("{}")).await, "400 wrong_account");
    assert!(
        [sns, live, ours]
            .iter()
            .all(|setup| setup.asked().is_empty())
    );
}

#[tokio::test]
async fn a_failed_fetch_asks_for_a_retry_and_is_not_remembered() {
    let setup = Setup::new(senders::sns(TOPIC));
    let (key, request) = (setup.pair.public_key(), setup.signed("{}"));
    let longest = format!("{key}{}", " ".repeat(64 * 1024 - key.len()));
    let too_long = format!("{longest} ");
    for (status, body) in [
        (500, key),
        (404, key),
        (302, key),
        (200, "<html>"),
        (200, ""),
        (200, &too_long),
        (200, &longest),
    ] {
        *setup.host.lock().unwrap() = Host {
            status,
            body: body.into(),
            ..Host::default()
        };
        let expected = if (status, body) == (200, &longest) {
            "handled"
        } else {
            "503 key_lookup_failed"
        };
        assert_eq!(setup.outcome(request.clone()).await, expected, "{status}");
        assert_eq!(setup.asked().len(), 1);
    }
}

#[tokio::test]
async fn a_fetch_that_hangs_ends_before_the_sender_gives_up() {
    let mut setup = Setup::new(senders::sns(TOPIC));
    setup.layer = setup.layer.deadline(Duration::MAX);
    setup.host.lock().unwrap().hangs = true;
    assert_eq!(setup.deliver("{}").await, "503 key_lookup_failed");
    setup.host.lock().unwrap().hangs = false;
    assert_eq!(setup.deliver("{}").await, "handled");
}

#[tokio::test]
async fn a_fetch_ends_with_the_last_request_that_waits_for_it() {
    let setup = Setup::new(senders::sns(TOPIC));
    let request = setup.signed("{}");
    let start = || {
        let mut outcome = Box::pin(setup.outcome(request.clone()));
        assert!(outcome.as_mut().now_or_never().is_none());
        outcome
    };
    drop(start());
    assert_eq!(setup.asked().len(), 1);

    let (first, second) = (start(), start());
    drop(first);
    assert_eq!(second.await, "handled");
    assert_eq!(setup.asked().len(), 2);
}

#[tokio::test]
async fn a_rotated_key_is_picked_up() {
    let mut google = Setup::new(google());
    let old = google.signed("{}");
    assert_eq!(google.outcome(old.clone()).await, "handled");
    google.pair = key_pair(&google.scheme);
    assert_eq!(google.deliver("{}").await, "400 no_matching_signature");
    google.host.lock().unwrap().body = google.pair.public_key().into();
    assert_eq!(google.deliver("{}").await, "handled");
    assert_eq!(google.outcome(old).await, "400 no_matching_signature");

    let mut sns = Setup::new(senders::sns(TOPIC));
    let old = sns.signed("{}");
    assert_eq!(sns.outcome(old.clone()).await, "handled");
    sns.pair = key_pair(&sns.scheme);
    sns.host.lock().unwrap().body = sns.pair.public_key().into();
    assert_eq!(
        sns.deliver(&notification(&format!(
            "{SNS}/SimpleNotificationService-new.pem"
        )))
        .await,
        "handled"
    );
    assert_eq!(sns.outcome(old).await, "handled");
}

#[tokio::test]
async fn made_up_certificates_do_not_block_a_real_one_after_a_restart() {
    let setup = Setup::new(senders::paypal("WH1"));
    let good = setup.signed("{}");
    for round in 0..5 {
        let made_up = (0..200).map(|number| format!("unknown-{round}-{number}"));
        let requests = made_up.chain([format!("real-{round}")]);
        let mut outcomes =
            join_all(requests.map(|name| setup.outcome(with_certificate(&good, &name)))).await;
        assert_eq!(outcomes.pop().unwrap(), "handled");
        assert_eq!(outcomes, ["503 key_lookup_failed"; 200]);
    }
}

#[tokio::test]
async fn a_flood_fills_only_so_many_fetches_and_costs_no_good_key() {
    let setup = Setup::new(senders::paypal("WH1"));
    setup.host.lock().unwrap().cache_control = "public, max-age=0";
    let good = setup.signed("{}");
    assert_eq!(setup.outcome(good.clone()).await, "handled");
    tokio::time::sleep(Duration::from_millis(1100)).await;

    setup.host.lock().unwrap().hangs = true;
    let made_up = |number| with_certificate(&good, &format!("unknown-{number}"));
    let mut flood: Vec<_> = (0..1000)
        .map(|it| Box::pin(setup.outcome(made_up(it))))
        .collect();
    flood.retain_mut(|outcome| outcome.now_or_never().is_none());
    assert_eq!((flood.len(), setup.asked().len()), (256, 257));

    // The good key is due to be fetched again. That needs no room, and its failure costs nothing.
    *setup.host.lock().unwrap() = Host {
        status: 500,
        ..Host::default()
    };
    for _ in 0..3 {
        assert_eq!(setup.outcome(good.clone()).await, "handled");
    }
    assert_eq!(setup.asked().len(), 1);
}

#[tokio::test]
async fn made_up_ids_fetch_a_key_set_at_most_once_a_second() {
    let mut setup = Setup::new(google());
    assert_eq!(setup.deliver("{}").await, "handled");
    setup.pair = key_pair(&setup.scheme);
    let unknown = setup.signed("{}");
    let started = std::time::Instant::now();
    for _ in 0..100 {
        assert!(setup.outcome(unknown.clone()).now_or_never().is_none());
    }
    assert!(setup.asked().len() == 1 || started.elapsed() > Duration::from_millis(500));
}

#[tokio::test]
async fn hanging_up_on_a_refresh_keeps_no_withdrawn_key_valid() {
    let setup = Setup::new(google());
    setup.host.lock().unwrap().cache_control = "max-age=1";
    let request = setup.signed("{}");
    assert_eq!(setup.outcome(request.clone()).await, "handled");
    setup.host.lock().unwrap().body = key_pair(&setup.scheme).public_key().into();
    tokio::time::sleep(Duration::from_millis(1100)).await;

    assert!(setup.outcome(request.clone()).now_or_never().is_none());
    // Nor does a request pass with the old key while another one's refresh is under way.
    let mut refreshing = Box::pin(setup.outcome(request.clone()));
    assert!(refreshing.as_mut().now_or_never().is_none());
    for expected in ["503 key_lookup_failed", "400 no_matching_signature"] {
        assert_eq!(setup.outcome(request.clone()).await, expected);
    }
}

#[tokio::test]
async fn a_key_that_its_sender_has_withdrawn_stops_working() {
    let setup = Setup::new(google());
    setup.host.lock().unwrap().cache_control = "max-age=1";
    assert_eq!(setup.deliver("{}").await, "handled");
    setup.host.lock().unwrap().body = key_pair(&setup.scheme).public_key().into();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(setup.deliver("{}").await, "400 no_matching_signature");
}

#[tokio::test]
async fn a_subscription_is_confirmed_only_when_verified_for_our_topic_at_its_host() {
    let url = format!("{SNS}/?Action=ConfirmSubscription&Token=t");
    let confirmation = |kind: &str, topic: &str, url: &str| {
        json!({ "Type": kind, "TopicArn": topic, "Token": "t", "SubscribeURL": url }).to_string()
    };
    let subscribe = |topic, url| confirmation("SubscriptionConfirmation", topic, url);
    let setup = Setup::new(senders::sns(&format!(
        "arn:aws:sns:eu-west-1:1:first, {TOPIC}"
    )));
    let forged = Setup::new(senders::sns(TOPIC)).signed(&subscribe(TOPIC, &url));

    assert_eq!(setup.outcome(forged).await, "400 no_matching_signature");
    assert_eq!(
        setup
            .deliver(&subscribe("arn:aws:sns:eu-west-1:9:theirs", &url))
            .await,
        "400 wrong_account"
    );
    for elsewhere in [
        "https://elsewhere.example/?a",
        &format!("{SNS}.elsewhere.example/?a"),
        &format!("{SNS}@elsewhere.example/?a"),
    ] {
        assert_eq!(
            setup
                .deliver(&confirmation("SubscriptionConfirmation", TOPIC, elsewhere))
                .await,
            "400 no_matching_signature"
        );
    }
    assert_eq!(
        setup
            .deliver(&confirmation("UnsubscribeConfirmation", TOPIC, &url))
            .await,
        "handled"
    );
    assert_eq!(setup.asked().len(), 1);

    assert_eq!(setup.deliver(&subscribe(TOPIC, &url)).await, "200 ");
    assert_eq!(setup.asked()[1..], [format!("GET {url}")]);
    setup.host.lock().unwrap().status = 500;
    assert_eq!(
        setup.deliver(&subscribe(TOPIC, &url)).await,
        "503 key_lookup_failed"
    );

    let offline = VerifyWebhookLayer::new(
        Verifier::for_scheme(setup.scheme.clone(), [setup.pair.public_key()]).unwrap(),
    );
    assert_eq!(
        status_and_text(&send(&offline, setup.signed(&subscribe(TOPIC, &url))).await),
        (400, "invalid_handshake")
    );
}

#[test]
fn only_a_configured_preset_with_published_keys_fetches() {
    let client =
        service_fn(async |_: Request<BufferedBody>| Response::builder().body(String::new()));
    let kind = |scheme| Verifier::fetching(scheme, client).unwrap_err().kind();
    assert_eq!(kind(senders::stripe()), ConfigErrorKind::InvalidScheme);
    assert_eq!(
        kind(senders::by_id("sns").unwrap()),
        ConfigErrorKind::InvalidSetting
    );
    for arn in [
        "orders",
        "arn:aws:sqs:eu-west-1:1:a",
        "arn:aws:sns:s3-us-west-2:1:a",
        "arn:aws:sns:a.example/:1:a",
        "arn:aws:sns:eu-west-1:1:*",
        &format!("{TOPIC}:subscription"),
    ] {
        assert_eq!(
            kind(senders::sns(arn)),
            ConfigErrorKind::InvalidSetting,
            "{arn}"
        );
    }
}

#[tokio::test]
async fn it_can_be_served_by_axum() {
    let setup = Setup::new(senders::sns(TOPIC));
    let app = axum::Router::new()
        .route("/", axum::routing::post(|| async {}))
        .route_layer(setup.layer.clone());
    assert_eq!(
        wire::send_to(wire::serve(app).await, setup.signed("{}"))
            .await
            .status(),
        200
    );
}

#[tokio::test]
async fn the_log_has_the_cause_of_a_failed_fetch() {
    let scheme = senders::sns(TOPIC);
    let request = Setup::new(scheme.clone()).signed("{}");
    let client = service_fn(async |_| Err::<Response<String>, _>("connection refused"));
    let layer = VerifyWebhookLayer::new(Verifier::fetching(scheme, client).unwrap());
    let response = send(&layer, request).await;
    let logged = response
        .extensions()
        .get::<tower_webhook::Rejection>()
        .unwrap()
        .to_string();
    assert!(logged.contains("connection refused"), "{logged}");
}

#[cfg(feature = "ecdsa")]
#[tokio::test]
async fn unsigned_requests_do_not_use_up_githubs_rate_limit() {
    for (status, real_gets) in [(200, "handled"), (403, "503 key_lookup_failed")] {
        let setup = Setup::new(senders::github_secret_scanning());
        let key = json!({ "key_identifier": "test", "key": setup.pair.public_key() });
        setup.host.lock().unwrap().body = json!({ "public_keys": [key] }).to_string();
        setup.host.lock().unwrap().status = status;
        let unknown = with_header(setup.signed("[]"), "github-public-key-identifier", "new");

        // It hangs up before the host has responded, so the response is older than the next request.
        assert!(setup.outcome(unknown.clone()).now_or_never().is_none());
        for _ in 0..20 {
            tokio::time::sleep(Duration::from_millis(3)).await;
            let outcome = setup.outcome(unknown.clone()).now_or_never();
            assert!(outcome.is_none_or(|it| it == "503 key_lookup_failed"));
        }
        assert_eq!(setup.deliver("[]").await, real_gets);
        let url = "GET https://api.github.com/meta/public_keys/secret_scanning";
        assert_eq!(setup.asked(), [url]);
    }
}

#[cfg(feature = "ecdsa")]
#[tokio::test]
async fn a_fetch_does_not_time_out_while_nothing_polls_it() {
    let mut setup = Setup::new(senders::github_secret_scanning());
    let key = json!({ "key_identifier": "test", "key": setup.pair.public_key() });
    let keys = json!({ "public_keys": [key] }).to_string();
    // Like hyper's client, it connects and then sends, each only when it is polled.
    let client = service_fn(move |_| {
        let keys = keys.clone();
        async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            tokio::time::sleep(Duration::from_millis(5)).await;
            Response::builder().body(keys)
        }
    });
    setup.layer =
        VerifyWebhookLayer::new(Verifier::fetching(setup.scheme.clone(), client).unwrap());
    assert!(setup.outcome(setup.signed("[]")).now_or_never().is_none());
    tokio::time::sleep(Duration::from_millis(5200)).await;
    assert_eq!(setup.deliver("[]").await, "handled");
}

#[tokio::test]
async fn a_fetch_that_was_left_long_ago_is_not_resumed() {
    let mut setup = Setup::new(google());
    let old = setup.signed("{}");
    assert!(setup.outcome(old.clone()).now_or_never().is_none());
    setup.pair = key_pair(&setup.scheme);
    setup.host.lock().unwrap().body = setup.pair.public_key().into();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(setup.deliver("{}").await, "handled");
    assert_eq!(setup.outcome(old).await, "400 no_matching_signature");
}
