//! The bound on unverified bytes.

use futures_util::poll;
use tower_webhook::VerifyWebhookLayer;

use crate::support::{body::*, *};

const FREE: usize = 64 * 1024;

/// An upload that holds `len` bytes until it is dropped.
async fn stalled(layer: &VerifyWebhookLayer, len: usize) -> impl Future {
    let mut upload = Box::pin(send(
        layer,
        signed("").map(|_| stalling_after(vec![0; len])),
    ));
    assert!(poll!(&mut upload).is_pending());
    upload
}

async fn status(layer: &VerifyWebhookLayer, len: usize) -> u16 {
    let body = vec![0; len];
    send(layer, signed(&body).map(|_| in_frames(&body, 10_000)))
        .await
        .status()
        .as_u16()
}

#[tokio::test]
async fn clones_share_a_budget_that_spares_ordinary_deliveries() {
    let layer = layer().max_body_size(200_000).memory_budget(250_000);
    let clone = layer.clone();
    let first = stalled(&clone, FREE + 125_000).await;
    assert_eq!(
        [
            status(&layer, FREE + 125_000).await,
            status(&layer, FREE + 125_001).await
        ],
        [200, 503]
    );

    let second = stalled(&clone, FREE + 125_000).await;
    assert_eq!(
        [status(&layer, FREE).await, status(&layer, FREE + 1).await],
        [200, 503]
    );
    let response = send(&layer, signed([0; FREE + 1])).await;
    assert_eq!(status_and_text(&response), (503, "overloaded"));
    assert_eq!(response.headers()["retry-after"], "5");

    drop((first, second));
    assert_eq!(status(&layer, 200_000).await, 200);
}

#[tokio::test]
async fn the_default_is_128_mib() {
    let layer = layer().max_body_size(100 << 20);
    let _held = [
        stalled(&layer, FREE + (64 << 20)).await,
        stalled(&layer, FREE + (64 << 20) - 1).await,
    ];
    assert_eq!(
        [
            status(&layer, FREE + 1).await,
            status(&layer, FREE + 2).await
        ],
        [200, 503]
    );
}

#[tokio::test]
async fn bytes_return_on_every_path_and_the_cap_always_fits() {
    let layer = layer().max_body_size(300_000).memory_budget(0);
    let _draining = stalled(&layer, 300_001).await;
    for _ in 0..3 {
        assert_eq!(status(&layer, 300_000).await, 200);
        assert_eq!(status(&layer, 300_001).await, 413);
        assert_eq!(
            send(&layer, signed("").map(|_| in_frames([0; 300_000], 10_000)))
                .await
                .status(),
            400
        );
        drop(stalled(&layer, 300_000).await);
    }
}
