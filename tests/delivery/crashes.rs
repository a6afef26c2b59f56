//! Real processes that race, freeze and die.

use std::fs;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_webhook::inbox::{Filter, State};

use crate::fixture::{
    Backend, LEASE, answer,
    backend::Application,
    daemon::signal,
    delivery, enqueue, eventually, listed, ms,
    receiver::{Load, effects, post_to, start},
    states, wait_for_states,
};

on_stores!([sqlite, postgres, redis]:
    duplicates_sent_to_two_processes_run_once,
    a_second_process_runs_what_the_first_failed,
    dedupe_loses_nothing_to_sigkill,
    a_frozen_owner_stops_its_handler_when_it_wakes,
);
on_stores!([sqlite, postgres]:
    two_inboxes_store_and_run_a_duplicate_once,
    the_inbox_has_exactly_one_effect_despite_sigkill,
    a_payload_that_kills_the_worker_dies_alone_and_can_be_retried,
    what_was_claimed_ahead_of_a_crash_loses_no_attempt,
    a_suspect_that_takes_long_is_logged_and_holds_up_others_only_for_a_lease,
);

/// Sends each of five ids to two processes at once, four times each.
async fn race(backend: &Backend, mode: &str) -> [crate::support::process::Server; 2] {
    let receivers = [start(backend, mode), start(backend, mode)];
    for id in ["a", "b", "c", "d", "e"] {
        let answers = join_all((0..8).map(|n| post_to(receivers[n % 2].address, id, "20"))).await;
        assert!(answers.iter().any(|status| status == "200"), "{answers:?}");
        assert!(
            answers
                .iter()
                .all(|status| status == "200" || status == "503"),
            "{answers:?}"
        );
    }
    receivers
}

async fn duplicates_sent_to_two_processes_run_once(backend: Backend) {
    race(&backend, "dedupe").await;
    assert_eq!(effects(&backend), ["a", "b", "c", "d", "e"]);
}

async fn two_inboxes_store_and_run_a_duplicate_once(backend: Backend) {
    let _receivers = race(&backend, "inbox").await;
    wait_for_states(&backend.inbox().await.1, [0, 0, 5, 0]).await;
    assert_eq!(effects(&backend), ["a", "b", "c", "d", "e"]);
}

async fn a_second_process_runs_what_the_first_failed(backend: Backend) {
    let (first, second) = (start(&backend, "failing"), start(&backend, "dedupe"));
    let failing = tokio::spawn(post_to(first.address, "a", "300"));
    first.wait_for_line("started a");
    // No answer may be 200 before the effect.
    eventually("the retry ran", async || {
        post_to(second.address, "a", "0").await == "200"
    })
    .await;
    assert_eq!(effects(&backend), ["a"]);
    assert_eq!(failing.await.unwrap(), "500");
}

/// Kills a receiver three times under load. Returns the last one, and the ids that were sent.
async fn kill_under_load(backend: &Backend, mode: &str) -> (impl Sized + use<>, Vec<String>) {
    let (mut receiver, mut random) = (start(backend, mode), fastrand::Rng::with_seed(3));
    let load = Load::start(receiver.address);
    for _ in 0..3 {
        load.wait_for_more(10).await;
        sleep(ms(random.u64(..40))).await;
        drop(receiver);
        receiver = start(backend, mode);
        load.redirect(receiver.address);
    }
    (receiver, load.finish().await)
}

async fn dedupe_loses_nothing_to_sigkill(backend: Backend) {
    let (_receiver, sent) = kill_under_load(&backend, "dedupe").await;
    let mut effects = effects(&backend);
    effects.dedup();
    assert_eq!(effects, sent);
}

