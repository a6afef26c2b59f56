//! One request holds up no other, on any executor.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, poll, stream};
use http::{Request, Response};
use http_body::Body;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_webhook::{Verifier, VerifyWebhookLayer};

use crate::support::{body::*, *};

/// The response, and the number of turns that the executor got before it.
pub(crate) fn turns(
    layer: &VerifyWebhookLayer<impl tower_webhook::middleware::TenantLookup>,
    request: Request<impl Body>,
) -> (Response<Bytes>, usize) {
    let (mut future, mut polls) = (pin!(send(layer, request)), 0);
    let response = futures_executor::block_on(std::future::poll_fn(|cx| {
        polls += 1;
        future.as_mut().poll(cx)
    }));
    (response, polls - 1)
}

#[test]
fn endless_empty_frames_yield_and_end_at_the_deadline() {
    let layer = layer().deadline(Duration::from_millis(200));
    let (response, turns) = turns(
        &layer,
        signed("").map(|_| streamed(stream::repeat_with(|| Ok(Bytes::new())))),
    );
    assert_eq!(status_and_text(&response), (408, "body_timeout"));
    assert!(turns > 0);
}

#[test]
fn a_large_body_is_read_and_hashed_in_slices() {
    let layer = VerifyWebhookLayer::new(Verifier::with_keys([OTHER_SECRET, SECRET]).unwrap())
        .max_body_size(25 << 20);
    let body: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
    let (response, hashing) = turns(&layer, signed(&body));
    assert_eq!(
        (
            handled(&response).unwrap().key_index(),
            &response.body()[..]
        ),
        (1, &body[..])
    );
    // Two keys, each over 16 slices.
    assert_eq!(hashing, 31);
    assert_eq!(
        turns(&layer, signed(&body).map(|_| in_frames(&body, 600_000))).1,
        hashing + 3
    );
    assert_eq!(turns(&layer, signed([0; 128 * 1024])).1, 0);
}

#[cfg(all(feature = "ed25519", feature = "ecdsa"))]
#[test]
fn every_preset_resumes_where_it_paused() {
    use tower_webhook::{Signer, senders};

    for scheme in senders::all() {
        let scheme = scheme.public_url(presets::PUBLIC_URL);
        let [(unknown, _), (_, unused), (signing, verifying)] =
            [(); 3].map(|()| presets::keys_for(&scheme));
        let lists = scheme.summary().signature_list != tower_webhook::scheme::SignatureList::Single;
        let signer = Signer::for_scheme(
            scheme.clone(),
            lists.then_some(unknown).into_iter().chain([signing]),
        )
        .unwrap();
        let layer = VerifyWebhookLayer::new(
            Verifier::for_scheme(scheme.clone(), [unused, verifying]).unwrap(),
        );
        let text = "x".repeat(270_000);
        let body = if scheme.id() == "twilio" {
            format!("a={text}")
        } else {
            presets::event(std::time::SystemTime::now(), &text)
        };
        let (response, turns) = turns(&layer, signed_by(&signer, "/", &body));
        assert_eq!(
            handled(&response).unwrap().key_index(),
            1,
            "{}",
            scheme.id()
        );
        // Plain Ed25519 goes through the body for each of the two signatures.
        assert!(
            turns >= if scheme.id() == "standard_v1a" { 4 } else { 2 },
            "{}",
            scheme.id()
        );
    }
}

/// A body of two frames, each of which another thread releases after 100 ms.
fn delayed() -> Request<TestBody> {
    let frames = stream::iter(["{", "}"]).then(|frame| async move {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(100));
            sender.send(())
        });
        receiver.await.unwrap();
        Ok(Bytes::from(frame))
    });
    signed("{}").map(|_| streamed(frames))
}

#[test]
fn it_works_where_there_is_no_timer() {
    let without_timers = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    for (deadline, status) in [(Duration::MAX, 200), (Duration::from_millis(1), 408)] {
        let layer = layer().deadline(deadline);
        assert_eq!(
            futures_executor::block_on(send(&layer, delayed())).status(),
            status
        );
        assert_eq!(
            without_timers.block_on(send(&layer, delayed())).status(),
            status
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_came_in_time_passes_however_late_it_is_polled() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let layer = layer();
    let mut delivery = pin!(send(
        &layer,
        signed("{}").map(|_| streamed(stream::once(receiver).map(Result::unwrap)))
    ));
    assert!(poll!(&mut delivery).is_pending());
    sender.send(Ok("{}".into())).unwrap();
    tokio::time::advance(Duration::from_secs(60)).await;
    assert_eq!(delivery.await.status(), 200);
}

#[tokio::test]
async fn a_stalled_upload_holds_no_permit_and_a_delivery_waits_for_one() {
    let mut limited = ServiceBuilder::new().concurrency_limit(1).service_fn(echo);
    let mut service = ServiceBuilder::new()
        .layer(layer())
        .service(limited.clone());
    let mut stalled = pin!(service.call(signed("").map(|_| stalling_after("x"))));
    assert!(poll!(&mut stalled).is_pending());
    assert!(service.call(signed("{}")).now_or_never().is_some());

    limited.ready().await.unwrap();
    let mut second = pin!(service.call(signed("{}")));
    assert!(poll!(&mut second).is_pending());
    drop(limited);
    assert_eq!(second.await.unwrap().status(), 200);
}

#[test]
fn hashing_ends_at_the_deadline() {
    let (response, _) = turns(&layer().deadline(Duration::ZERO), signed(vec![0; 600_000]));
    assert_eq!(status_and_text(&response), (503, "overloaded"));
}

#[test]
fn a_slice_is_shared_among_keys_and_each_resumes_its_own_hash() {
    let keys = [
        OTHER_SECRET,
        OTHER_SECRET,
        OTHER_SECRET,
        OTHER_SECRET,
        SECRET,
    ];
    let layer = VerifyWebhookLayer::new(Verifier::with_keys(keys).unwrap());
    let (response, turns) = turns(&layer, signed(vec![7; 200 * 1024]));
    assert_eq!((handled(&response).unwrap().key_index(), turns), (4, 3));
}
