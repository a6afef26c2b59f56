//! `cargo bench --all-features --bench delivery [-- memory|redis|sqlite|postgres]`
//!
//! The inbox beside one `INSERT … ON CONFLICT DO NOTHING` per request, with durability on. It starts
//! database servers of its own. What is compared runs in turns, and each figure is a median.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/delivery/fixture/daemon.rs"]
mod daemon;
mod database;
mod dedupe;
mod inbox;
mod memory;
mod senders;

use std::sync::Arc;

use tower_webhook::store::{MemoryStore, RedisStore};

use daemon::Daemon;
use database::Database;

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let runs = |name: &str| chosen.is_empty() || chosen.iter().any(|arg| arg == name);
    if runs("memory") {
        memory::run();
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        if runs("memory") {
            dedupe::run(Arc::new(MemoryStore::default())).await;
        }
        if runs("redis") {
            println!("Redis");
            let server = Daemon::redis();
            dedupe::run(Arc::new(RedisStore::connect(&server.url).await.unwrap())).await;
        }
        if runs("sqlite") {
            let folder = tempfile::tempdir().unwrap();
            let open = |name| Database::sqlite(folder.path().join(name));
            inbox::run("SQLite", [open("small.db").await, open("large.db").await]).await;
        }
        if runs("postgres") {
            let servers = [Daemon::postgres(), Daemon::postgres()];
            let open = |index: usize| Database::postgres(&servers[index].url);
            inbox::run("PostgreSQL", [open(0).await, open(1).await]).await;
        }
    });
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints the medians of two figures that were taken in turns, and the median of their ratios.
fn report(measure: &str, names: [&str; 2], rounds: &[[f64; 2]]) {
    let [first, second] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
    let ratio = median(rounds.iter().map(|[first, second]| first / second));
    println!(
        "  {measure}: {} {first:.0}, {} {second:.0}, ratio {ratio:.2}",
        names[0], names[1]
    );
}
