//! Completion in the handler's own transaction.

use std::sync::Arc;

use sqlx::{PgPool, postgres::PgPoolOptions};
use tokio::{sync::Semaphore, time::sleep};
use tower_webhook::{
    inbox::{Inbox, Job, Worker},
    store::{JobTransaction, SqlStore},
};

use crate::fixture::{
    Backend, Counter, LEASE, LONG, NAMESPACE, Notes, Running, answer, backend::Application, claim,
    delivery, enqueue, eventually, ms, states, wait_for_states,
};

on_stores!([sqlite, postgres]: only_one_transaction_has_an_effect, a_handler_goes_on_after_its_commit);
on_stores!([postgres]: handlers_that_use_up_the_pool_hold_up_nothing, the_handlers_search_path_does_not_matter);

async fn only_one_transaction_has_an_effect(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    let application = Application::connect(&backend.url).await;
    answer(&inbox, delivery("a", "")).await;

    let late = claim(&store, ms(20)).await.remove(0);
    sleep(ms(30)).await;
    let owner = claim(&store, LONG).await.remove(0);
    assert!(application.transact(&late, true).await.is_err());
    assert!(application.transact(&owner, false).await.is_err());
    assert!(application.effects().await.is_empty());
    application.transact(&owner, true).await.unwrap();
    let kept = application.texts("SELECT id FROM tower_webhook_content");
    assert!(kept.await.is_empty());
    assert!(application.transact(&owner, true).await.is_err());
    assert_eq!(application.effects().await, ["a"]);

    // A rollback first, and then a failure after the commit.
    answer(&inbox, delivery("b", "")).await;
    let used = application.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let application = used.clone();
        async move {
            application.transact(&job, job.attempt > 1).await?;
            Err("too late to matter".into())
        }
    });
    let outcomes = Notes::default();
    let noted = outcomes.clone();
    let worker = worker.on_outcome(move |report| noted.add(format!("{:?}", report.outcome)));
    let worker = Running::start(worker.backoff(ms(1), ms(1)));
    wait_for_states(&store, [0, 0, 2, 0]).await;
    worker.stop().await;
    assert_eq!(outcomes.get(), ["Failed", "Succeeded"]);
    assert_eq!(states(&store).await, [0, 0, 2, 0]);
    assert_eq!(application.effects().await, ["a", "b"]);
}

async fn a_handler_goes_on_after_its_commit(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    let (application, ends) = (Application::connect(&backend.url).await, Counter::default());
    enqueue(&store, ["a"], |_| {}).await;
    let counted = ends.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let (application, ends) = (application.clone(), counted.clone());
        async move {
            application.transact(&job, true).await?;
            // A renewal finds that the claim has ended.
            sleep(ms(400)).await;
            ends.add();
            Ok(())
        }
    });
    worker
        .lease(ms(300))
        .keep_content(LONG)
        .run_until_idle()
        .await;
    assert_eq!((ends.get(), states(&store).await), (1, [0, 0, 1, 0]));
    assert_eq!(
        store.replay(tower_webhook::inbox::Filter::default()).await,
        Ok(1)
    );
}

async fn handlers_that_use_up_the_pool_hold_up_nothing(backend: Backend) {
    let pool = PgPool::connect(&backend.url).await.unwrap();
    let store = Arc::new(SqlStore::postgres(pool.clone()).await.unwrap());
    let inbox = Inbox::new(store.clone(), NAMESPACE).store_timeout(LONG / 4);
    let (holders, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    let worker = || {
        let (pool, holders, gate) = (pool.clone(), holders.clone(), gate.clone());
        let worker = Worker::new(&inbox, move |job: Job| {
            let (pool, holders, gate) = (pool.clone(), holders.clone(), gate.clone());
            async move {
                if job.delivery.body == "needs no connection" {
                    return Ok(());
                }
                let transaction = pool.begin().await?;
                holders.add();
                drop(gate.acquire().await);
                Ok(transaction.commit_with(&job).await?)
            }
        });
        Running::start(worker.lease(LEASE))
    };
    enqueue(&store, 0..12, |_| {}).await;
    let _workers = [worker(), worker()];
    eventually("the pool was used up", async || holders.get() == 10).await;

    assert_eq!(
        answer(&inbox, delivery("new", "needs no connection")).await,
        "200"
    );
    wait_for_states(&store, [0, 12, 1, 0]).await;
    sleep(LEASE + ms(200)).await;
    gate.add_permits(1);
    wait_for_states(&store, [0, 0, 13, 0]).await;
    assert_eq!(holders.get(), 12);
}

async fn the_handlers_search_path_does_not_matter(backend: Backend) {
    // Tables of the same names in the handler's schema must not be taken for the store's.
    let (_, decoy) = backend.inbox().await;
    backend
        .sql(&format!(
            r#"CREATE SCHEMA "Our hooks"; {}"#,
            Application::CREATE_EFFECTS
        ))
        .await;
    let own_schema = PgPoolOptions::new().after_connect(|connection, _| {
        Box::pin(async {
            sqlx::query(r#"SET search_path = "Our hooks""#)
                .execute(connection)
                .await
                .map(drop)
        })
    });
    let store = SqlStore::postgres(own_schema.connect(&backend.url).await.unwrap())
        .await
        .unwrap();
    enqueue(&decoy, ["decoy"], |_| {}).await;
    enqueue(&store, ["a", "b"], |delivery| delivery.order_key = Some(1)).await;

    let application = Application::connect(&backend.url).await;
    for _ in 0..2 {
        application
            .transact(&claim(&store, LONG).await[0], true)
            .await
            .unwrap();
    }
    assert_eq!(application.effects().await, ["a", "b"]);
    assert_eq!(states(&store).await, [0, 0, 2, 0]);
    assert_eq!(claim(&decoy, LONG).await[0].delivery.body, "decoy");
}
