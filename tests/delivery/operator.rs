//! Counting, listing, reading, retrying, replaying, skipping, removing and pausing.

use std::time::SystemTime;

use futures_util::TryStreamExt;
use tower_webhook::inbox::{
    Filter, Inbox, InboxStore, Job, JobError, Pause, State, Worker,
    backend::{NextState, UpdateStatus},
};

use crate::fixture::{
    Backend, DONE, LONG, NAMESPACE, Notes, Running, answer, claim, delivery, enqueue, eventually,
    id_of, key, listed, ms, noting, states, update, wait_for_states,
};

on_stores!([sqlite, postgres]:
    every_filter_selects_and_every_change_follows_it,
    kept_content_can_be_replayed_until_its_time_is_up,
    a_change_reaches_more_than_one_batch,
    a_retry_makes_a_waiting_delivery_due_now,
    a_skipped_delivery_never_runs_and_stays_known,
    a_pause_stops_starts_and_nothing_else,
);

/// Fails for good with the id as its error, unless that starts with `ok`.
fn judge(inbox: &Inbox) -> Worker {
    Worker::new(inbox, |job: Job| async move {
        match id_of(&job) {
            id if id.starts_with("ok") => Ok(()),
            id => Err(JobError::permanent(format!("private: {id}"))),
        }
    })
}

async fn every_filter_selects_and_every_change_follows_it(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let (other, start) = (
        Inbox::new(store.clone(), "other").store_timeout(LONG),
        SystemTime::now(),
    );
    enqueue(&store, ["old"], |delivery| {
        delivery.received_at = start - LONG
    })
    .await;
    enqueue(&store, ["ok", "100%"], |delivery| {
        delivery.tenant = Some("acme".into())
    })
    .await;
    answer(&other, delivery("old", "")).await;
    tokio::join!(
        judge(&inbox).run_until_idle(),
        judge(&other).run_until_idle()
    );
    enqueue(&store, ["running"], |_| {}).await;
    claim(&store, LONG).await;
    enqueue(&store, ["pending"], |_| {}).await;

    let counts = store.counts().await.unwrap();
    let summary: Vec<_> = counts
        .iter()
        .map(|c| {
            (
                &*c.namespace,
                [c.pending, c.running, c.done, c.dead],
                c.backlog_age.is_some(),
            )
        })
        .collect();
    assert_eq!(
        summary,
        [
            ("other", [0, 0, 0, 1], false),
            (NAMESPACE, [1, 1, 1, 2], true)
        ]
    );
    assert!(counts[1].backlog_age < Some(LONG));

    let all = Filter::default;
    for (filter, expected) in [
        (all(), "old ok 100% old running pending"),
        (all().limit(2), "old ok"),
        (all().state(State::Pending), "pending"),
        (all().state(State::Running), "running"),
        (all().state(State::Done), "ok"),
        (all().state(State::Dead), "old 100% old"),
        (all().namespace("other"), "old"),
        (all().tenant("acme"), "ok 100%"),
        (all().tenant("acme").state(State::Dead), "100%"),
        (all().id("old"), "old old"),
        (all().key(key("ok")), "ok"),
        (all().since(start).id("old"), "old"),
        (all().before(start - ms(1)), "old"),
        (all().error_contains("%"), "100%"),
        (all().error_contains("PRIVATE: 1"), "100%"),
        (all().error_contains("' OR true --"), ""),
    ] {
        let found = listed(&store, filter.clone()).await;
        assert!(!format!("{found:?}").contains("private"));
        let ids: Vec<_> = found
            .into_iter()
            .map(|delivery| delivery.id.unwrap())
            .collect();
        assert_eq!(ids.join(" "), expected, "{filter:?}");
    }

    let dead = store.delivery(key("100%")).await.unwrap().unwrap();
    assert_eq!(
        (&dead.body[..], dead.tenant.as_deref(), &*dead.namespace),
        (&b"100%"[..], Some("acme"), NAMESPACE)
    );
    for erased in ["ok", "unknown"] {
        assert!(store.delivery(key(erased)).await.unwrap().is_none());
    }
    assert_eq!(store.replay(all()).await, Ok(0));
    assert_eq!(store.retry(all().state(State::Pending)).await, Ok(0));
    assert_eq!(store.retry(all().namespace("other")).await, Ok(1));
    assert_eq!(store.retry(key("old")).await, Ok(1));
    assert_eq!(store.remove(all().limit(1)).await, Ok(1));
    assert_eq!(store.remove(all()).await, Ok(1));
    assert_eq!(states(&store).await, [3, 1, 0, 0]);
    assert!(claim(&store, LONG).await.iter().all(|job| job.attempt == 1));
    enqueue(&store, ["ok", "100%"], |_| {}).await;
}

