//! The memory store, at its default capacity and past it.

use std::time::{Duration, Instant};

use futures_executor::block_on;
use tower_webhook::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey},
    store::MemoryStore,
};

const CAPACITY: u32 = 1_000_000;

pub(crate) fn run() {
    println!("Memory");
    let (store, day) = (MemoryStore::default(), Duration::from_hours(24));
    let (mut held, mut peak) = (0, 0);
    for (turn, stage) in (0..).zip(["filling", "full", "full", "full"]) {
        let ids = turn * CAPACITY..(turn + 1) * CAPACITY;
        let keys: Vec<_> = ids
            .map(|id| DeliveryKey::new("bench", None, id.to_be_bytes()))
            .collect();
        let started = Instant::now();
        let memory = allocation_counter::measure(|| {
            block_on(async {
                for &key in &keys {
                    let claim = Claim::new(key, [1; 16]);
                    assert_eq!(store.claim(claim, day).await, Ok(ClaimOutcome::Granted));
                    assert_eq!(store.complete(claim, day).await, Ok(true));
                }
            });
        });
        let each = started.elapsed() / CAPACITY;
        peak = peak.max(held + memory.bytes_max as i64);
        held += memory.bytes_current;
        println!(
            "  {stage}: claim and complete {each:?}, {} MB held, {} MB at the peak",
            held / 1_000_000,
            peak / 1_000_000
        );
    }
}
