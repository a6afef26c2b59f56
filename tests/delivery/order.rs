//! Deliveries with one order key run one at a time, in the order of their arrival.

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_webhook::inbox::{Filter, Job, JobError, Worker, backend::NextState};

use crate::fixture::{
    Backend, DONE, LONG, Notes, Running, answer, claim, delivery, enqueue, id_of, key, listed, ms,
    noting, states, update, wait_for_states,
};

on_stores!([sqlite, postgres]:
    the_order_holds_across_workers_arrivals_and_failures,
    each_way_to_end_lets_the_next_run,
    a_dead_delivery_blocks_its_key_until_an_operator_deals_with_it,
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
        workers.push(Running::start(
            worker.backoff(ms(30), ms(30)).dead_blocks_key(false),
        ));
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
    enqueue(&store, ["a", "b", "c", "d"], |it| it.order_key = Some(-1)).await;
    let only = async |id: &str| {
        let jobs = claim(&store, LONG).await;
        assert_eq!(jobs.iter().map(id_of).collect::<Vec<_>>(), [id]);
        [jobs[0].claim]
    };
    update(
        &store,
        &only("a").await,
        NextState::Dead { blocks_key: false },
    )
    .await;
    update(
        &store,
        &only("b").await,
        NextState::Done { keep_content: LONG },
    )
    .await;
    update(&store, &only("c").await, NextState::Retry(ms(0))).await;
    let c = only("c").await;

    // What comes back goes first, but not beside what is running.
    assert_eq!(
        (
            store.replay(Filter::default()).await,
            store.retry(Filter::default()).await
        ),
        (Ok(1), Ok(1))
    );
    enqueue(&store, ["another key"], |it| it.order_key = Some(2)).await;
    only("another key").await;
    update(&store, &c, DONE).await;
    update(&store, &only("a").await, DONE).await;
    update(&store, &only("b").await, NextState::Retry(LONG)).await;
    enqueue(&store, ["e"], |it| it.order_key = Some(-1)).await;
    assert!(claim(&store, LONG).await.is_empty());
}

async fn a_dead_delivery_blocks_its_key_until_an_operator_deals_with_it(backend: Backend) {
    let ((inbox, store), ids) = (backend.inbox().await, Notes::default());
    for (order_key, name) in (0..).zip(["retried", "skipped", "removed"]) {
        enqueue(&store, [name, &format!("{name}, next")], |it| {
            it.order_key = Some(order_key)
        })
        .await;
    }
    Worker::new(&inbox, |_| async { Err(JobError::permanent("a bug")) })
        .run_until_idle()
        .await;
    assert_eq!(states(&store).await, [3, 0, 0, 3]);
    let blocked = listed(&store, key("retried, next").into()).await;
    assert_eq!(blocked[0].blocked_by, Some(key("retried")));
    assert_eq!(store.retry(key("retried, next")).await, Ok(0));

    assert_eq!(store.retry(key("retried")).await, Ok(1));
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!(store.skip(key("skipped")).await, Ok(1));
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!(store.remove(key("removed")).await, Ok(1));
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!(
        ids.get(),
        ["retried", "retried, next", "skipped, next", "removed, next"]
    );
}

async fn a_long_line_hides_no_other_key(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, 0..9000, |delivery| delivery.order_key = Some(1)).await;
    enqueue(&store, ["last"], |delivery| delivery.order_key = Some(2)).await;
    let ids: Vec<_> = claim(&store, LONG).await.iter().map(id_of).collect();
    assert_eq!(ids, ["0", "last"]);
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
