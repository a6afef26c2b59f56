//! What a running inbox tells its operators: outcomes, spans, health and logs.

use std::{fmt, sync::Arc};

use tower::Layer;
use tower_webhook::{
    dedupe::DedupeLayer,
    inbox::{Filter, Inbox, Job, JobError, Pause, State, Worker, Workers},
    store::MemoryStore,
};
use tracing::Instrument;

use crate::{
    fixture::{
        Backend, Counter, LONG, NAMESPACE, Notes, Running, answer, delivery, enqueue, eventually,
        id_of, listed, log::log_of, ms, noting, states,
    },
    support::with_header,
};

on_stores!([sqlite, postgres]: health_follows_the_store_and_the_worker);

#[tokio::test]
async fn the_callback_gets_every_outcome_with_its_error() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    enqueue(
        &store,
        ["error", "hang", "ok", "panic", "permanent"],
        |_| {},
    )
    .await;
    let worker = Worker::new(&inbox, |job: Job| async move {
        match &*id_of(&job) {
            "error" => Err(std::io::Error::other("refused").into()),
            "hang" => std::future::pending().await,
            "panic" => panic!("attempt {} broke", job.attempt),
            "permanent" => Err(JobError::permanent("hopeless")),
            _ => Ok(()),
        }
    });
    let reports = Notes::default();
    let noted = reports.clone();
    let worker = worker.on_outcome(move |report| {
        let error = report
            .error
            .map(|error| (error.to_string(), error.source().is::<std::io::Error>()));
        noted.add(format!(
            "{:?} {:?} {error:?} {}",
            report.delivery.body, report.outcome, report.is_dead
        ));
        panic!("the callback's own fault");
    });
    worker
        .deadline(ms(50))
        .backoff(LONG, LONG)
        .run_until_idle()
        .await;
    assert_eq!(
        reports.sorted(),
        [
            r#"b"error" Failed Some(("refused", true)) false"#,
            r#"b"hang" TimedOut Some(("handler_timeout", false)) false"#,
            r#"b"ok" Succeeded None false"#,
            r#"b"panic" Panicked Some(("handler_panicked: attempt 1 broke", false)) false"#,
            r#"b"permanent" Failed Some(("hopeless", false)) true"#,
        ]
    );
    assert_eq!(states(&store).await, [3, 0, 1, 1]);
}

async fn health_follows_the_store_and_the_worker(backend: Backend) {
    let (inbox, _) = backend.inbox().await;
    let health = inbox.health().await;
    assert!(health.store.is_ok() && !health.worker_is_alive && !health.is_ok());
    let worker = Running::start(Worker::new(&inbox.clone(), |_| async { Ok(()) }));
    eventually("it was healthy", async || inbox.health().await.is_ok()).await;

    backend
        .sql("ALTER TABLE tower_webhook_keys RENAME TO gone")
        .await;
    let health = inbox.health().await;
    assert!(health.store.is_err() && health.worker_is_alive && !health.is_ok());
    worker.stop().await;
    assert!(!inbox.health().await.worker_is_alive);
}

#[tokio::test]
async fn several_workers_start_stop_and_report_their_health_together() {
    let backend = Backend::sqlite();
    let ((inbox, store), ids) = (backend.inbox().await, Notes::default());
    let other = Inbox::new(store.clone(), "other").store_timeout(LONG);
    let workers = Workers::new([noting(&inbox, &ids), noting(&other, &ids)]);
    assert!(!workers.health().await.is_ok());
    let pause = Pause::new("other", Some("acme"));
    store.pause(&pause).await.unwrap();
    let until_done = async {
        answer(&inbox, delivery("a", "")).await;
        answer(&other, delivery("b", "")).await;
        eventually("both ran", async || ids.sorted() == ["a", "b"]).await;
        let health = workers.health().await;
        assert_eq!((health.is_ok(), health.pauses), (true, vec![pause]));
    };
    workers.run(until_done).await;
    assert!(!workers.health().await.worker_is_alive);
    assert_eq!(states(&store).await, [0, 0, 2, 0]);
}

