//! What dedupe and the worker do when one call to the store fails, or a lease ends under them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::join_all};
use tokio::{sync::Semaphore, time::sleep};
use tower::Layer;
use tower_webhook::{
    dedupe::{self, DedupeLayer},
    inbox::{Inbox, InboxStore, Job, JobOutcome, Worker, backend::ClaimRequest},
    store::{MemoryStore, SqlStore, StoreErrorKind},
};

use crate::fixture::{
    Backend, Counter, DEAD, LEASE, LONG, NAMESPACE, Notes, Running, answer, claim, delivery,
    enqueue, eventually, faulty::Faulty, id_of, key, ms, noting, states, update, wait_for_states,
};

/// For tests on a paused clock, which take no real time.
const PAUSED_LEASE: Duration = Duration::from_secs(9);

/// Sends the same delivery through a layer of its own, as another process would get it.
async fn deliver(store: Arc<impl dedupe::DedupeStore>, runs: &Counter, takes: Duration) -> String {
    let dedupe = DedupeLayer::new(store, NAMESPACE).lease(PAUSED_LEASE);
    answer(&dedupe.layer(runs.handler(takes)), delivery("a", "")).await
}

#[tokio::test(start_paused = true)]
async fn a_lease_outlasts_a_few_failed_renewals() {
    let (store, runs) = (Arc::new(MemoryStore::default()), Counter::default());
    let first = deliver(Faulty::failing(&store, "renew", 3), &runs, 3 * PAUSED_LEASE);
    let second = async {
        sleep(2 * PAUSED_LEASE).await;
        deliver(store.clone(), &runs, ms(0)).await
    };
    let (first, second) = tokio::join!(first, second);
    assert_eq!([first, second], ["200 handled", "503 in_progress"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_cancelled_once_its_lease_may_be_anothers() {
    let (store, runs) = (Arc::new(MemoryStore::default()), Counter::default());
    let store = Faulty::failing(&store, "renew", usize::MAX);
    assert!(
        deliver(store, &runs, 2 * PAUSED_LEASE)
            .await
            .starts_with("503")
    );
    sleep(2 * PAUSED_LEASE).await;
    assert_eq!(runs.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_completion_that_failed_is_made_up_for() {
    let (store, runs) = (Arc::new(MemoryStore::default()), Counter::default());
    let first = deliver(Faulty::failing(&store, "complete", 3), &runs, ms(0)).await;
    sleep(2 * PAUSED_LEASE).await;
    assert_eq!(
        [first, deliver(store, &runs, ms(0)).await],
        ["200 handled", "200"]
    );
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_a_failed_attempt_like_any_other() {
    let backend = Backend::sqlite();
    let (store, notes) = (backend.inbox().await.1, Notes::default());
    enqueue(&store, ["a"], |it| it.body = vec![7; 1 << 20].into()).await;
    let faulty = Faulty::failing(&store, "read_body", usize::MAX);
    let (inbox, noted) = (
        Inbox::new(faulty, NAMESPACE).store_timeout(LONG),
        notes.clone(),
    );
    let worker = noting(&inbox, &notes)
        .max_attempts(2)
        .backoff(LONG, LONG)
        .on_outcome(move |it| {
            noted.add(format!(
                "{} {:?} {}",
                it.attempt,
                it.outcome,
                it.error.unwrap()
            ));
        });
    worker.clone().run_until_idle().await;
    assert_eq!(states(&store).await, [1, 0, 0, 0]);
    assert_eq!(store.retry(key("a")).await, Ok(1));
    worker.run_until_idle().await;
    assert_eq!(states(&store).await, [0, 0, 0, 1]);
    assert_eq!(
        notes.get(),
        [1, 2].map(|n| format!("{n} Failed cannot read the body: a test's fault"))
    );
}

#[tokio::test]
async fn an_outcome_that_the_store_rejects_holds_up_no_other() {
    let backend = Backend::sqlite();
    let store = backend.inbox().await.1;
    enqueue(&store, 0..8, |_| {}).await;
    let bad = key("5");
    let faulty = Faulty::new(&store, move |name, claims| {
        let is_bad = name == "complete" && claims.iter().any(|claim| claim.key == bad);
        is_bad.then_some(StoreErrorKind::InvalidData)
    });
    let inbox = Inbox::new(faulty, NAMESPACE).store_timeout(LONG);
    let worker = Worker::new(&inbox, |_| async { Ok(()) });
    worker.lease(LONG).run_until_idle().await;
    assert_eq!(states(&store).await, [0, 1, 7, 0]);
}

#[tokio::test]
async fn a_worker_cancels_a_handler_once_its_lease_may_be_anothers() {
    for is_taken in [true, false] {
        let backend = Backend::sqlite();
        let (store, outcomes) = (backend.inbox().await.1, Notes::default());
        enqueue(&store, ["a"], |_| {}).await;
        let faulty = Faulty::failing(&store, "renew", if is_taken { 0 } else { usize::MAX });
        let inbox = Inbox::new(faulty, NAMESPACE).store_timeout(LONG);
        let worker = Worker::new(&inbox, move |job: Job| {
            let store = store.clone();
            async move {
                if is_taken {
                    update(&store, &[job.claim], DEAD).await;
                }
                std::future::pending().await
            }
        });
        let noted = outcomes.clone();
        let worker = worker.on_outcome(move |report| noted.add(report.outcome.as_str()));
        let worker = Running::start(worker.lease(ms(300)).shutdown_grace(ms(0)));
        eventually("it was cancelled", async || !outcomes.get().is_empty()).await;
        worker.stop().await;
        assert_eq!(outcomes.get()[0], JobOutcome::LeaseLost.as_str());
    }
}

#[tokio::test]
async fn a_shutdown_neither_adds_a_crash_nor_forgets_one() {
    let backend = Backend::sqlite();
    let ((inbox, store), starts) = (backend.inbox().await, Notes::default());
    enqueue(&store, ["crashed"], |_| {}).await;
    claim(&store, ms(0)).await;
    enqueue(&store, ["large"], |it| it.body = vec![7; 1 << 20].into()).await;
    let noted = starts.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        noted.add(id_of(&job));
        std::future::pending()
    });
    let worker = Running::start(worker.shutdown_grace(ms(0)));
    eventually("both started", async || starts.get().len() == 2).await;
    worker.stop().await;

    let claimed = store
        .claim(&ClaimRequest::new(NAMESPACE, 2, LONG))
        .await
        .unwrap();
    let counts: Vec<_> = claimed
        .iter()
        .map(|it| (it.job.attempt, it.crashes))
        .collect();
    assert_eq!(counts, [(1, 1), (1, 0)]);
}

/// A worker for one tenant's two deliveries, of which it runs the first and holds the second.
/// Each handler notes its start, and ends once `gate` is closed.
async fn holding_one(
    store: &SqlStore,
    inbox: &Inbox,
    starts: &Notes,
    gate: &Arc<Semaphore>,
) -> Worker {
    enqueue(store, ["first", "second"], |it| {
        it.tenant = Some("a".into())
    })
    .await;
    let (starts, gate) = (starts.clone(), gate.clone());
    let worker = Worker::new(inbox, move |job: Job| {
        starts.add(id_of(&job));
        gate.clone().acquire_owned().map(|_| Ok(()))
    });
    worker.concurrency(2)
}

#[tokio::test]
async fn a_worker_does_not_take_a_delivery_over_from_itself() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    let (starts, gate) = (Notes::default(), Arc::new(Semaphore::new(0)));
    let worker = Running::start(
        holding_one(&store, &inbox, &starts, &gate)
            .await
            .lease(LONG),
    );
    eventually("one started", async || starts.get().len() == 1).await;
    // A claim passes over a tenant that is at its limit, so the rows lose their tenant too.
    backend
        .sql("UPDATE tower_webhook_deliveries SET lease_until = 0, tenant_prefix = x''")
        .await;
    enqueue(&store, ["later"], |_| {}).await;
    eventually("it claimed again", async || starts.get().len() == 2).await;
    gate.close();
    wait_for_states(&store, [0, 0, 3, 0]).await;
    worker.stop().await;
    assert_eq!(starts.sorted(), ["first", "later", "second"]);
}

#[tokio::test]
async fn a_delivery_that_was_lost_while_it_waited_for_a_slot_never_starts() {
    let backend = Backend::sqlite();
    let (store, renewals) = (backend.inbox().await.1, Counter::default());
    let counted = renewals.clone();
    let counting = Faulty::new(&store, move |name, _| {
        (name == "renew").then(|| counted.add());
        None
    });
    let inbox = Inbox::new(counting, NAMESPACE).store_timeout(LONG);
    let (starts, gate) = (Notes::default(), Arc::new(Semaphore::new(0)));
    let worker = Running::start(
        holding_one(&store, &inbox, &starts, &gate)
            .await
            .lease(ms(300)),
    );
    eventually("one started", async || starts.get().len() == 1).await;
    backend
        .sql("UPDATE tower_webhook_deliveries SET state = 'dead', token = NULL WHERE seq = 2")
        .await;
    let before = renewals.get();
    eventually("a whole renewal has passed", async || {
        renewals.get() >= before + 2
    })
    .await;
    gate.close();
    wait_for_states(&store, [0, 0, 1, 1]).await;
    worker.stop().await;
    assert_eq!(starts.get(), ["first"]);
}

#[tokio::test]
async fn one_failed_renewal_does_not_cancel_a_handler_that_is_past_its_first_lease() {
    // Long enough that a busy machine does not miss a renewal for real.
    let lease = 3 * LEASE;
    let backend = Backend::sqlite();
    let (store, late_renewals) = (backend.inbox().await.1, Counter::default());
    enqueue(&store, ["a"], |_| {}).await;
    let (counted, began) = (late_renewals.clone(), Instant::now());
    let faulty = Faulty::new(&store, move |name, _| {
        let is_late = name == "renew" && began.elapsed() > lease + ms(500);
        (is_late && counted.add() == 0).then_some(StoreErrorKind::Unavailable)
    });
    let (inbox, starts) = (
        Inbox::new(faulty, NAMESPACE).store_timeout(LONG),
        Counter::default(),
    );
    let started = starts.clone();
    let worker = Worker::new(&inbox, move |_| {
        started.add();
        let late_renewals = late_renewals.clone();
        async move {
            while late_renewals.get() < 2 {
                sleep(ms(10)).await;
            }
            Ok(())
        }
    });
    worker.lease(lease).run_until_idle().await;
    assert_eq!((starts.get(), states(&store).await), (1, [0, 0, 1, 0]));
}

#[tokio::test]
async fn a_worker_that_cannot_record_its_work_takes_little_more() {
    let backend = Backend::sqlite();
    let (store, starts) = (backend.inbox().await.1, Counter::default());
    enqueue(&store, 0..40, |_| {}).await;
    let inbox = Inbox::new(Faulty::failing(&store, "complete", usize::MAX), NAMESPACE);
    let started = starts.clone();
    let worker = Worker::new(&inbox, move |_| {
        started.add();
        sleep(ms(100)).map(Ok)
    });
    let _worker = Running::start(worker.concurrency(1));
    eventually("one started", async || starts.get() > 0).await;
    sleep(ms(2000)).await;
    assert!(starts.get() < 15, "{}", starts.get());
}

#[tokio::test]
async fn a_store_that_refuses_huge_writes_takes_a_burst_of_large_deliveries() {
    let backend = Backend::sqlite();
    let faulty = Faulty::new(&backend.inbox().await.1, |name, deliveries| {
        (name == "enqueue" && deliveries.len() > 2).then_some(StoreErrorKind::Unavailable)
    });
    let inbox = Inbox::new(faulty, NAMESPACE).store_timeout(LONG);
    let burst = (0..12).map(|id| answer(&inbox, delivery(&id.to_string(), vec![7; 600_000])));
    assert_eq!(join_all(burst).await, ["200"; 12]);
}

#[tokio::test]
async fn the_first_crash_costs_a_large_delivery_no_attempt() {
    let backend = Backend::sqlite();
    let ((inbox, store), starts) = (backend.inbox().await, Counter::default());
    enqueue(&store, ["a"], |it| it.body = vec![7; 1 << 20].into()).await;
    let started = starts.clone();
    let worker = Worker::new(&inbox, move |_| {
        started.add();
        std::future::pending()
    });
    let _worker = Running::start(worker.lease(LONG));
    eventually("it started", async || starts.get() == 1).await;
    backend
        .sql("UPDATE tower_webhook_deliveries SET lease_until = 0")
        .await;
    assert_eq!(claim(&store, LONG).await[0].attempt, 1);
}
