//! The store down, hung, restarted or full.

use std::{error::Error, sync::Arc};

use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use tokio::sync::Semaphore;
use tower::{Layer, ServiceExt};
use tower_webhook::{
    inbox::{Inbox, Worker},
    store::SqlStore,
};

use crate::fixture::{
    Backend, Counter, LEASE, LONG, NAMESPACE, Running, answer, delivery, enqueue, eventually, ms,
    states, wait_for_states,
};

on_stores!([sqlite, postgres, redis]: dedupe_asks_for_a_retry_and_recovers, a_success_goes_out_though_completion_fails);
on_stores!([sqlite, postgres]: the_inbox_asks_for_a_retry_and_recovers, a_stall_costs_the_worker_no_attempt, a_hung_store_does_not_delay_a_shutdown);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Down,
    Hung,
    Full,
}

fn faults(backend: &Backend) -> &'static [Fault] {
    match backend.kind() {
        // A file cannot be down, and a full one has its own test.
        "sqlite" => &[Fault::Hung],
        _ => &[Fault::Down, Fault::Hung, Fault::Full],
    }
}

async fn during(backend: &mut Backend, fault: Fault, check: impl Future<Output = ()>) {
    let kind = backend.kind().to_owned();
    match (fault, kind.as_str()) {
        (Fault::Down, _) => {
            backend.daemon.as_mut().unwrap().crash();
            check.await;
            backend.daemon.as_mut().unwrap().start();
        }
        (Fault::Hung, "redis") => {
            backend.daemon.as_ref().unwrap().signal("STOP");
            check.await;
            backend.daemon.as_ref().unwrap().signal("CONT");
        }
        (Fault::Hung, _) => {
            let lock = if kind == "sqlite" {
                "BEGIN IMMEDIATE"
            } else {
                "BEGIN; LOCK tower_webhook_deliveries, tower_webhook_keys, tower_webhook_dedupe"
            };
            let _held = backend.sql(lock).await;
            check.await;
        }
        (Fault::Full, "redis") => {
            backend
                .redis_command::<()>(&["CONFIG", "SET", "maxmemory", "1"])
                .await;
            check.await;
            backend
                .redis_command::<()>(&["CONFIG", "SET", "maxmemory", "0"])
                .await;
        }
        (Fault::Full, _) => {
            // The error of a full disk, without filling one.
            backend
                .sql(
                    "CREATE FUNCTION no_room() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql;
                     CREATE TRIGGER no_room BEFORE INSERT ON tower_webhook_keys EXECUTE FUNCTION no_room();
                     CREATE TRIGGER no_room BEFORE INSERT ON tower_webhook_dedupe EXECUTE FUNCTION no_room()",
                )
                .await;
            check.await;
            backend.sql("DROP FUNCTION no_room CASCADE").await;
        }
    }
}

async fn dedupe_asks_for_a_retry_and_recovers(mut backend: Backend) {
    let (dedupe, runs) = (backend.dedupe().await.0, Counter::default());
    let patient = dedupe.layer(runs.handler(ms(0)));
    // A claim that timed out may still land, and then blocks its id for the lease.
    let hasty = dedupe
        .store_timeout(ms(200))
        .lease(ms(200))
        .layer(runs.handler(ms(0)));
    assert_eq!(
        answer(&patient, delivery("before", "")).await,
        "200 handled"
    );
    for &fault in faults(&backend) {
        let (id, before) = (format!("{fault:?}"), runs.get());
        during(&mut backend, fault, async {
            assert_eq!(
                answer(&hasty, delivery(&id, "")).await,
                "503 store_unavailable",
                "{id}"
            );
        })
        .await;
        assert_eq!(runs.get(), before, "{id}");
        eventually("it recovered", async || {
            answer(&patient, delivery(&id, "")).await == "200 handled"
        })
        .await;
        assert_eq!(
            answer(&patient, delivery("before", "")).await,
            "200",
            "{id}"
        );
    }
}

