//! Retries, limits, pruning and shutdown.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::Semaphore, time::sleep};
use tower_webhook::inbox::{Filter, Inbox, InboxStore, Job, JobError, State, Worker};

use crate::fixture::{
    Backend, Counter, LEASE, LONG, NAMESPACE, Running, answer, backend::open_inbox, claim,
    delivery, enqueue, eventually, id_of, link::Link, listed, ms, states, wait_for_states,
};

on_stores!([sqlite, postgres]:
    every_failure_is_retried_until_dead,
    a_retry_waits_for_its_backoff,
    a_retry_waits_as_long_as_the_handler_asks,
    what_is_claimed_ahead_is_handed_back_at_no_cost,
    a_dropped_worker_stops_its_handlers,
    only_free_slots_are_claimed_and_shutdown_waits_for_them,
    shutdown_hands_back_what_outlasts_the_grace,
    a_handler_slower_than_its_lease_runs_once,
    pruning_beside_claims_takes_only_what_is_done,
);

on_stores!([postgres]: a_worker_claims_ahead_over_a_slow_link);

async fn fill(inbox: &Inbox, deliveries: usize) {
    let answers =
        join_all((0..deliveries).map(|id| answer(inbox, delivery(&id.to_string(), "")))).await;
    assert!(answers.iter().all(|answer| answer == "200"), "{answers:?}");
}

/// A worker whose handler counts its start, and then needs a permit from `gate`.
fn gated(inbox: &Inbox, starts: &Counter, gate: &Arc<Semaphore>) -> Worker {
    let (starts, gate) = (starts.clone(), gate.clone());
    Worker::new(inbox, move |_| {
        starts.add();
        let passed = gate.clone().acquire_owned();
        async { Ok(passed.await.map(drop)?) }
    })
}

async fn every_failure_is_retried_until_dead(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    for id in ["error", "panic", "hang"] {
        answer(&inbox, delivery(id, "always")).await;
        answer(&inbox, delivery(&format!("{id} once"), "once")).await;
    }
    answer(&inbox, delivery("permanent", "always")).await;
    let worker = Worker::new(&inbox, |job: Job| async move {
        match job.delivery.id.unwrap().split(' ').next().unwrap() {
            _ if job.delivery.body == "once" && job.attempt > 1 => Ok(()),
            "error" => Err(format!("a\0b\n{}", "é".repeat(5000)).into()),
            "panic" => panic!("the handler's own fault"),
            "hang" => std::future::pending().await,
            _ => Err(JobError::permanent("hopeless")),
        }
    });
    let _worker = Running::start(
        worker
            .max_attempts(3)
            .backoff(ms(1), ms(1))
            .deadline(ms(200)),
    );
    wait_for_states(&store, [0, 0, 3, 4]).await;
    let dead = listed(&store, Filter::default().state(State::Dead)).await;
    let mut dead: Vec<_> = dead
        .into_iter()
        .map(|dead| (dead.error.unwrap(), dead.attempts))
        .collect();
    dead.sort();
    let cut = format!("a b {}", "é".repeat(1020));
    let expected = [
        (&*cut, 3),
        ("handler_panicked: the handler's own fault", 3),
        ("handler_timeout", 3),
        ("hopeless", 1),
    ];
    assert_eq!(
        dead,
        expected.map(|(error, attempts)| (error.to_owned(), attempts))
    );
}

async fn a_retry_waits_for_its_backoff(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    // Only the inbox's nudge can wake a worker that polls this rarely.
    let worker = Worker::new(&inbox, |_| async { Err("not now".into()) });
    tokio::spawn(
        worker
            .backoff(LONG * 9, LONG * 9)
            .poll_interval(LONG * 9)
            .run(std::future::pending()),
    );
    sleep(ms(100)).await;
    fill(&inbox, 1).await;
    eventually("it failed", async || {
        let pending = listed(&store, Filter::default().state(State::Pending)).await;
        pending
            .first()
            .is_some_and(|pending| pending.error.as_deref() == Some("not now"))
    })
    .await;
    assert!(claim(&store, LONG).await.is_empty());
}

async fn only_free_slots_are_claimed_and_shutdown_waits_for_them(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    fill(&inbox, 10).await;
    let worker = Running::start(gated(&inbox, &starts, &gate).concurrency(3));
    eventually("three had started", async || starts.get() == 3).await;
    assert_eq!(states(&store).await, [7, 3, 0, 0]);
    let mut stopped = Box::pin(worker.stop());
    assert!(tokio::time::timeout(ms(100), &mut stopped).await.is_err());
    gate.add_permits(1);
    stopped.await;
    assert_eq!((starts.get(), states(&store).await), (3, [7, 0, 3, 0]));
}

async fn shutdown_hands_back_what_outlasts_the_grace(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    fill(&inbox, 1).await;
    let worker =
        Running::start(Worker::new(&inbox, |_| std::future::pending()).shutdown_grace(ms(20)));
    wait_for_states(&store, [0, 1, 0, 0]).await;
    worker.stop().await;
    assert_eq!(claim(&store, LONG).await[0].attempt, 1);
}

async fn a_handler_slower_than_its_lease_runs_once(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    fill(&inbox, 1).await;
    let _workers = [(); 2].map(|()| Running::start(gated(&inbox, &starts, &gate).lease(LEASE)));
    sleep(LEASE + ms(500)).await;
    gate.add_permits(1);
    wait_for_states(&store, [0, 0, 1, 0]).await;
    assert_eq!(starts.get(), 1);
}

