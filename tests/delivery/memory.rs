//! The memory store at its capacity.

use std::sync::Arc;

use futures_executor::block_on;
use tower::Layer;
use tower_webhook::{
    dedupe::{ClaimOutcome, DedupeLayer, DedupeStore},
    delivery::{Claim, DeliveryKey},
    store::MemoryStore,
};

use crate::fixture::{Counter, LONG, NAMESPACE, answer, delivery, ms};

fn claim(number: u32) -> Claim {
    let mut key = [0; 32];
    key[..4].copy_from_slice(&number.to_be_bytes());
    Claim::new(DeliveryKey(key), [1; 16])
}

#[tokio::test(start_paused = true)]
async fn a_full_store_forgets_the_oldest_finished_and_never_a_running_claim() {
    let store = Arc::new(MemoryStore::with_capacity(3));
    let service =
        DedupeLayer::new(store.clone(), NAMESPACE).layer(Counter::default().handler(ms(0)));
    store.claim(claim(0), LONG).await.unwrap();
    for (id, expected) in [
        ("a", "200 handled"),
        ("b", "200 handled"),
        ("c", "200 handled"),
        ("b", "200"),
        ("a", "200 handled"),
    ] {
        assert_eq!(answer(&service, delivery(id, "")).await, expected, "{id}");
    }
    for number in [1, 2] {
        assert_eq!(
            store.claim(claim(number), LONG).await,
            Ok(ClaimOutcome::Granted)
        );
    }
    assert_eq!(
        answer(&service, delivery("d", "")).await,
        "503 store_unavailable"
    );
    let rival = Claim::new(claim(0).key, [2; 16]);
    assert_eq!(store.claim(rival, LONG).await, Ok(ClaimOutcome::Running));
    tokio::time::sleep(LONG).await;
    assert_eq!(answer(&service, delivery("d", "")).await, "200 handled");
}

#[test]
fn memory_stays_within_400_bytes_for_each_delivery_of_capacity() {
    // Just past the sizes at which the map and the queue grow.
    for capacity in [897, 1025, 1793] {
        let store = MemoryStore::with_capacity(capacity);
        let memory = allocation_counter::measure(|| {
            for number in 0..20_000 {
                block_on(store.claim(claim(number), LONG)).unwrap();
                assert_eq!(block_on(store.complete(claim(number), LONG)), Ok(true));
            }
        });
        assert!(
            memory.bytes_max <= 400 * capacity as u64,
            "{capacity}: {memory:?}"
        );
    }
}
