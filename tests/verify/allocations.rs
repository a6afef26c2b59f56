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

/// Unsigned bodies that each put their bulk where some preset decodes or copies it.
#[cfg(feature = "senders")]
fn bulky_forgeries(genuine: &[u8], len: usize) -> Vec<Vec<u8>> {
    let mut bodies = Vec::new();
    for filler in [&b"\xFF"[..], b"%FF", b"x+", b"\\n", b"A"] {
        let bulk = filler.repeat(len / filler.len());
        // At the start of each JSON string and of each form's value.
        let starts = (1..genuine.len()).filter(|&at| matches!(genuine[at - 1], b'"' | b'='));
        bodies.extend(starts.map(|at| [&genuine[..at], &bulk, &genuine[at..]].concat()));
    }
    bodies
}

#[cfg(feature = "senders")]
#[test]
fn no_preset_holds_more_than_one_working_copy_while_it_waits() {
    use futures_util::FutureExt;
    use tower_webhook::{Signer, Verifier, VerifyWebhookLayer, scheme::Coverage, senders};

    const LEN: usize = 300_000;
    let parses_or_copies = |it: &tower_webhook::scheme::Summary| {
        it.signature_header.is_none()
            || it.coverage == Coverage::Fields
            || it.signs == "{timestamp}{body}"
    };
    for scheme in senders::all().filter(|it| parses_or_copies(&it.summary())) {
        let scheme = presets::configured(scheme);
        let (signing, verifying) = presets::keys_for(&scheme);
        let signer = Signer::for_scheme(scheme.clone(), [signing]).unwrap();
        // With two keys, every check yields.
        let keys = [presets::keys_for(&scheme).1, verifying];
        let layer = VerifyWebhookLayer::new(Verifier::for_scheme(scheme.clone(), keys).unwrap());
        let event = if scheme.summary().signs_form {
            "a=b"
        } else {
            "{}"
        };
        let request = http::Request::post("/").body(event).unwrap();
        let genuine = signer
            .sign_delivery(request, "1", SystemTime::now())
            .unwrap();
        for body in bulky_forgeries(genuine.body(), LEN) {
            let request = genuine
                .clone()
                .map(|_| http_body_util::Full::new(bytes::Bytes::from(body)));
            let mut waiting = Box::pin(send(&layer, request));
            let memory = allocation_counter::measure(|| drop(waiting.as_mut().now_or_never()));
            let (held, peak) = (memory.bytes_current, memory.bytes_max);
            assert!(held < LEN as i64 + 20_000, "{} holds {held}", scheme.id());
            // A JSON string with escapes passes through the parser's own buffer.
            assert!(peak < 3 * LEN as u64, "{} peaks at {peak}", scheme.id());
        }
    }
}
