//! Drives the worker's real scheduler against a model store, in virtual time.
//!
//! Each seed makes a `plan` of processes, deliveries and faults. `world` plays it out and checks what
//! only a simulation can see, and `history` has the checks that real processes must pass too.
//!
//! `SIMULATION_SEEDS=A..B` runs those seeds. Otherwise it runs as many as fit in
//! `SIMULATION_SECONDS`, or 3.

mod history;
mod plan;
#[expect(
    dead_code,
    reason = "only the real driver reports why a job was cancelled"
)]
#[path = "../../src/inbox/worker/scheduler/mod.rs"]
mod scheduler;
mod store;
mod worker;
mod world;

use std::{
    env,
    panic::catch_unwind,
    time::{Duration, Instant},
};

// The scheduler finds these in `crate`.
use tower_webhook::{delivery, inbox};

#[test]
fn every_seed_keeps_every_promise() {
    let number = |text: &str| text.parse::<u64>().unwrap();
    let (seeds, time) = match env::var("SIMULATION_SEEDS") {
        Ok(seeds) => {
            let (first, end) = seeds
                .split_once("..")
                .expect("write SIMULATION_SEEDS as A..B");
            (number(first)..number(end), Duration::MAX)
        }
        Err(_) => {
            let seconds = env::var("SIMULATION_SECONDS").map_or(3, |text| number(&text));
            (0..u64::MAX, Duration::from_secs(seconds))
        }
    };
    let (started, mut passed) = (Instant::now(), 0);
    for seed in seeds.take_while(|_| started.elapsed() < time) {
        let result = catch_unwind(|| world::run(seed));
        assert!(
            result.is_ok(),
            "repeat this with SIMULATION_SEEDS={seed}..{}",
            seed + 1
        );
        passed += 1;
    }
    println!("{passed} seeds passed in {:.0?}", started.elapsed());
}
