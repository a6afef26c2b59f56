//! The inbox and its worker on one database.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Extension,
    routing::{post, post_service},
};
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::Semaphore;
use tower_webhook::{
    Verified,
    delivery::DeliveryKey,
    inbox::{Delivery, Due, Inbox, InboxStore, State, Worker},
};

use crate::{
    database::Database,
    median, report,
    senders::{BODY, send, serve},
};

const SENDERS: usize = 64;

pub(crate) async fn run(name: &str, [small, large]: [Database; 2]) {
    println!("{name}");
    beside_the_baseline(&small).await;
    crate::dedupe::run(small.store.clone()).await;

    small.reset_to_finished(10_000).await;
    large.reset_to_finished(1_000_000).await;
    let mut rounds = Vec::new();
    for _ in 0..500 {
        rounds.push([
            enqueue_and_claim(&large).await,
            enqueue_and_claim(&small).await,
        ]);
    }
    report(
        "enqueue and claim, µs",
        ["1,000,000 finished rows", "10,000"],
        &rounds,
    );
}

async fn beside_the_baseline(database: &Database) {
    let inbox = Inbox::new(database.store.clone(), "bench");
    let ours = serve(post_service(inbox.clone())).await;
    let pool = database.clone();
    let baseline = serve(post(
        |Extension(verified): Extension<Verified>, body: Bytes| async move {
            match pool.insert_baseline(verified.id().unwrap(), &body).await {
                true => StatusCode::OK,
                false => StatusCode::SERVICE_UNAVAILABLE,
            }
        },
    ))
    .await;

    let (mut rounds, period) = (Vec::new(), Duration::from_millis(50));
    for _ in 0..31 {
        rounds.push([
            median(send(ours, 1, period).await.0),
            median(send(baseline, 1, period).await.0),
        ]);
    }
    report("1 sender, latency in µs", ["inbox", "baseline"], &rounds);
    drain(database, &inbox, SENDERS).await;

    let (mut fills, period) = (Vec::new(), Duration::from_millis(400));
    let mut drains = [8, SENDERS, 256].map(|concurrency| (concurrency, Vec::new()));
    for _ in 0..3 {
        for (concurrency, rounds) in &mut drains {
            let filled = send(ours, SENDERS, period).await.1;
            rounds.push([drain(database, &inbox, *concurrency).await, filled]);
            fills.push([filled, send(baseline, SENDERS, period).await.1]);
        }
    }
    report(
        "64 senders, deliveries a second",
        ["inbox", "baseline"],
        &fills,
    );
    for (concurrency, rounds) in drains {
        report(
            &format!("worker with {concurrency} slots, deliveries a second"),
            ["drained", "filled"],
            &rounds,
        );
    }
}

/// Runs an empty handler on all that is pending, and gives the deliveries done per second.
async fn drain(database: &Database, inbox: &Inbox, concurrency: usize) -> f64 {
    let pending = database.store.counts().await.unwrap()[0].pending;
    let handled = Arc::new(Semaphore::new(0));
    let all_handled = handled.clone().acquire_many_owned(pending as u32);
    let worker = Worker::new(inbox, move |_| {
        handled.add_permits(1);
        async { Ok(()) }
    });
    let started = Instant::now();
    worker
        .concurrency(concurrency)
        .run(async { drop(all_handled.await) })
        .await;
    let rate = pending as f64 / started.elapsed().as_secs_f64();
    assert_eq!(database.store.counts().await.unwrap()[0].backlog_age, None);
    rate
}

async fn enqueue_and_claim(Database { store, .. }: &Database) -> f64 {
    let delivery = Delivery {
        key: DeliveryKey::new("bench", None, fastrand::u128(..).to_be_bytes()),
        namespace: "bench".into(),
        tenant: None,
        id: None,
        timestamp: None,
        path_and_query: "/".into(),
        headers: Default::default(),
        body: BODY,
    };
    let due = Due {
        namespace: "bench",
        state: State::Pending,
        attempts: 0..=0,
        limit: 1,
    };
    let started = Instant::now();
    store.enqueue(&[delivery]).await.unwrap();
    let jobs = store.claim(&due, Duration::from_secs(30)).await.unwrap();
    let elapsed = started.elapsed();
    assert_eq!(store.complete(&[jobs[0].claim]).await, Ok(1));
    elapsed.as_secs_f64() * 1e6
}
