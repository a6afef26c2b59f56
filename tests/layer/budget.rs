//! The bound on the memory of requests that wait.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use axum::{Router, routing::post};
use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture, poll, stream};
use http::{Request, Response};
use tokio::sync::{Semaphore, mpsc};
use tower::{Service, ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer};
use tower_webhook::VerifyWebhookLayer;

use crate::support::{body::*, *};

/// A signed upload of `len` bytes that the test feeds by hand.
struct Upload {
    frames: mpsc::UnboundedSender<io::Result<Bytes>>,
    response: LocalBoxFuture<'static, Response<Bytes>>,
    unsent: usize,
}

impl Upload {
    async fn start(layer: &VerifyWebhookLayer, len: usize, sent: usize) -> Self {
        let (frames, mut receiver) = mpsc::unbounded_channel();
        let body = streamed(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        let request = with_header(
            signed(vec![0; len]).map(|_| body),
            "content-length",
            &len.to_string(),
        );
        let layer = layer.clone();
        let response = async move { send(&layer, request).await }.boxed_local();
        let mut upload = Self {
            frames,
            response,
            unsent: len,
        };
        upload.feed(sent).await;
        upload
    }

    async fn feed(&mut self, len: usize) {
        self.unsent -= len;
        self.frames.send(Ok(vec![0; len].into())).unwrap();
        assert!(poll!(&mut self.response).is_pending());
    }

    async fn finish(mut self) -> Response<Bytes> {
        if let Poll::Ready(response) = poll!(&mut self.response) {
            return response;
        }
        self.frames.send(Ok(vec![0; self.unsent].into())).unwrap();
        drop(self.frames);
        self.response.await
    }
}

async fn statuses(uploads: impl IntoIterator<Item = Upload>) -> Vec<u16> {
    let mut statuses = Vec::new();
    for upload in uploads {
        statuses.push(upload.finish().await.status().as_u16());
    }
    statuses
}

#[tokio::test]
async fn the_upload_that_has_waited_longest_gives_way() {
    let layer = layer().memory_budget(350_000);
    let mut uploads = Vec::new();
    for _ in 0..5 {
        uploads.push(Upload::start(&layer.clone(), 100_001, 100_000).await);
    }
    let evicted = uploads.remove(0).finish().await;
    assert_eq!(status_and_text(&evicted), (503, "overloaded"));
    assert!(!evicted.headers().contains_key("retry-after"));
    assert_eq!(statuses(uploads).await, [503, 200, 200, 200]);
}

#[tokio::test]
async fn real_progress_keeps_an_upload_in_and_a_trickle_does_not() {
    let layer = layer().memory_budget(350_000);
    let mut honest = Upload::start(&layer, 100_000, 30_000).await;
    let mut trickle = Upload::start(&layer, 100_000, 50_000).await;
    trickle.feed(1).await;
    let stalled = Upload::start(&layer, 100_001, 100_000).await;
    honest.feed(40_000).await;
    trickle.feed(1).await;
    let last = Upload::start(&layer, 100_001, 100_000).await;
    assert_eq!(
        statuses([honest, trickle, stalled, last]).await,
        [200, 503, 200, 200]
    );
}

#[tokio::test]
async fn stalled_uploads_shut_out_no_honest_delivery_under_the_default_budget() {
    let cap = 25 << 20;
    let (layer, mut stalled) = (layer().max_body_size(cap), Vec::new());
    for len in [100 << 10, 1 << 20, 5_000_000] {
        for _ in 0..6 {
            let mut upload = Box::pin(send(
                &layer,
                signed("").map(|_| stalling_after(vec![0; cap])),
            ));
            for _ in 0..2 {
                assert!(poll!(&mut upload).is_pending());
            }
            stalled.push(upload);
        }
        let mut honest = Upload::start(&layer, len, 0).await;
        while honest.unsent > 50_000 {
            honest.feed(50_000).await;
        }
        assert_eq!(honest.finish().await.status(), 200);
    }
}

#[tokio::test]
async fn a_request_counts_however_little_it_holds() {
    let layer = layer().memory_budget(100_000);
    let refused = || Box::pin(send(&layer, Request::new(stalling_after(""))));
    let (first, mut oldest_refused) = (Upload::start(&layer, 1, 0).await, refused());
    assert!(poll!(&mut oldest_refused).is_pending());
    let mut flood: Vec<Pin<Box<_>>> = (0..30).map(|_| refused()).collect();
    for request in &mut flood {
        assert!(poll!(request).is_pending());
    }
    assert_eq!(
        status_and_text(&oldest_refused.now_or_never().unwrap()),
        (400, "missing_headers")
    );
    assert_eq!(first.finish().await.status(), 503);
}

#[tokio::test]
async fn a_delivery_that_arrives_whole_evicts_nobody_and_one_alone_always_fits() {
    let layer = layer().memory_budget(0);
    for _ in 0..2 {
        let upload = Upload::start(&layer, 1 << 20, 500_000).await;
        assert_eq!(send(&layer, signed([0; 60_000])).await.status(), 200);
        assert_eq!(upload.finish().await.status(), 200);
    }
}

#[tokio::test]
async fn verified_deliveries_count_until_the_inner_service_takes_them() {
    let layer = layer().memory_budget(130_000);
    let mut limited = ServiceBuilder::new().concurrency_limit(1).service_fn(echo);
    let mut service = ServiceBuilder::new()
        .layer(layer.clone())
        .service(limited.clone());
    limited.ready().await.unwrap();

    let stranger = Upload::start(&layer, 50_001, 50_000).await;
    let mut queued = [(); 2].map(|()| Box::pin(service.call(signed([0; 50_000]))));
    for delivery in &mut queued {
        assert!(poll!(delivery).is_pending());
    }
    assert_eq!(
        service.call(signed([0; 50_000])).await.unwrap().status(),
        503
    );
    assert_eq!(stranger.finish().await.status(), 503);
    assert_eq!(
        Upload::start(&layer, 50_001, 50_000)
            .await
            .finish()
            .await
            .status(),
        503
    );

    drop(limited);
    let mut kept_by_handlers = Vec::new();
    for delivery in queued {
        kept_by_handlers.push(delivery.await.unwrap());
    }
    assert!(
        kept_by_handlers
            .iter()
            .all(|response| response.status() == 200)
    );
    let uploads = [
        Upload::start(&layer, 50_001, 50_000).await,
        Upload::start(&layer, 50_001, 50_000).await,
    ];
    assert_eq!(statuses(uploads).await, [200, 200]);
}

#[tokio::test]
async fn a_dropped_request_returns_its_share() {
    let layer = layer().memory_budget(250_000);
    let first = Upload::start(&layer, 100_001, 100_000).await;
    for _ in 0..3 {
        drop(Upload::start(&layer, 100_001, 100_000).await);
    }
    assert_eq!(first.finish().await.status(), 200);
}

#[tokio::test]
async fn a_flood_of_heads_spares_an_upload_and_a_flood_of_uploads_spares_a_head() {
    let layer = layer().memory_budget(500_000);
    for (honest, flood) in [(100_000, 0), (0, 100_000)] {
        let honest = Upload::start(&layer, 100_001, honest).await;
        let mut stalled = Vec::new();
        for _ in 0..300 {
            stalled.push(Upload::start(&layer, 100_001, flood).await);
            // tokio's channels stop delivering to a task that never yields.
            tokio::task::yield_now().await;
        }
        assert_eq!(stalled.remove(0).finish().await.status(), 503);
        assert_eq!(honest.finish().await.status(), 200);
    }
}

#[tokio::test]
async fn a_body_that_is_being_hashed_is_not_evicted() {
    let layer = layer().memory_budget(1_000_000);
    let mut hashing = Box::pin(send(&layer, signed(vec![0; 600_000])));
    assert!(poll!(&mut hashing).is_pending());
    let mut stalled = Vec::new();
    for _ in 0..10 {
        stalled.push(Upload::start(&layer, 300_001, 300_000).await);
    }
    assert_eq!(hashing.await.status(), 200);
}

#[tokio::test]
async fn deliveries_that_queue_inside_an_axum_route_count_until_they_are_read() {
    let gate = Arc::new(Semaphore::new(0));
    let handler = {
        let gate = gate.clone();
        move |_: Bytes| async move { gate.acquire().await.unwrap().forget() }
    };
    let app = Router::new()
        .route("/webhooks", post(handler))
        .route_layer(GlobalConcurrencyLimitLayer::new(1))
        .route_layer(layer().memory_budget(130_000));
    let deliver = || app.clone().oneshot(signed([0; 50_000]));
    for _ in 0..2 {
        // One is in the handler, and two fill the budget.
        let mut accepted = [(); 3].map(|()| Box::pin(deliver()));
        for delivery in &mut accepted {
            assert!(poll!(delivery).is_pending());
        }
        assert_eq!(deliver().now_or_never().unwrap().unwrap().status(), 503);
        gate.add_permits(3);
        for delivery in accepted {
            assert_eq!(delivery.await.unwrap().status(), 200);
        }
    }
}

#[tokio::test]
async fn a_long_path_or_header_counts_like_a_body() {
    let layer = layer().memory_budget(100_000);
    let padding = "x".repeat(30_000);
    let long_path = || signed_by(&signer(), &format!("/{padding}"), "");
    let long_header = || with_header(signed(""), "x-padding", &padding);
    let heads: [&dyn Fn() -> Request<_>; 2] = [&long_path, &long_header];
    for head in heads {
        let mut stalled =
            [(); 3].map(|()| Box::pin(send(&layer, head().map(|_| stalling_after("")))));
        for request in &mut stalled {
            assert!(poll!(request).is_pending());
        }
        let answers = stalled.map(|it| it.now_or_never().map(|it| it.status().as_u16()));
        assert_eq!(answers, [Some(503), None, None]);
    }
}

#[tokio::test]
async fn a_head_that_takes_the_heads_past_a_quarter_evicts_a_head_and_not_an_upload() {
    let layer = layer().memory_budget(100_000);
    let upload = Upload::start(&layer, 70_001, 70_000).await;
    let [mut older, mut newer] = [10_000, 15_000].map(|len| {
        let head = with_header(signed(""), "x-padding", &"x".repeat(len));
        Box::pin(send(&layer, head.map(|_| stalling_after(""))))
    });
    assert!(poll!(&mut older).is_pending() && poll!(&mut newer).is_pending());
    assert_eq!(older.now_or_never().unwrap().status(), 503);
    assert_eq!(upload.finish().await.status(), 200);
}

#[tokio::test]
async fn bodies_that_are_being_hashed_leave_no_room_for_another() {
    let layer = layer().memory_budget(1_000_000);
    let deliver = || Box::pin(send(&layer, signed(vec![0; 600_000])));
    let mut hashing = deliver();
    assert!(poll!(&mut hashing).is_pending());
    assert_eq!(deliver().await.status(), 503);
    assert_eq!(hashing.await.status(), 200);
    assert_eq!(deliver().await.status(), 200);
}

#[tokio::test]
async fn setting_a_budget_makes_a_new_one() {
    let big = layer();
    let small = big.clone().memory_budget(64 * 1024);
    let stalled = |len| signed("{}").map(|_| stalling_after("x".repeat(len)));
    let mut upload = pin!(send(&big, stalled(500_000)));
    assert!(poll!(&mut upload).is_pending());

    let mut tiny = pin!(send(&small, stalled(10)));
    assert!(poll!(&mut tiny).is_pending());
    // An evicted upload would go on to be drained, and its buffer would be freed.
    let memory = allocation_counter::measure(|| assert!(upload.as_mut().now_or_never().is_none()));
    assert!(memory.bytes_current > -100_000, "{memory:?}");
}

#[cfg(feature = "senders")]
#[test]
fn a_presets_working_copy_counts_against_the_budget() {
    use tower_webhook::senders::{braintree, github};

    let body = [
        b"bt_signature=1%7C".as_slice(),
        &[b'0'; 40],
        b"&bt_payload=",
        &[0xFF; 10_000_000],
    ];
    let body = Bytes::from(body.concat());
    for (scheme, expected) in [(braintree("1"), 6), (github(), 12)] {
        let layer = VerifyWebhookLayer::new(presets::ends_of(scheme).1);
        let request = || {
            let request =
                Request::post("/").header("x-hub-signature-256", format!("sha256={:064}", 0));
            request
                .body(http_body_util::Full::new(body.clone()))
                .unwrap()
        };
        let mut waiting: Vec<_> = (0..12).map(|_| Box::pin(send(&layer, request()))).collect();
        let memory = allocation_counter::measure(|| {
            waiting.retain_mut(|response| response.now_or_never().is_none());
        });
        assert_eq!(waiting.len(), expected);
        assert!(memory.bytes_max < 75_000_000, "{memory:?}");
    }
}
