//! What the layer answers, and when it runs the handler.

use std::{io, sync::Arc};

use axum::{Router, routing::post_service};
use futures_util::future::join_all;
use http::{Request, Response, Version};
use tokio::{sync::Semaphore, time::sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Verified, delivery::DeliveryKey, middleware::BufferedBody};

use crate::{
    fixture::{
        Backend, Counter, Handler, LEASE, NAMESPACE, answer, delivery, eventually, ms, summary,
    },
    support::{collected, layer, wire},
};

on_stores!([memory, sqlite, postgres, redis]:
    concurrent_duplicates_run_once,
    the_retry_runs_after_any_failure,
    a_handler_outlives_its_sender_and_its_first_lease,
    an_id_runs_again_once_forgotten_or_expired,
);

async fn concurrent_duplicates_run_once(backend: Backend) {
    let runs = Counter::default();
    let service = backend.dedupe().await.0.layer(runs.handler(ms(50)));
    let answers = join_all((0..32).map(|_| answer(&service, delivery("a", "")))).await;
    let others = answers
        .iter()
        .filter(|answer| ["200", "503 in_progress"].contains(&answer.as_str()));
    assert_eq!((runs.get(), others.count()), (1, 31), "{answers:?}");
    assert_eq!(answer(&service, delivery("a", "")).await, "200");
    assert_eq!(runs.get(), 1);
}

/// Each way to fail, as a delivery's id, and what the sender is told.
const FAILURES: [(&str, &str); 6] = [
    ("302", "302"),
    ("422", "422"),
    ("500", "500"),
    ("error", "error"),
    ("panic", "500 handler_panicked"),
    ("hang", "503 handler_timeout"),
];

fn id_of(request: &Request<BufferedBody>) -> String {
    request
        .extensions()
        .get()
        .and_then(Verified::id)
        .unwrap()
        .to_owned()
}

/// Fails as the id says, unless the body is `retry`.
fn failing_handler() -> Handler<io::Error> {
    Handler::new(service_fn(|request: Request<BufferedBody>| async {
        match (
            id_of(&request).as_str(),
            &request.into_body().into_bytes()[..],
        ) {
            (_, b"retry") => Ok(Response::new("handled".into())),
            ("error", _) => Err(io::Error::other("it failed")),
            ("panic", _) => panic!("the handler's own fault"),
            ("hang", _) => std::future::pending().await,
            (status, _) => Ok(Response::builder().status(status).body("".into()).unwrap()),
        }
    }))
}

async fn the_retry_runs_after_any_failure(backend: Backend) {
    let (dedupe, _) = backend.dedupe().await;
    for (failure, told) in FAILURES {
        let first = if failure == "hang" {
            dedupe.clone().deadline(ms(50))
        } else {
            dedupe.clone()
        };
        assert_eq!(
            answer(&first.layer(failing_handler()), delivery(failure, "")).await,
            told
        );
        let service = dedupe.layer(failing_handler());
        assert_eq!(
            answer(&service, delivery(failure, "retry")).await,
            "200 handled",
            "{failure}"
        );
        assert_eq!(
            answer(&service, delivery(failure, "retry")).await,
            "200",
            "{failure}"
        );
    }
}

#[tokio::test]
async fn a_2xx_is_done_only_once_its_body_has_ended_well() {
    let runs = Counter::default();
    let counted = runs.clone();
    let service = layer().layer(
        Backend::memory()
            .dedupe()
            .await
            .0
            .layer(service_fn(move |_| {
                let last = match counted.add() {
                    0 => Err(io::Error::other("the stream broke")),
                    _ => Ok("led"),
                };
                let body =
                    axum::body::Body::from_stream(futures_util::stream::iter([Ok("hand"), last]));
                std::future::ready(Ok::<_, io::Error>(Response::new(body)))
            })),
    );
    let send = async || {
        let response = service.clone().oneshot(delivery("a", "")).await.unwrap();
        let (head, body) = response.into_parts();
        let body = http_body_util::BodyExt::collect(body).await.unwrap();
        (head.status.as_u16(), body.to_bytes())
    };
    assert_eq!(send().await, (500, "handler_failed".into()));
    assert_eq!(send().await, (200, "handled".into()));
    assert_eq!((send().await, runs.get()), ((200, "".into()), 2));
}

