//! Deliveries with one order key run one at a time, in the order of their arrival.

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_webhook::inbox::{
    Filter, InboxStore, Job, JobError, Worker,
    backend::{NextState, Update},
};

use crate::fixture::{
    Backend, LONG, Notes, Running, answer, claim, delivery, enqueue, id_of, ms, states,
    wait_for_states,
};

on_stores!([sqlite, postgres]:
    the_order_holds_across_workers_arrivals_and_failures,
    each_way_to_end_lets_the_next_run,
    a_long_line_hides_no_other_key,
);

async fn the_order_holds_across_workers_arrivals_and_failures(backend: Backend) {
    const KEYS: usize = 6;
    const EACH: usize = 25;
    let notes = Notes::default();
    let (mut inboxes, mut workers) = (Vec::new(), Vec::new());
    // Each has a store of its own, as another process would.
    for _ in 0..3 {
        let inbox = backend
            .inbox()
            .await
            .0
            .order_by(|_, body| Some(body.clone()));
        let notes = notes.clone();
        let worker = Worker::new(&inbox, move |job: Job| {
            let notes = notes.clone();
            async move {
                let id = id_of(&job);
                notes.add(format!("{id} starts"));
                sleep(ms(u64::from(job.claim.key.0[0] % 3))).await;
                notes.add(format!("{id} ends"));
                match (id.rsplit('-').next(), job.attempt) {
                    (Some("3"), 1) => Err("once".into()),
                    (Some("7"), _) => Err(JobError::permanent("hopeless")),
                    _ => Ok(()),
                }
            }
        });
        workers.push(Running::start(worker.backoff(ms(30), ms(30))));
        inboxes.push(inbox);
    }
    let send = async |key: usize| {
        for n in 0..EACH {
            assert_eq!(
                answer(
                    &inboxes[(key + n) % 3],
                    delivery(&format!("{key}-{n}"), key.to_string())
                )
                .await,
                "200"
            );
            sleep(ms((n % 4) as u64)).await;
        }
    };
    join_all((0..KEYS).map(send)).await;
    wait_for_states(
        &backend.inbox().await.1,
        [0, 0, (KEYS * (EACH - 1)) as u64, KEYS as u64],
    )
    .await;
    for key in 0..KEYS {
        let runs = (0..=3).chain(3..EACH);
        let expected: Vec<_> = runs
            .flat_map(|n| ["starts", "ends"].map(|what| format!("{key}-{n} {what}")))
            .collect();
        let noted: Vec<_> = notes
            .get()
            .into_iter()
            .filter(|note| note.starts_with(&format!("{key}-")))
            .collect();
        assert_eq!(noted, expected);
    }
}

async fn each_way_to_end_lets_the_next_run(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, ["a", "b", "c", "d"], |delivery| {
        delivery.order_key = Some(-1)
    })
    .await;
    let only = async |id: &str| {
        let jobs = claim(&store, LONG).await;
        assert_eq!(jobs.iter().map(id_of).collect::<Vec<_>>(), [id]);
        jobs[0].claim
    };
    store
        .update(&[Update::new(only("a").await, NextState::Dead, 1)])
        .await
        .unwrap();
    store.complete(&[only("b").await], LONG).await.unwrap();
    store.release(&[only("c").await]).await.unwrap();
    let c = only("c").await;

    // What comes back goes first, but not beside what is running.
    assert_eq!(
        (
            store.replay(Filter::default()).await,
            store.retry(Filter::default()).await
        ),
        (Ok(1), Ok(1))
    );
    enqueue(&store, ["another key"], |delivery| {
        delivery.order_key = Some(2)
    })
    .await;
    only("another key").await;
    store.complete(&[c], ms(0)).await.unwrap();
    store.complete(&[only("a").await], ms(0)).await.unwrap();
    store
        .update(&[Update::new(only("b").await, NextState::Retry(LONG), 1)])
        .await
        .unwrap();
    enqueue(&store, ["e"], |delivery| delivery.order_key = Some(-1)).await;
    assert!(claim(&store, LONG).await.is_empty());
}

async fn a_long_line_hides_no_other_key(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, 0..9000, |delivery| delivery.order_key = Some(1)).await;
    enqueue(&store, ["last"], |delivery| delivery.order_key = Some(2)).await;
    for id in ["0", "last"] {
        assert_eq!(
            claim(&store, LONG)
                .await
                .iter()
                .map(id_of)
                .collect::<Vec<_>>(),
            [id]
        );
    }
}

#[tokio::test]
async fn the_next_in_line_does_not_wait_for_a_poll() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, 0..3, |delivery| delivery.order_key = Some(1)).await;
    let worker = Worker::new(&inbox, |_| async {
        sleep(ms(50)).await;
        Ok(())
    });
    worker.poll_interval(LONG).run_until_idle().await;
    assert_eq!(states(&store).await, [0, 0, 3, 0]);
}
