//! How fast a worker with default settings and an empty handler drains a backlog.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::Notify;
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Delivery, Inbox, InboxStore, Worker},
    store::SqlStore,
};

use crate::{database::Database, link::Link, peer, report, senders::BODY};

pub(crate) const BACKLOG: usize = 40_000;

/// The worker's default.
pub(crate) const HANDLERS: usize = 8;

/// Notes when a number of handlers have run. Both contenders are timed to that moment.
#[derive(Debug)]
pub(crate) struct Countdown {
    jobs: usize,
    handled: AtomicUsize,
    ended_at: OnceLock<Instant>,
    ended: Notify,
}

impl Countdown {
    pub(crate) fn new(jobs: usize) -> Arc<Self> {
        Arc::new(Self {
            jobs,
            handled: AtomicUsize::new(0),
            ended_at: OnceLock::new(),
            ended: Notify::new(),
        })
    }

    pub(crate) fn tick(&self) {
        if self.handled.fetch_add(1, Relaxed) + 1 == self.jobs {
            self.ended_at.set(Instant::now()).unwrap();
            self.ended.notify_one();
        }
    }

    pub(crate) async fn ended(self: Arc<Self>) {
        self.ended.notified().await;
    }

    pub(crate) fn rate_since(&self, started: Instant) -> f64 {
        self.jobs as f64 / (*self.ended_at.get().unwrap() - started).as_secs_f64()
    }
}

/// Runs an empty handler on `jobs` deliveries. Returns deliveries a second.
pub(crate) async fn drain(store: &Arc<SqlStore>, jobs: usize) -> f64 {
    let countdown = Countdown::new(jobs);
    let ended = countdown.clone().ended();
    let ticked = countdown.clone();
    let worker = Worker::new(&Inbox::new(store.clone(), "bench"), move |_| {
        ticked.tick();
        async { Ok(()) }
    });
    let started = Instant::now();
    worker.run(ended).await;
    assert!(store.counts().await.unwrap()[0].done >= jobs as u64);
    countdown.rate_since(started)
}

/// Replaces the inbox's content with a backlog. `shape` changes the delivery with each number.
async fn fill(database: &Database, backlog: usize, shape: impl Fn(usize, &mut Delivery)) {
    database.clear().await;
    for first in (0..backlog).step_by(250) {
        let batch = (first..first + 250).map(|number| {
            let mut delivery = Delivery::new(
                DeliveryKey::new("bench", None, number.to_be_bytes()),
                "bench",
                BODY,
            );
            delivery.id = Some(format!("msg_{number:027}"));
            shape(number, &mut delivery);
            delivery
        });
        database
            .store
            .enqueue(&batch.collect::<Vec<_>>())
            .await
            .unwrap();
    }
    database.settle().await;
}

pub(crate) async fn beside_the_peer(database: &Database, url: &str) {
    let link = Link::to(url).await;
    link.set_round_trip(Duration::from_millis(50));
    for (name, far, turns) in [
        ("loopback", url, 5),
        ("a round trip of 50 ms", &link.url, 3),
    ] {
        let store = Arc::new(SqlStore::connect(far).await.unwrap());
        // Its default, and one that is tuned to empty handlers.
        let mut rounds = [100, 4000].map(|local_queue| (local_queue, Vec::new()));
        for _ in 0..turns {
            fill(database, BACKLOG, |_, _| {}).await;
            let ours = drain(&store, BACKLOG).await;
            for (local_queue, rounds) in &mut rounds {
                // The whole backlog would take a minute.
                let jobs = if far != url && *local_queue == 100 {
                    BACKLOG / 10
                } else {
                    BACKLOG
                };
                rounds.push([ours, peer::drain(url, far, *local_queue, jobs).await]);
            }
        }
        for (local_queue, rounds) in rounds {
            let peer = format!("graphile_worker with a local queue of {local_queue}");
            report(
                &format!("drained a second, {name}"),
                ["ours", &peer],
                &rounds,
            );
        }
    }
}

/// Each kind of backlog beside a plain one.
pub(crate) async fn by_shape(database: &Database, plain: &Database) {
    type Shape = fn(usize, &mut Delivery);
    let shapes: [(&str, usize, Shape); 4] = [
        ("10,000 tenants", BACKLOG, |n, delivery| {
            delivery.tenant = Some(format!("tenant {}", n % 10_000))
        }),
        ("10,000 order keys", BACKLOG, |n, delivery| {
            delivery.order_key = Some((n % 10_000) as i64)
        }),
        ("a backlog of 1,000,000", 1_000_000, |_, _| {}),
        (
            "200,000 more behind one order key",
            BACKLOG + 200_000,
            |n, delivery| {
                delivery.order_key = (n < 200_000).then_some(0);
            },
        ),
    ];
    for (name, backlog, shape) in shapes {
        let mut rounds = Vec::new();
        for turn in 0..3 {
            fill(plain, BACKLOG, |_, _| {}).await;
            // A large backlog is left with enough for the next turn.
            if turn == 0 || backlog < 1_000_000 {
                fill(database, backlog, shape).await;
            }
            rounds.push([
                drain(&database.store, BACKLOG).await,
                drain(&plain.store, BACKLOG).await,
            ]);
        }
        report("drained a second", [name, "plain"], &rounds);
    }
}