#[tokio::test]
async fn a_jobs_span_names_the_delivery_and_shares_its_key_with_the_request() {
    let log = log_of(tracing::Level::DEBUG, async {
        let backend = Backend::sqlite();
        let (inbox, store) = backend.inbox().await;
        let request = with_header(delivery("msg_1", ""), "x-request-id", "r1");
        answer(&inbox, request)
            .instrument(tracing::info_span!("request"))
            .await;
        enqueue(&store, ["forged\nline"], |delivery| {
            delivery.tenant = Some("acme".into())
        })
        .await;
        let worker = Worker::new(&inbox, |_| async {
            tracing::info!("handled");
            Ok(())
        });
        worker.concurrency(1).run_until_idle().await;
    })
    .await;
    let key = tower_webhook::delivery::DeliveryKey::new(NAMESPACE, None, "msg_1");
    for expected in [
        format!("request:enqueue{{key={key}}}"),
        format!(r#" job{{namespace="test" key={key} id="msg_1" attempt=1 request_id="r1"}}: "#),
        r#"id="forged\nline" tenant="acme" attempt=1}: "#.to_owned(),
    ] {
        assert!(log.contains(&expected), "no {expected} in:\n{log}");
    }
    assert!(!log.contains(":job"), "{log}");
}

#[tokio::test]
async fn an_outage_logs_a_bounded_number_of_lines() {
    let started = std::time::Instant::now();
    let log = log_of(tracing::Level::INFO, async {
        let backend = Backend::sqlite();
        let (inbox, _) = backend.inbox().await;
        backend.sql("DROP TABLE tower_webhook_keys").await;
        let worker = Running::start(Worker::new(&inbox, |_| async { Ok(()) }).lease(ms(30)));
        for id in 0..200 {
            assert_eq!(
                answer(&inbox, delivery(&id.to_string(), "")).await,
                "503 store_unavailable"
            );
        }
        worker.stop().await;
    })
    .await;
    assert!(
        log.lines().count() as u64 <= 6 * (1 + started.elapsed().as_secs() / 5),
        "{log}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_memory_store_warns_once_and_only_when_it_forgets_early() {
    for (pause, warnings) in [(ms(0), 1), (2 * LONG, 0)] {
        let log = log_of(tracing::Level::WARN, async {
            let dedupe = DedupeLayer::new(Arc::new(MemoryStore::with_capacity(2)), NAMESPACE);
            let service = dedupe
                .retention(LONG)
                .layer(Counter::default().handler(ms(0)));
            for id in ["a", "b", "c", "d", "e"] {
                assert_eq!(answer(&service, delivery(id, "")).await, "200 handled");
                tokio::time::sleep(pause).await;
            }
        });
        assert_eq!(log.await.matches("is full").count(), warnings);
    }
}

#[tokio::test]
async fn every_death_is_logged_and_reported_even_if_its_error_panics() {
    #[derive(Debug)]
    struct Unprintable;
    impl std::error::Error for Unprintable {}
    impl fmt::Display for Unprintable {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            panic!("the error's own fault")
        }
    }

    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, ["hopeless", "unprintable"], |_| {}).await;
    let worker = Worker::new(&inbox, |job: Job| async move {
        match &*id_of(&job) {
            "hopeless" => Err(JobError::permanent("hopeless")),
            _ => Err(Unprintable.into()),
        }
    });
    let reports = Notes::default();
    let noted = reports.clone();
    let worker = worker.on_outcome(move |it| noted.add(format!("{:?} {}", it.outcome, it.is_dead)));
    let log = log_of(tracing::Level::ERROR, worker.run_until_idle()).await;
    assert_eq!(reports.sorted(), ["Failed true", "Panicked true"]);
    assert_eq!(log.matches("delivery is dead").count(), 2, "{log}");
    let dead = listed(&store, Filter::default().state(State::Dead)).await;
    let mut errors: Vec<_> = dead.into_iter().map(|it| it.error.unwrap()).collect();
    errors.sort();
    assert_eq!(errors, ["handler_panicked", "hopeless"]);
}