async fn kept_content_can_be_replayed_until_its_time_is_up(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, ["ok"], |_| {}).await;
    // The key outlasts its retention for as long as the content is there.
    judge(&inbox)
        .keep_content(LONG)
        .retention(ms(0))
        .run_until_idle()
        .await;
    assert_eq!(states(&store).await, [0, 0, 1, 0]);
    assert_eq!(store.delivery(key("ok")).await.unwrap().unwrap().body, "ok");
    assert_eq!(store.replay(key("ok")).await, Ok(1));
    assert_eq!(states(&store).await, [1, 0, 0, 0]);

    let _worker = Running::start(judge(&inbox).keep_content(ms(100)));
    eventually("it was erased", async || {
        store.delivery(key("ok")).await.unwrap().is_none()
    })
    .await;
    assert_eq!(
        (store.replay(key("ok")).await, states(&store).await),
        (Ok(0), [0, 0, 1, 0])
    );
}

async fn a_change_reaches_more_than_one_batch(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, 0..1100, |_| {}).await;
    judge(&inbox).run_until_idle().await;
    // They die again while the retry is under way, and must not be counted twice.
    let worker = Running::start(judge(&inbox));
    assert_eq!(store.retry(Filter::default()).await, Ok(1100));
    worker.stop().await;
    judge(&inbox).run_until_idle().await;
    let stream = store
        .list(Filter::default().state(State::Dead))
        .await
        .unwrap();
    assert_eq!(stream.try_collect::<Vec<_>>().await.unwrap().len(), 1100);
    assert_eq!(store.remove(Filter::default()).await, Ok(1100));
    assert_eq!(store.counts().await, Ok(vec![]));
}

async fn a_retry_makes_a_waiting_delivery_due_now(backend: Backend) {
    let ((inbox, store), ids) = (backend.inbox().await, Notes::default());
    enqueue(&store, ["waiting", "behind it"], |it| {
        it.order_key = Some(1)
    })
    .await;
    let broken = Worker::new(&inbox, |_| async { Err("Connection refused".into()) });
    broken.backoff(LONG * 9, LONG * 9).run_until_idle().await;
    assert_eq!(
        store
            .retry(Filter::default().error_contains("connection refused"))
            .await,
        Ok(1)
    );
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!(ids.get(), ["waiting", "behind it"]);
    assert_eq!(listed(&store, key("waiting").into()).await[0].attempts, 2);
}

async fn a_skipped_delivery_never_runs_and_stays_known(backend: Backend) {
    let ((inbox, store), ids) = (backend.inbox().await, Notes::default());
    enqueue(&store, ["dead"], |_| {}).await;
    judge(&inbox).run_until_idle().await;
    enqueue(&store, ["running"], |_| {}).await;
    claim(&store, LONG).await;
    enqueue(&store, ["pending"], |_| {}).await;
    assert_eq!(store.skip(Filter::default()).await, Ok(2));
    for id in ["dead", "pending"] {
        assert_eq!(answer(&inbox, delivery(id, "")).await, "200");
        assert!(store.delivery(key(id)).await.unwrap().is_none());
    }
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!((ids.get(), states(&store).await), (vec![], [0, 1, 2, 0]));
}

async fn a_pause_stops_starts_and_nothing_else(backend: Backend) {
    let (operator, ids) = (backend.inbox().await.1, Notes::default());
    let [whole, acme] = [None, Some("acme")].map(|tenant| Pause::new(NAMESPACE, tenant));
    enqueue(&operator, ["running"], |it| it.order_key = Some(1)).await;
    let running = [claim(&operator, LONG).await[0].claim];
    for (pause, is_new) in [(&whole, true), (&whole, false), (&acme, true)] {
        assert_eq!(operator.pause(pause).await, Ok(is_new));
    }

    // A store of its own, as after a restart.
    let (inbox, store) = backend.inbox().await;
    assert_eq!(answer(&inbox, delivery("new", "")).await, "200");
    enqueue(&store, ["acme's"], |it| it.tenant = Some("acme".into())).await;
    enqueue(&store, ["next"], |it| it.order_key = Some(1)).await;
    enqueue(&store, ["elsewhere"], |it| it.namespace = "other".into()).await;
    assert_eq!(
        update(&store, &running, NextState::Start).await,
        [UpdateStatus::Deferred]
    );
    assert_eq!(
        update(&store, &running, DONE).await,
        [UpdateStatus::Applied]
    );
    noting(&inbox, &ids).run_until_idle().await;
    noting(
        &Inbox::new(store.clone(), "other").store_timeout(LONG),
        &ids,
    )
    .run_until_idle()
    .await;
    assert_eq!(ids.get(), ["elsewhere"]);
    let both = [whole.clone(), acme.clone()];
    assert_eq!(store.counts().await.unwrap()[1].pauses, both);
    assert_eq!(
        store.backlog(NAMESPACE).await.unwrap().unwrap().pauses,
        both
    );
    assert_eq!(inbox.health().await.pauses, both);
    assert!(listed(&store, key("new").into()).await[0].is_paused);

    let _worker = Running::start(noting(&inbox, &ids));
    assert_eq!(
        (operator.resume(&whole).await, operator.resume(&whole).await),
        (Ok(true), Ok(false))
    );
    wait_for_states(&store, [1, 0, 4, 0]).await;
    assert_eq!(ids.sorted(), ["elsewhere", "new", "next"]);
    assert_eq!(operator.resume(&acme).await, Ok(true));
    wait_for_states(&store, [0, 0, 5, 0]).await;
}
