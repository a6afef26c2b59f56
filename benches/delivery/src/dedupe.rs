//! What `DedupeLayer` adds to a verified route.

use std::{sync::Arc, time::Duration};

use axum::routing::post;
use tower_webhook::dedupe::{DedupeLayer, DedupeStore};

use crate::{
    median, report,
    senders::{send, serve},
};

pub(crate) async fn run(store: Arc<dyn DedupeStore>) {
    let with = serve(post(|| async {}).layer(DedupeLayer::new(store, "bench"))).await;
    let without = serve(post(|| async {})).await;
    let (mut rounds, period) = (Vec::new(), Duration::from_millis(50));
    for _ in 0..15 {
        rounds.push([
            median(send(with, 1, period).await.0),
            median(send(without, 1, period).await.0),
        ]);
    }
    report(
        "dedupe, 1 sender, latency in µs",
        ["with", "without"],
        &rounds,
    );
}
