//! The inbox beside one `INSERT … ON CONFLICT DO NOTHING` per request.

use std::time::Duration;

use axum::{
    Extension,
    routing::{post, post_service},
};
use bytes::Bytes;
use http::StatusCode;
use tower_webhook::{Verified, inbox::Inbox};

use crate::{
    database::Database,
    drain::drain,
    median, report,
    senders::{send, serve},
};

const SENDERS: usize = 64;

pub(crate) async fn beside_the_baseline(database: &Database) {
    let inbox = Inbox::new(database.store.clone(), "bench");
    let ours = serve(post_service(inbox.clone())).await;
    let pool = database.clone();
    let baseline = serve(post(
        |Extension(verified): Extension<Verified>, body: Bytes| async move {
            match pool.insert_baseline(verified.id().unwrap(), &body).await {
                true => StatusCode::OK,
                false => StatusCode::SERVICE_UNAVAILABLE,
            }
        },
    ))
    .await;

    let (mut rounds, period) = (Vec::new(), Duration::from_millis(50));
    for _ in 0..31 {
        rounds.push([
            median(send(ours, 1, period).await.0),
            median(send(baseline, 1, period).await.0),
        ]);
    }
    report("1 sender, latency in µs", ["inbox", "baseline"], &rounds);

    let (mut fills, mut drains, period) = (Vec::new(), Vec::new(), Duration::from_millis(700));
    for _ in 0..7 {
        let filled = send(ours, SENDERS, period).await.1;
        let pending = database.store.counts().await.unwrap()[0].pending;
        drains.push([drain(&database.store, pending as usize).await, filled]);
        fills.push([filled, send(baseline, SENDERS, period).await.1]);
    }
    report(
        "64 senders, deliveries a second",
        ["inbox", "baseline"],
        &fills,
    );
    report("deliveries a second", ["drained", "filled"], &drains);
}