async fn the_inbox_has_exactly_one_effect_despite_sigkill(backend: Backend) {
    let (_, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    let (_receiver, sent) = kill_under_load(&backend, "transaction").await;
    wait_for_states(&store, [0, 0, sent.len() as u64, 0]).await;
    assert_eq!(
        Application::connect(&backend.url).await.effects().await,
        sent
    );
}

async fn a_frozen_owner_stops_its_handler_when_it_wakes(backend: Backend) {
    let (first, second) = (start(&backend, "dedupe"), start(&backend, "dedupe"));
    let frozen = tokio::spawn(post_to(first.address, "a", "50000"));
    first.wait_for_line("started a");
    signal(&first.child, "STOP");
    sleep(LEASE).await;
    eventually("the other took over", async || {
        post_to(second.address, "a", "0").await == "200"
    })
    .await;
    signal(&first.child, "CONT");
    assert_eq!(frozen.await.unwrap(), "503");
    // The first one's release must not have undone the second's completion.
    assert_eq!(post_to(first.address, "a", "0").await, "200");
    assert_eq!(effects(&backend), ["a"]);
}

async fn a_payload_that_kills_the_worker_dies_alone_and_can_be_retried(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    // The neighbours are still running each time that the poison strikes beside them.
    for (id, body) in [("a", "100"), ("poison", "poison"), ("b", "100")] {
        assert_eq!(answer(&inbox, delivery(id, body)).await, "200");
    }
    enqueue(&store, ["elsewhere"], |it| {
        (it.namespace, it.body) = ("other".into(), "500".into())
    })
    .await;
    let (mut receiver, mut crashes) = (start(&backend, "inbox"), 0);
    eventually("nothing was left to run", async || {
        if receiver.child.try_wait().unwrap().is_some() {
            crashes += 1;
            receiver = start(&backend, "inbox");
        }
        matches!(states(&store).await, [0, 0, ..])
    })
    .await;
    let dead = listed(&store, Filter::default().state(State::Dead)).await;
    assert_eq!(
        dead.iter()
            .map(|dead| (dead.id.as_deref(), dead.attempts))
            .collect::<Vec<_>>(),
        [(Some("poison"), 1)]
    );
    assert_eq!(crashes, 6);

    fs::write(backend.file("cure"), "").unwrap();
    assert_eq!(store.retry(dead[0].key).await, Ok(1));
    wait_for_states(&store, [0, 0, 4, 0]).await;
    let mut effects = effects(&backend);
    effects.dedup();
    assert_eq!(effects, ["a", "b", "elsewhere", "poison"]);
}

async fn what_was_claimed_ahead_of_a_crash_loses_no_attempt(backend: Backend) {
    let (_, store) = backend.inbox().await;
    let ids = (0..200).map(|n| {
        if n == 100 {
            "poison".to_owned()
        } else {
            format!("quick {n}")
        }
    });
    enqueue(&store, ids, |_| {}).await;
    let mut receiver = start(&backend, "one attempt");
    eventually("nothing was left to run", async || {
        if receiver.child.try_wait().unwrap().is_some() {
            receiver = start(&backend, "one attempt");
        }
        matches!(states(&store).await, [0, 0, ..])
    })
    .await;
    assert_eq!(states(&store).await, [0, 0, 199, 1]);
    let dead = listed(&store, Filter::default().state(State::Dead)).await;
    assert_eq!(dead[0].id.as_deref(), Some("poison"));
}

async fn a_suspect_that_takes_long_is_logged_and_holds_up_others_only_for_a_lease(
    backend: Backend,
) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, ["suspect"], |it| it.body = "600000".into()).await;
    backend
        .sql("UPDATE tower_webhook_deliveries SET crashes = 3")
        .await;
    assert_eq!(listed(&store, Filter::default()).await[0].crashes, 3);
    let receiver = start(&backend, "inbox");
    assert!(
        receiver
            .wait_for_line("run alone")
            .contains(r#"id="suspect""#)
    );
    enqueue(&store, ["quick"], |it| it.namespace = "other".into()).await;
    wait_for_states(&store, [0, 1, 1, 0]).await;
}
