use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{Router, routing::post};
use futures_util::poll;
use tower_webhook::{Key, Signer, VerifyWebhookLayer};

use crate::support::{wire::*, *};

#[tokio::test]
async fn keys_change_at_once_and_a_bad_list_changes_nothing() {
    let (verifier, keys) = verifier().rotatable();
    let layer = VerifyWebhookLayer::new(verifier.rotatable().0);
    assert!(keys.replace([OTHER_SECRET, "whsec_"]).is_err() && keys.replace([""; 0]).is_err());
    assert_eq!(send(&layer, signed("")).await.status(), 200);

    keys.clone()
        .replace([
            Key::new(OTHER_SECRET).named("new"),
            Key::new(SECRET).named("old"),
        ])
        .unwrap();
    assert_eq!(
        handled(&send(&layer, signed("")).await).unwrap().key_name(),
        Some("old")
    );

    let mut half_hashed = Box::pin(send(&layer, signed(vec![0; 600_000])));
    assert!(poll!(&mut half_hashed).is_pending());
    keys.replace([OTHER_SECRET]).unwrap();
    assert_eq!(handled(&half_hashed.await).unwrap().key_name(), Some("old"));
    assert_eq!(send(&layer, signed("")).await.status(), 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn rotating_under_load_refuses_no_delivery() {
    let (verifier, keys) = verifier().rotatable();
    let address = serve(
        Router::new()
            .route("/webhooks", post(|| async {}))
            .route_layer(VerifyWebhookLayer::new(verifier)),
    )
    .await;
    let rotations = Arc::new(AtomicUsize::new(0));
    let sender = |rotations: Arc<AtomicUsize>| async move {
        let mut sent = 0;
        while sent < 100 || rotations.load(Ordering::Relaxed) < 100 {
            assert_eq!(send_to(address, signed("{}")).await.status(), 200);
            sent += 1;
        }
    };
    let senders = [(); 4].map(|()| tokio::spawn(sender(rotations.clone())));
    while !senders.iter().all(|sender| sender.is_finished()) {
        // The key in use moves between the ends of lists of different lengths.
        let turn = rotations.fetch_add(1, Ordering::Relaxed);
        let mut list: Vec<_> = (0..turn % 4)
            .map(|_| Signer::generate_secret().unwrap())
            .collect();
        list.insert(
            if turn.is_multiple_of(3) {
                0
            } else {
                list.len()
            },
            SECRET.to_owned(),
        );
        keys.replace(list).unwrap();
    }
    futures_util::future::try_join_all(senders).await.unwrap();
}
