use http::Request;
use tracing::instrument::WithSubscriber;

use crate::support::*;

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
        // While it is the only subscriber, tracing asks other tests' threads whether events are wanted.
        let _second_subscriber = tracing::Dispatch::new(tracing_subscriber::registry());
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(file.reopen().unwrap())
            .finish();
        send(&layer, request).with_subscriber(subscriber).await;
        let log = std::fs::read_to_string(file).unwrap();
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
    use tower_webhook::{Verifier, senders};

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