async fn a_handler_outlives_its_sender_and_its_first_lease(backend: Backend) {
    let (dedupe, _) = backend.dedupe().await;
    let over = async |version: Version| {
        let (starts, runs) = (Counter::default(), Counter::default());
        let counted = starts.clone();
        let handler = runs.handler(LEASE + ms(500)).map_request(move |request| {
            counted.add();
            request
        });
        let service = layer().layer(dedupe.clone().lease(LEASE).layer(handler));
        let address = wire::serve(Router::new().route("/webhooks", post_service(service))).await;
        let send = || {
            let mut request = delivery(&format!("{version:?}").replace('.', "_"), "");
            *request.version_mut() = version;
            wire::send_to(address, request)
        };
        tokio::select! {
            _ = send() => panic!("the handler is slower than this"),
            () = eventually("the handler started", async || starts.get() == 1) => {}
        }
        eventually("a repeat was acknowledged", async || {
            sleep(ms(100)).await;
            let response = send().await;
            if summary(&response) == "200" {
                return true;
            }
            assert_eq!(summary(&response), "503 in_progress");
            assert!(!response.headers().contains_key("retry-after"));
            false
        })
        .await;
        assert_eq!((starts.get(), runs.get()), (1, 1), "{version:?}");
    };
    tokio::join!(over(Version::HTTP_11), over(Version::HTTP_2));
}

async fn an_id_runs_again_once_forgotten_or_expired(backend: Backend) {
    let (dedupe, store) = backend.dedupe().await;
    let handler = Counter::default().handler(ms(0));
    let forever = dedupe
        .clone()
        .retention(std::time::Duration::MAX)
        .layer(handler.clone());
    let key = DeliveryKey::new(NAMESPACE, None, "a");
    assert_eq!(store.forget(key).await, Ok(false));
    assert_eq!(answer(&forever, delivery("a", "")).await, "200 handled");
    assert_eq!(store.forget(key).await, Ok(true));

    let briefly = dedupe.retention(ms(50)).layer(handler);
    assert_eq!(answer(&briefly, delivery("a", "")).await, "200 handled");
    sleep(ms(60)).await;
    assert_eq!(answer(&briefly, delivery("a", "")).await, "200 handled");
}

#[tokio::test]
async fn without_verification_nothing_runs_and_nothing_is_stored() {
    let (backend, runs) = (Backend::sqlite(), Counter::default());
    let wrong_order = backend
        .dedupe()
        .await
        .0
        .layer(layer().layer(runs.handler(ms(0))));
    let response = wrong_order.oneshot(delivery("a", "")).await.unwrap();
    assert_eq!(
        (summary(&collected(response).await).as_str(), runs.get()),
        ("500 not_verified", 0)
    );

    let (inbox, store) = backend.inbox().await;
    let response = inbox.oneshot(delivery("a", "")).await.unwrap();
    assert_eq!(summary(&collected(response).await), "500 not_verified");
    assert_eq!(store.counts().await, Ok(vec![]));
}

#[tokio::test]
async fn the_limit_and_a_drain_count_handlers_whose_sender_has_left() {
    let dedupe = Backend::memory().dedupe().await.0.concurrency(1);
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    let (counted, awaited) = (starts.clone(), gate.clone());
    let service = dedupe.layer(service_fn(move |_| {
        counted.add();
        let passed = awaited.clone().acquire_owned();
        async { passed.await.map(|_| Response::new(String::new())) }
    }));
    tokio::select! {
        _ = answer(&service, delivery("a", "")) => panic!("the gate is shut"),
        () = eventually("the handler started", async || starts.get() == 1) => {}
    }
    assert_eq!(answer(&service, delivery("b", "")).await, "503 overloaded");
    assert!(tokio::time::timeout(ms(50), dedupe.drain()).await.is_err());
    gate.add_permits(1);
    dedupe.drain().await;
    assert_eq!(
        answer(&service, delivery("b", "")).await,
        "503 shutting_down"
    );
    assert_eq!(starts.get(), 1);
}

#[tokio::test]
async fn the_handler_runs_in_the_span_of_its_request() {
    use tracing::{Instrument, Span};
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let service = Backend::memory()
        .dedupe()
        .await
        .0
        .layer(service_fn(|_| async {
            let span = Span::current()
                .metadata()
                .map_or("none", |span| span.name());
            Ok::<_, io::Error>(Response::new(span.to_owned()))
        }));
    let answered = answer(&service, delivery("a", "")).instrument(tracing::info_span!("request"));
    assert_eq!(answered.await, "200 request");
}

#[tokio::test(start_paused = true)]
async fn by_default_a_delivery_is_remembered_for_a_week() {
    let (dedupe, _) = Backend::memory().dedupe().await;
    let service = dedupe.layer(Counter::default().handler(ms(0)));
    for (hours, expected) in [(0, "200 handled"), (7 * 24 - 1, "200"), (2, "200 handled")] {
        sleep(ms(hours * 3_600_000)).await;
        assert_eq!(answer(&service, delivery("a", "")).await, expected);
    }
}
