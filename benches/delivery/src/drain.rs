//! How fast a worker with default settings and an empty handler drains a backlog.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use sqlx::{Connection, PgConnection};
use tokio::sync::Notify;
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Delivery, Inbox, InboxStore, Worker},
    store::SqlStore,
};

use crate::{database::Database, link::Link, peer, report, senders::BODY};

const BACKLOG: usize = 40_000;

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

fn counting(store: &Arc<SqlStore>, countdown: &Arc<Countdown>) -> Worker {
    let countdown = countdown.clone();
    Worker::new(&Inbox::new(store.clone(), "bench"), move |_| {
        countdown.tick();
        async { Ok(()) }
    })
}

/// Runs an empty handler on `jobs` deliveries. Returns deliveries a second.
pub(crate) async fn drain(store: &Arc<SqlStore>, jobs: usize) -> f64 {
    let countdown = Countdown::new(jobs);
    let (worker, started) = (counting(store, &countdown), Instant::now());
    worker.run(countdown.clone().ended()).await;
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

/// A backlog whose deliveries go round `keys` order keys, or have none.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    pub(crate) len: usize,
    pub(crate) keys: Option<usize>,
}

impl Backlog {
    const PLAIN: Self = Self {
        len: BACKLOG,
        keys: None,
    };

    const fn ordered(len: usize, keys: usize) -> Self {
        let keys = Some(keys);
        Self { len, keys }
    }

    async fn store_in(self, database: &Database) {
        fill(database, self.len, |number, delivery| {
            delivery.order_key = self.keys.map(|keys| (number % keys) as i64);
        })
        .await;
    }
}

pub(crate) async fn unordered_beside_the_peer(database: &Database, url: &str) {
    beside_the_peer("loopback", database, [url, url], Backlog::PLAIN).await;
}

pub(crate) async fn distant_beside_the_peer(database: &Database, url: &str) {
    let link = Link::to(url).await;
    link.set_round_trip(Duration::from_millis(50));
    let name = "a round trip of 50 ms";
    beside_the_peer(name, database, [url, &link.url], Backlog::PLAIN).await;
}

pub(crate) async fn ordered_beside_the_peer(database: &Database, url: &str) {
    for (name, backlog) in [
        ("1 order key", Backlog::ordered(250, 1)),
        ("20 order keys", Backlog::ordered(2500, 20)),
        ("1,000 order keys", Backlog::ordered(10_000, 1000)),
    ] {
        beside_the_peer(name, database, [url, url], backlog).await;
    }
}

/// Fills each backlog through `near`, and drains it through `far`.
async fn beside_the_peer(
    name: &str,
    database: &Database,
    [near, far]: [&str; 2],
    backlog: Backlog,
) {
    let store = Arc::new(SqlStore::connect(far).await.unwrap());
    // Its default, one that holds about as many jobs as our worker, and a larger one.
    let mut rounds = [100, 1000, 4000].map(|local_queue| (local_queue, Vec::new()));
    for _ in 0..3 {
        backlog.store_in(database).await;
        let ours = drain(&store, backlog.len).await;
        for (local_queue, rounds) in &mut rounds {
            // From afar, the whole backlog would take a minute.
            let jobs = match near == far {
                true => backlog.len,
                false => backlog.len.min(*local_queue * 20),
            };
            let theirs = peer::drain([near, far], *local_queue, backlog, jobs).await;
            rounds.push([ours, theirs]);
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

/// While a snapshot is held, as by `pg_dump`, the indexes keep every row that has passed.
pub(crate) async fn under_a_snapshot(database: &Database, url: &str) {
    for keys in [20, 1000] {
        let backlog = Backlog::ordered(100_000, keys);
        backlog.store_in(database).await;
        let usual = drain(&database.store, backlog.len).await;
        backlog.store_in(database).await;
        let mut reader = PgConnection::connect(url).await.unwrap();
        let hold = sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        hold.execute(&mut reader).await.unwrap();
        let held = drain(&database.store, backlog.len).await;
        let measure = format!("drained a second, {keys} order keys");
        report(&measure, ["under a snapshot", "usual"], &[[held, usual]]);
    }
}

/// A worker that is dropped leaves its claims behind, as one that is killed does.
pub(crate) async fn after_a_crash(database: &Database, url: &str) {
    let link = Link::to(url).await;
    link.set_round_trip(Duration::from_millis(10));
    let connect = async || Arc::new(SqlStore::connect(&link.url).await.unwrap());
    let store = connect().await;
    let mut rounds = Vec::new();
    for _ in 0..3 {
        Backlog::PLAIN.store_in(database).await;
        let countdown = Countdown::new(BACKLOG / 4);
        let (lease, crashing) = (Duration::from_secs(1), connect().await);
        tokio::select! {
            () = counting(&crashing, &countdown).lease(lease).run(std::future::pending()) => {}
            () = countdown.ended() => {}
        }
        tokio::time::sleep(lease).await;
        // What the crash left behind is the oldest, so it is in the first of these.
        let first = drain(&store, BACKLOG / 8).await;
        rounds.push([first, drain(&store, BACKLOG / 8).await]);
    }
    let measure = "drained a second, a round trip of 10 ms";
    report(measure, ["after a crash", "usual"], &rounds);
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
        for round in 0..3 {
            fill(plain, BACKLOG, |_, _| {}).await;
            // A large backlog is left with enough for the next round.
            if round == 0 || backlog < 1_000_000 {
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