async fn a_success_goes_out_though_completion_fails(mut backend: Backend) {
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    let awaited = gate.clone();
    let handler = starts.handler(ms(0)).and_then(async move |response| {
        drop(awaited.acquire().await);
        Ok::<_, std::convert::Infallible>(response)
    });
    let service = backend.dedupe().await.0.store_timeout(LEASE).layer(handler);
    let first = service.clone();
    let answered = tokio::spawn(async move { answer(&first, delivery("a", "")).await });
    eventually("the handler started", async || starts.get() == 1).await;
    during(&mut backend, Fault::Hung, async {
        gate.add_permits(1);
        assert_eq!(answered.await.unwrap(), "200 handled");
    })
    .await;
    eventually("it was recorded", async || {
        answer(&service, delivery("a", "")).await == "200"
    })
    .await;
    assert_eq!(starts.get(), 1);
}

async fn a_stall_costs_the_worker_no_attempt(mut backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    for id in ["completed in the stall", "claimed in the stall"] {
        assert_eq!(answer(&inbox, delivery(id, "")).await, "200");
    }
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    let (counter, awaited, hasty) = (starts.clone(), gate.clone(), inbox.store_timeout(ms(100)));
    let worker = || {
        let (counter, awaited) = (counter.clone(), awaited.clone());
        let handler = move |_| {
            let awaited = awaited.clone();
            counter.add();
            async move { Ok(awaited.acquire().await.map(drop)?) }
        };
        Running::start(Worker::new(&hasty, handler).concurrency(1).max_attempts(1))
    };
    let mut workers = vec![worker()];
    eventually("the handler started", async || starts.get() == 1).await;
    during(&mut backend, Fault::Hung, async {
        workers.push(worker());
        gate.add_permits(2);
        tokio::time::sleep(ms(800)).await;
    })
    .await;
    wait_for_states(&store, [0, 0, 2, 0]).await;
    assert_eq!(starts.get(), 2);
}

async fn a_hung_store_does_not_delay_a_shutdown(mut backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, ["a"], |_| {}).await;
    let worker =
        Running::start(Worker::new(&inbox, |_| std::future::pending()).shutdown_grace(ms(100)));
    wait_for_states(&store, [0, 1, 0, 0]).await;
    during(&mut backend, Fault::Hung, async {
        // By now a claim is waiting for the store, with a minute's patience.
        tokio::time::sleep(ms(100)).await;
        tokio::time::timeout(ms(4500), worker.stop()).await.unwrap();
    })
    .await;
}

async fn the_inbox_asks_for_a_retry_and_recovers(mut backend: Backend) {
    let (patient, store) = backend.inbox().await;
    let hasty = patient.clone().store_timeout(ms(200));
    let _worker = Running::start(Worker::new(&patient, |_| async { Ok(()) }).lease(LEASE));
    let mut sent = 0;
    for &fault in faults(&backend) {
        let id = format!("{fault:?}");
        assert_eq!(
            answer(&patient, delivery(&format!("before {id}"), "")).await,
            "200"
        );
        during(&mut backend, fault, async {
            assert_eq!(
                answer(&hasty, delivery(&id, "")).await,
                "503 store_unavailable",
                "{id}"
            );
        })
        .await;
        eventually("it recovered", async || {
            answer(&patient, delivery(&id, "")).await == "200"
        })
        .await;
        sent += 2;
        wait_for_states(&store, [0, 0, sent, 0]).await;
    }
}

#[tokio::test]
async fn a_full_sqlite_file_acknowledges_only_what_it_holds_and_drains() {
    let backend = Backend::sqlite();
    let options: SqliteConnectOptions = backend.url.parse().unwrap();
    let options = options
        .create_if_missing(true)
        .pragma("max_page_count", "48");
    let pool = SqlitePoolOptions::new()
        .connect_with(options)
        .await
        .unwrap();
    let store = Arc::new(SqlStore::sqlite(pool).await.unwrap());
    let inbox = Inbox::new(store.clone(), NAMESPACE).store_timeout(LONG);
    let mut acknowledged = 0;
    while answer(&inbox, delivery(&acknowledged.to_string(), [0; 10_000])).await == "200" {
        acknowledged += 1;
        assert!(acknowledged < 20, "48 pages cannot hold this much");
    }
    assert!(acknowledged > 0);
    assert_eq!(states(&store).await, [acknowledged, 0, 0, 0]);
    let error = inbox.health().await.store.unwrap_err();
    assert!(
        error.to_string().contains("free some space") && error.source().is_some(),
        "{error}"
    );

    // The one that was refused is stored once there is room.
    let _worker = Running::start(Worker::new(&inbox, |_| async { Ok(()) }));
    wait_for_states(&store, [0, 0, acknowledged + 1, 0]).await;
}
