//! One request holds up no other, on any executor.

use std::{
    cell::Cell,
    pin::pin,
    sync::Arc,
    task::{Context, Wake, Waker},
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::join, poll, stream};
use http::{Request, Response};
use http_body::Body;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_webhook::VerifyWebhookLayer;

use crate::support::{body::*, *};

/// The response, and whether another task on the same thread got to run before it was ready.
fn beside_another_task(
    layer: &VerifyWebhookLayer,
    request: Request<impl Body>,
) -> (Response<Bytes>, bool) {
    let other_ran = Cell::new(false);
    let delivery = async { (send(layer, request).await, other_ran.get()) };
    // `join` polls the delivery first, so the other task runs only if the delivery yields.
    futures_executor::block_on(join(delivery, async { other_ran.set(true) })).0
}

#[test]
fn endless_empty_frames_yield_and_end_at_the_deadline() {
    let layer = layer().deadline(Duration::from_millis(200));
    let (response, other_ran) = beside_another_task(
        &layer,
        signed("").map(|_| streamed(stream::repeat_with(|| Ok(Bytes::new())))),
    );
    assert_eq!(status_and_text(&response), (408, "body_timeout"));
    assert!(other_ran);
}

#[test]
fn other_tasks_run_while_a_large_body_is_read() {
    // A stale delivery is read to its end and never hashed, so only the reading can yield.
    let layer = layer().max_body_size(25 << 20);
    let stale = with_header(signed(""), "webhook-timestamp", "1");
    let request = stale.map(|_| in_frames(vec![0; 4 << 20], 600_000));
    let (response, other_ran) = beside_another_task(&layer, request);
    assert_eq!(status_and_text(&response), (400, "timestamp_too_old"));
    assert!(other_ran);
}

#[test]
fn other_tasks_run_while_a_large_body_is_hashed() {
    // The body is one frame and there is one key, so only the hashing can yield.
    let body: Vec<u8> = (0..=250).cycle().take(1 << 20).collect();
    let (response, other_ran) = beside_another_task(&layer(), signed(&body));
    assert!(handled(&response).is_some() && response.body() == &body);
    assert!(other_ran);
}

#[test]
fn other_tasks_get_more_turns_beside_a_larger_body() {
    let layer = layer().max_body_size(25 << 20);
    let [beside_small, beside_large] = [1 << 20, 8 << 20].map(|len| {
        let mut delivery = pin!(send(&layer, signed(vec![0; len])));
        std::iter::repeat_with(|| delivery.as_mut().now_or_never()).position(|it| it.is_some())
    });
    assert!(beside_large > beside_small);
}

#[cfg(all(feature = "ed25519", feature = "ecdsa"))]
#[test]
fn every_preset_lets_other_tasks_run_and_still_finds_its_key() {
    use tower_webhook::{Signer, Verifier, senders};

    for scheme in senders::all() {
        let scheme = presets::configured(scheme);
        let [(unknown, _), (_, unused), (signing, verifying)] =
            [(); 3].map(|()| presets::keys_for(&scheme));
        let lists = scheme.summary().signature_list != tower_webhook::scheme::SignatureList::Single
            && scheme.id() != "mercadopago";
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
        let (response, other_ran) = beside_another_task(&layer, signed_by(&signer, "/", &body));
        assert_eq!(
            handled(&response).unwrap().key_index(),
            1,
            "{}",
            scheme.id()
        );
        assert!(other_ran, "{}", scheme.id());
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
fn a_stalled_body_ends_on_any_executor() {
    let without_timers = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let stalled = || signed("{}").map(|_| stalling_after("{"));
    let requests: [fn() -> Request<TestBody>; 2] = [delayed, stalled];
    for (request, (deadline, status)) in requests
        .into_iter()
        .zip([(Duration::MAX, 200), (Duration::from_millis(20), 408)])
    {
        let layer = layer().deadline(deadline);
        assert_eq!(
            futures_executor::block_on(send(&layer, request())).status(),
            status
        );
        assert_eq!(
            without_timers.block_on(send(&layer, request())).status(),
            status
        );
    }
}

#[tokio::test]
async fn a_body_that_came_in_time_passes_however_late_it_is_polled() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let layer = layer().deadline(Duration::from_millis(20));
    let mut delivery = pin!(send(
        &layer,
        signed("{}").map(|_| streamed(stream::once(receiver).map(Result::unwrap)))
    ));
    assert!(poll!(&mut delivery).is_pending());
    sender.send(Ok("{}".into())).unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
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
fn a_whole_body_is_hashed_whatever_the_deadline() {
    let layer = layer().deadline(Duration::ZERO);
    let response = futures_executor::block_on(send(&layer, signed(vec![0; 600_000])));
    assert_eq!(response.status(), 200);
}

#[tokio::test]
async fn the_inner_service_can_be_reached() {
    use tower::Layer;

    assert_eq!(*layer().layer("inner").get_ref(), "inner");
    assert_eq!(layer().layer("inner").into_inner(), "inner");
    assert_eq!(
        tower_webhook::SignWebhookLayer::new(signer())
            .layer("inner")
            .into_inner(),
        "inner"
    );
}

#[tokio::test]
async fn a_short_deadline_does_not_wait_for_a_longer_one() {
    let stalled = || signed("{}").map(|_| stalling_after("{"));
    let patient = layer().deadline(Duration::from_hours(1));
    let mut first = pin!(send(&patient, stalled()));
    assert!(poll!(&mut first).is_pending());

    // In a task of its own, so that only its deadline can wake it.
    let hasty = layer().deadline(Duration::from_millis(20));
    let second = tokio::spawn(async move { send(&hasty, stalled()).await });
    let answer = tokio::time::timeout(Duration::from_secs(10), second).await;
    assert_eq!(answer.unwrap().unwrap().status(), 408);
}

#[test]
fn a_dropped_request_does_not_keep_its_task_alive() {
    struct Task(thread::Thread);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (layer, task) = (layer(), Arc::new(Task(thread::current())));
    let mut request = Box::pin(send(&layer, signed("{}").map(|_| stalling_after("{"))));
    let waker = Waker::from(task.clone());
    assert!(
        request
            .poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    drop((request, waker));
    assert_eq!(Arc::strong_count(&task), 1);
}
