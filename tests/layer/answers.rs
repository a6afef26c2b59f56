//! What a refused sender gets, and in which order the checks decide it.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use tower_webhook::{Reason, Rejection};

use crate::support::{body::*, *};

#[tokio::test]
async fn a_refusal_is_its_reason_in_plain_text() {
    let response = send(&layer(), Request::new(String::new())).await;
    assert_eq!(status_and_text(&response), (400, "missing_headers"));
    assert_eq!(
        response.headers()["content-type"],
        "text/plain; charset=utf-8"
    );
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    assert!(!response.headers().contains_key("retry-after"));
    assert_eq!(
        response.extensions().get::<Rejection>().unwrap().reason(),
        Reason::MissingHeaders
    );
}

#[tokio::test]
async fn the_first_reason_stands() {
    let failing = |first: &'static str| {
        streamed(stream::iter([
            Ok(first.into()),
            Err(io::Error::other("reset")),
        ]))
    };
    let stale = |body| with_header(signed("").map(|_| body), "webhook-timestamp", "1");
    for (request, expected) in [
        (
            stale(in_frames("far too long", 1)),
            (400, "timestamp_too_old"),
        ),
        (stale(failing("")), (400, "timestamp_too_old")),
        (
            signed("").map(|_| failing("123456789")),
            (413, "body_too_large"),
        ),
        (signed("1").map(|_| failing("1")), (400, "body_unreadable")),
        (
            signed("1").map(|_| in_frames("2", 1)),
            (400, "no_matching_signature"),
        ),
    ] {
        assert_eq!(
            status_and_text(&send(&layer().max_body_size(8), request).await),
            expected
        );
    }
}

#[tokio::test]
async fn the_default_cap_is_one_mib_inclusive_whether_declared_or_counted() {
    for (len, status) in [(1 << 20, 200), ((1 << 20) + 1, 413)] {
        let body = vec![b'x'; len];
        assert_eq!(send(&layer(), signed(&body)).await.status(), status);
        assert_eq!(
            send(&layer(), signed(&body).map(|_| in_frames(&body, 4096)))
                .await
                .status(),
            status
        );
    }
}

#[tokio::test]
async fn a_refused_body_is_drained_up_to_twice_the_cap() {
    for (fresh, headers, read) in [
        (false, &[][..], 21),
        (true, &[], 21),
        (true, &[("content-length", "20")], 21),
        (true, &[("content-length", "21")], 0),
        (false, &[("content-length", "1125899906842624")], 0),
        (false, &[("expect", "100-Continue")], 0),
        (
            true,
            &[("expect", "100-continue"), ("content-length", "11")],
            0,
        ),
        (
            true,
            &[("expect", "100-continue"), ("content-length", "10")],
            21,
        ),
    ] {
        let count = Arc::new(AtomicUsize::new(0));
        let counter = count.clone();
        let endless = streamed(stream::repeat_with(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(Bytes::from("x"))
        }));
        let mut request = signed("").map(|_| endless);
        for (name, value) in headers
            .iter()
            .chain((!fresh).then_some(&("webhook-timestamp", "1")))
        {
            request = with_header(request, name, value);
        }
        let response = send(&layer().max_body_size(10), request).await;
        assert_eq!(
            status_and_text(&response).1,
            if fresh {
                "body_too_large"
            } else {
                "timestamp_too_old"
            }
        );
        assert_eq!(count.load(Ordering::Relaxed), read, "{headers:?}");
    }
}

#[tokio::test]
async fn one_deadline_covers_the_whole_body() {
    use futures_util::StreamExt;
    use tokio::time::{Duration, Instant, sleep};

    let deadline = Duration::from_millis(100);
    let trickle = || {
        streamed(stream::repeat(()).then(move |()| async move {
            sleep(deadline / 4).await;
            Ok(Bytes::from("x"))
        }))
    };
    for (request, expected) in [
        (
            signed("").map(|_| stalling_after("x")),
            (408, "body_timeout"),
        ),
        (signed("").map(|_| trickle()), (408, "body_timeout")),
        (Request::new(trickle()), (400, "missing_headers")),
    ] {
        let started = Instant::now();
        let response = send(&layer().deadline(deadline), request).await;
        assert_eq!(status_and_text(&response), expected);
        assert!(started.elapsed() >= deadline);
    }
    assert!(format!("{:?}", layer()).contains("deadline: 15s"));
}

#[tokio::test]
async fn the_user_can_answer_instead() {
    let layer = layer().on_rejection(|rejection| {
        Response::builder()
            .status(403)
            .body(format!("no: {}", rejection.reason()))
            .unwrap()
    });
    let response = send(&layer, Request::new(String::new())).await;
    assert_eq!(status_and_text(&response), (403, "no: missing_headers"));
    assert!(response.extensions().get::<Rejection>().is_some());
}

#[tokio::test]
async fn the_users_503_gets_the_schemes_retry_after() {
    let scheme =
        tower_webhook::scheme::Scheme::standard().retry_after(std::time::Duration::from_secs(5));
    let verifier = tower_webhook::Verifier::for_scheme(scheme, [SECRET]).unwrap();
    let layer = tower_webhook::VerifyWebhookLayer::new(verifier)
        .on_rejection(|_| Response::builder().status(503).body("").unwrap());
    assert_eq!(
        send(&layer, Request::new(String::new())).await.headers()["retry-after"],
        "5"
    );
}

/// A server sends `100 Continue` when the body is first polled.
#[tokio::test]
async fn a_waiting_client_is_not_asked_for_a_small_body_that_would_be_refused() {
    let unsent = streamed(stream::poll_fn(|_| panic!("the body was asked for")));
    let stale = with_header(signed("{}"), "webhook-timestamp", "1");
    let request = with_header(stale, "expect", "100-continue");
    let response = send(
        &layer(),
        request.map(|_| http_body_util::Limited::new(unsent, 2)),
    )
    .await;
    assert_eq!(status_and_text(&response), (400, "timestamp_too_old"));
}