async fn pruning_beside_claims_takes_only_what_is_done(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    fill(&inbox, 300).await;
    let runs = Counter::default();
    let worker = || {
        let runs = runs.clone();
        Worker::new(&inbox, move |job: Job| {
            runs.add();
            async move {
                match job.delivery.id.as_deref() {
                    Some("7") => Err(JobError::permanent("hopeless")),
                    _ => Ok(()),
                }
            }
        })
    };
    let workers = [(); 3].map(|()| Running::start(worker().retention(ms(0))));
    wait_for_states(&store, [0, 0, 0, 1]).await;
    join_all(workers.map(Running::stop)).await;
    assert_eq!(runs.get(), 300);

    let _worker = Running::start(worker());
    fill(&inbox, 1).await;
    wait_for_states(&store, [0, 0, 1, 1]).await;
    assert_eq!(store.prune(NAMESPACE, Some(LONG)).await, Ok(false));
    assert_eq!(store.prune("other", Some(ms(0))).await, Ok(false));
    assert_eq!(states(&store).await, [0, 0, 1, 1]);
}

#[tokio::test]
async fn running_until_idle_tries_all_that_is_due_and_keeps_an_errors_causes() {
    #[derive(Debug)]
    struct Wrapped(std::io::Error);
    impl std::fmt::Display for Wrapped {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cannot bill")
        }
    }
    impl std::error::Error for Wrapped {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    for id in 0..20 {
        assert_eq!(answer(&inbox, delivery(&id.to_string(), "")).await, "200");
    }
    let worker = Worker::new(&inbox, |job: Job| async move {
        match job.delivery.id.as_deref() {
            Some("7") => Err(Wrapped(std::io::Error::other("card declined")).into()),
            _ => Ok(()),
        }
    });
    worker.backoff(LONG, LONG).run_until_idle().await;
    assert_eq!(states(&store).await, [1, 0, 19, 0]);
    let failed = listed(&store, Filter::default().state(State::Pending))
        .await
        .remove(0);
    assert_eq!(failed.error.as_deref(), Some("cannot bill: card declined"));
}

async fn a_retry_waits_as_long_as_the_handler_asks(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, ["longer", "shorter", "a date"], |_| {}).await;
    let worker = Worker::new(&inbox, |job: Job| async move {
        let wait = match &*id_of(&job) {
            "shorter" => ms(1),
            "longer" => LONG * 60,
            // Some APIs send the time of the reset, in seconds since 1970.
            _ => ms(1_800_000_000_000),
        };
        Err(JobError::retry_after(wait).with_source("429"))
    });
    worker.backoff(LONG * 4, LONG * 4).run_until_idle().await;
    let pending = listed(&store, Filter::default().error_contains("429")).await;
    let minutes = |n: usize| {
        pending[n]
            .retry_at
            .unwrap()
            .duration_since(pending[n].received_at)
            .unwrap()
            .as_secs()
            / 60
    };
    assert_eq!(minutes(0), 60);
    assert!((2..=4).contains(&minutes(1)), "{}", minutes(1));
    assert_eq!(minutes(2), 24 * 60);
}

async fn what_is_claimed_ahead_is_handed_back_at_no_cost(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, 0..400, |_| {}).await;
    // Quick at first, so that the worker claims ahead, and then stuck.
    let slowing = || {
        let starts = Counter::default();
        let worker = Worker::new(&inbox, move |_| {
            let is_stuck = starts.add() >= 100;
            async move {
                if is_stuck {
                    std::future::pending().await
                } else {
                    Ok(())
                }
            }
        });
        Running::start(worker.concurrency(2).max_attempts(1).shutdown_grace(ms(1)))
    };
    let worker = slowing();
    eventually("it claimed ahead", async || {
        matches!(states(&store).await, [_, 3..=400, 100, 0])
    })
    .await;
    wait_for_states(&store, [298, 2, 100, 0]).await;
    worker.stop().await;

    let worker = slowing();
    eventually("it claimed ahead", async || {
        matches!(states(&store).await, [_, 3..=400, 200, 0])
    })
    .await;
    worker.stop().await;
    assert_eq!(states(&store).await, [200, 0, 200, 0]);
    let pending = listed(&store, Filter::default().state(State::Pending)).await;
    assert!(pending.iter().all(|delivery| delivery.attempts == 0));
}

async fn a_dropped_worker_stops_its_handlers(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    enqueue(&store, ["a"], |_| {}).await;
    tokio::select! {
        () = gated(&inbox, &starts, &gate).run(std::future::pending()) => unreachable!(),
        () = eventually("the handler started", async || starts.get() == 1) => {}
    }
    eventually("the handler was dropped", async || {
        Arc::strong_count(&gate) == 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn running_until_idle_returns_though_a_claim_outlasts_the_poll_interval() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    fill(&inbox, 3).await;
    let worker = Worker::new(&inbox, |_| async { Ok(()) }).poll_interval(Duration::from_nanos(1));
    tokio::time::timeout(LONG, worker.run_until_idle())
        .await
        .unwrap();
    assert_eq!(states(&store).await, [0, 0, 3, 0]);
}

/// Claiming only for its free slots, it would need several minutes.
async fn a_worker_claims_ahead_over_a_slow_link(backend: Backend) {
    let link = Link::to(&backend.url).await;
    let ((inbox, _), store) = (open_inbox(&link.url).await, backend.inbox().await.1);
    enqueue(&store, 0..3000, |_| {}).await;
    link.set_round_trip(ms(200));
    let _worker = Running::start(Worker::new(&inbox, |_| async { Ok(()) }));
    wait_for_states(&store, [0, 0, 3000, 0]).await;
}
