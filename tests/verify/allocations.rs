use std::time::SystemTime;

use crate::{support::*, verdict};

#[test]
fn verify_allocates_nothing() {
    let verifier = tower_webhook::Verifier::with_keys([OTHER_SECRET, SECRET]).unwrap();
    let body = vec![b'x'; 600_000];
    let fresh = signer()
        .sign("dlv_01k7v2d4n8r2p6s0w3y5b7c9e1", SystemTime::now(), &body)
        .unwrap();
    let stale = signer().sign("msg_1", at(1), &body).unwrap();
    let none = http::HeaderMap::new();
    let allocations = allocation_counter::measure(|| {
        assert_eq!(verdict(verifier.verify(&fresh, &body)), "ok");
        assert_eq!(
            verdict(verifier.verify(&fresh, "other")),
            "no_matching_signature"
        );
        assert_eq!(verdict(verifier.verify(&stale, &body)), "timestamp_too_old");
        assert_eq!(verdict(verifier.verify(&none, &body)), "missing_headers");
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn the_layers_memory_follows_the_bytes_that_arrived() {
    let held_for = |request| {
        let layer = layer().max_body_size(usize::MAX);
        allocation_counter::measure(|| drop(futures_executor::block_on(send(&layer, request))))
            .bytes_max
    };
    let frames = || signed("").map(|_| body::in_frames(vec![0; 100_000], 1000));
    assert!(
        held_for(with_header(
            frames(),
            "content-length",
            &(1u64 << 50).to_string()
        )) < 400_000
    );
    // A reallocation counts the old buffer and the new: here 62,000 bytes, and then the declared 100,000.
    assert!(held_for(with_header(frames(), "content-length", "100000")) < 170_000);
    assert!(held_for(with_header(frames(), "webhook-timestamp", "1")) < 5_000);
}

#[cfg(feature = "senders")]
#[test]
fn a_preset_keeps_no_body_whose_headers_it_has_refused() {
    let verifier = presets::ends_of(tower_webhook::senders::github()).1;
    let layer = tower_webhook::VerifyWebhookLayer::new(verifier);
    let unsigned = http::Request::new(body::in_frames(vec![0; 100_000], 1000));
    let memory = allocation_counter::measure(|| {
        assert_eq!(
            futures_executor::block_on(send(&layer, unsigned)).status(),
            400
        );
    });
    assert!(memory.bytes_max < 5_000);
}
