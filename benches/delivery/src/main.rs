//! `cargo run --release --manifest-path benches/delivery/Cargo.toml [-- PART…]`
//!
//! A part is a store (`memory`, `redis`, `sqlite`, `postgres`) or a measure (`dedupe`, `intake`,
//! `unordered`, `distant`, `ordered`, `snapshot`, `crash`, `shapes`). Durability is on, and it starts
//! database servers of its own. What is compared runs in alternating rounds, and each figure is a
//! median.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/delivery/fixture/daemon.rs"]
mod daemon;
mod database;
mod dedupe;
mod drain;
mod inbox;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/delivery/fixture/link.rs"]
mod link;
mod memory;
mod peer;
mod senders;

use std::sync::Arc;

use tower_webhook::store::{MemoryStore, RedisStore};

use daemon::Daemon;
use database::Database;

const STORES: [&str; 4] = ["memory", "redis", "sqlite", "postgres"];

/// Whether `part` was asked for, or nothing of its kind was.
fn runs(part: &str) -> bool {
    let is_alike = |asked: &String| STORES.contains(&&**asked) == STORES.contains(&part);
    let asked: Vec<_> = std::env::args().skip(1).filter(is_alike).collect();
    asked.is_empty() || asked.iter().any(|asked| asked == part)
}

fn main() {
    if runs("memory") && runs("dedupe") {
        memory::run();
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        if runs("memory") && runs("dedupe") {
            dedupe::run(Arc::new(MemoryStore::default())).await;
        }
        if runs("redis") && runs("dedupe") {
            println!("Redis");
            let server = Daemon::redis();
            dedupe::run(Arc::new(RedisStore::connect(&server.url).await.unwrap())).await;
        }
        if runs("sqlite") {
            println!("SQLite");
            let folder = tempfile::tempdir().unwrap();
            let open = |name| Database::sqlite(folder.path().join(name));
            on_sql(&open("first.db").await, &open("second.db").await).await;
        }
        if runs("postgres") {
            println!("PostgreSQL");
            let servers = [Daemon::postgres(), Daemon::postgres()];
            let database = Database::postgres(&servers[0].url).await;
            on_postgres(&database, &servers[0].url).await;
            on_sql(&database, &Database::postgres(&servers[1].url).await).await;
        }
    });
}

async fn on_postgres(database: &Database, url: &str) {
    if runs("unordered") {
        drain::unordered_beside_the_peer(database, url).await;
    }
    if runs("distant") {
        drain::distant_beside_the_peer(database, url).await;
    }
    if runs("ordered") {
        drain::ordered_beside_the_peer(database, url).await;
    }
    if runs("snapshot") {
        drain::under_a_snapshot(database, url).await;
    }
    if runs("crash") {
        drain::after_a_crash(database, url).await;
    }
    database.clear().await;
}

async fn on_sql(database: &Database, other: &Database) {
    if runs("intake") {
        inbox::beside_the_baseline(database).await;
    }
    if runs("dedupe") {
        dedupe::run(database.store.clone()).await;
    }
    if runs("shapes") {
        drain::by_shape(database, other).await;
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints the medians of two figures that were taken in rounds, and the median and the least of their
/// ratios.
fn report(measure: &str, names: [&str; 2], rounds: &[[f64; 2]]) {
    let [first, second] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
    let ratios = rounds.iter().map(|[first, second]| first / second);
    let (ratio, least) = (median(ratios.clone()), ratios.fold(f64::MAX, f64::min));
    println!(
        "  {measure}: {} {first:.0}, {} {second:.0}, ratio {ratio:.2} (least {least:.2})",
        names[0], names[1]
    );
}
