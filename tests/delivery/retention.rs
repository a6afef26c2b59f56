//! How long a finished delivery is remembered.

use std::{sync::Arc, time::Duration};

use tower::{Layer, ServiceExt};
use tower_webhook::{
    Verifier, VerifyWebhookLayer,
    dedupe::DedupeLayer,
    inbox::{Filter, InboxStore},
    scheme::Scheme,
    store::MemoryStore,
};

use crate::{
    fixture::{
        Backend, Counter, NAMESPACE, Notes, answer, delivery, enqueue, listed, ms, noting, summary,
    },
    support::{SECRET, collected},
};

on_stores!([sqlite, postgres]:
    the_inbox_remembers_for_as_long_as_the_sender_retries,
    a_key_that_is_overdue_is_forgotten_soon_after_it_is_done,
);

const DAY: Duration = Duration::from_hours(24);

/// With the day that is allowed for lag, its repeats come within 30 days.
fn retrying_for_a_month() -> VerifyWebhookLayer {
    let scheme = Scheme::standard().retry_period(29 * DAY);
    VerifyWebhookLayer::new(Verifier::for_scheme(scheme, [SECRET]).unwrap())
}

#[tokio::test(start_paused = true)]
async fn dedupe_remembers_for_as_long_as_the_sender_retries() {
    let dedupe = || DedupeLayer::new(Arc::new(MemoryStore::default()), NAMESPACE);
    for (dedupe, days) in [(dedupe(), 30), (dedupe().retention(2 * DAY), 2)] {
        let service = retrying_for_a_month().layer(dedupe.layer(Counter::default().handler(ms(0))));
        for (wait, expected) in [(days - 1, "200 handled"), (2, "200"), (0, "200 handled")] {
            let response = service.clone().oneshot(delivery("a", "")).await.unwrap();
            assert_eq!(summary(&collected(response).await), expected);
            tokio::time::sleep(wait * DAY).await;
        }
    }
}

/// Moves what is stored into the past, prunes, and returns the ids that are still known.
async fn known_after(
    backend: &Backend,
    time: Duration,
    retention: Option<Duration>,
) -> Vec<String> {
    let (store, millis) = (backend.inbox().await.1, time.as_millis());
    let moved = ["received_at", "retained_from", "repeats_until"]
        .map(|it| format!("{it} = {it} - {millis}"));
    backend
        .sql(&format!(
            "UPDATE tower_webhook_keys SET {}",
            moved.join(", ")
        ))
        .await;
    store.prune(NAMESPACE, retention).await.unwrap();
    let known = listed(&store, Filter::default()).await;
    known.into_iter().filter_map(|it| it.id).collect()
}

async fn the_inbox_remembers_for_as_long_as_the_sender_retries(backend: Backend) {
    let (inbox, _) = backend.inbox().await;
    let handle = async |id| {
        let service = retrying_for_a_month().layer(inbox.clone());
        assert_eq!(
            service.oneshot(delivery(id, "")).await.unwrap().status(),
            200
        );
        noting(&inbox, &Notes::default()).run_until_idle().await;
    };
    assert_eq!(answer(&inbox, delivery("usual", "")).await, "200");
    handle("patient").await;
    assert_eq!(
        known_after(&backend, 6 * DAY, None).await,
        ["usual", "patient"]
    );
    assert_eq!(known_after(&backend, 2 * DAY, None).await, ["patient"]);
    assert_eq!(known_after(&backend, 21 * DAY, None).await, ["patient"]);
    assert!(known_after(&backend, 2 * DAY, None).await.is_empty());

    handle("with a retention that is set").await;
    assert!(
        known_after(&backend, 3 * DAY, Some(2 * DAY))
            .await
            .is_empty()
    );
}

async fn a_key_that_is_overdue_is_forgotten_soon_after_it_is_done(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, ["late"], |_| {}).await;
    assert_eq!(known_after(&backend, 8 * DAY, None).await, ["late"]);
    noting(&inbox, &Notes::default()).run_until_idle().await;
    assert!(
        known_after(&backend, Duration::from_hours(1), None)
            .await
            .is_empty()
    );
}
