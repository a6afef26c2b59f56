//! Completion in the handler's own transaction.

use std::sync::{Arc, Mutex};

use sqlx::{Connection, PgPool, SqliteConnection, postgres::PgPoolOptions};
use tokio::{sync::Semaphore, time::sleep};
use tower_webhook::{
    inbox::{Inbox, Job, JobError, Worker},
    store::{JobTransaction, SqlStore},
};

use crate::fixture::{
    Backend, Counter, DONE, LEASE, LONG, NAMESPACE, Notes, Running, answer, backend::Application,
    claim, delivery, enqueue, eventually, id_of, link::Link, ms, noting, states, update,
    wait_for_states,
};

on_stores!([sqlite, postgres]: only_one_transaction_has_an_effect, a_handler_goes_on_after_its_commit, a_commit_outlives_its_worker, an_error_after_any_drivers_commit_is_reported_as_a_success);
on_stores!([sqlite]: ignoring_the_completions_error_commits_nothing);
on_stores!([postgres]:
    tokio_postgres_commits_an_effect_once_even_if_it_ignores_the_error,
    a_transaction_that_never_ends_holds_up_only_its_own_delivery,
    the_manuals_handler_recovers_from_a_silent_failover,
    handlers_that_use_up_the_pool_hold_up_nothing, the_handlers_search_path_does_not_matter);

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
    assert_eq!(states(&store).await, [0, 0, 1, 0]);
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
            // Its lease is renewed meanwhile.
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
        let job = claim(&store, LONG).await.remove(0);
        application.transact(&job, true).await.unwrap();
        update(&store, &[job.claim], DONE).await;
    }
    assert_eq!(application.effects().await, ["a", "b"]);
    assert_eq!(states(&store).await, [0, 0, 2, 0]);
    assert_eq!(claim(&decoy, LONG).await[0].delivery.body, "decoy");
}

async fn a_commit_outlives_its_worker(backend: Backend) {
    let ((inbox, store), ids) = (backend.inbox().await, Notes::default());
    backend.sql(Application::CREATE_EFFECTS).await;
    enqueue(&store, ["committed", "next"], |it| it.order_key = Some(1)).await;
    let job = claim(&store, ms(0)).await.remove(0);
    Application::connect(&backend.url)
        .await
        .transact(&job, true)
        .await
        .unwrap();
    noting(&inbox, &ids).run_until_idle().await;
    assert_eq!(
        (ids.get(), states(&store).await),
        (vec!["next".into()], [0, 0, 2, 0])
    );
}

/// Three runs of one delivery: a job that was taken over, its owner, and the owner again.
async fn three_runs(backend: &Backend) -> [(&'static str, Job); 3] {
    let (_, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    enqueue(&store, ["a"], |_| {}).await;
    let late = claim(&store, ms(0)).await.remove(0);
    let owner = claim(&store, LONG).await.remove(0);
    [("late", late), ("owner", owner.clone()), ("again", owner)]
}

async fn tokio_postgres_commits_an_effect_once_even_if_it_ignores_the_error(backend: Backend) {
    let (mut client, connection) = tokio_postgres::connect(&backend.url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    for (name, job) in three_runs(&backend).await {
        let transaction = client.transaction().await.unwrap();
        transaction
            .execute("INSERT INTO effects VALUES ($1)", &[&name])
            .await
            .unwrap();
        let completion = job.completion().unwrap();
        let [first, second] = &completion.params;
        let completed = transaction.execute(completion.sql, &[first, second]).await;
        assert_eq!(completed.is_ok(), name == "owner");
        drop(transaction.commit().await);
    }
    assert_eq!(
        Application::connect(&backend.url).await.effects().await,
        ["owner"]
    );
    assert_eq!(states(&backend.inbox().await.1).await, [0, 0, 1, 0]);
}

async fn ignoring_the_completions_error_commits_nothing(backend: Backend) {
    let runs = three_runs(&backend).await;
    let mut connection = SqliteConnection::connect(&backend.url).await.unwrap();
    for (name, job) in runs {
        let effect = sqlx::query("BEGIN IMMEDIATE; INSERT INTO effects VALUES ($1)").bind(name);
        effect.execute(&mut connection).await.unwrap();
        let completion = job.completion().unwrap();
        let [first, second] = completion.params;
        let complete = sqlx::query(sqlx::AssertSqlSafe(completion.sql))
            .bind(first)
            .bind(second);
        assert_eq!(
            complete.execute(&mut connection).await.is_ok(),
            name == "owner"
        );
        drop(sqlx::query("COMMIT").execute(&mut connection).await);
    }
    assert_eq!(
        Application::connect(&backend.url).await.effects().await,
        ["owner"]
    );
}

/// The server sees the same if a connection is dropped at its `COMMIT`.
async fn a_transaction_that_never_ends_holds_up_only_its_own_delivery(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let (pool, open) = (
        PgPool::connect(&backend.url).await.unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    enqueue(&store, ["stuck"], |_| {}).await;
    let kept = open.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        let (pool, kept) = (pool.clone(), kept.clone());
        async move {
            if id_of(&job) != "stuck" || job.attempt > 1 {
                return Ok(());
            }
            let (mut transaction, completion) = (pool.begin().await?, job.completion()?);
            let [first, second] = completion.params;
            let complete = sqlx::query(sqlx::AssertSqlSafe(completion.sql))
                .bind(first)
                .bind(second);
            complete.execute(&mut *transaction).await?;
            kept.lock().unwrap().push(transaction);
            Err("no answer to the commit".into())
        }
    }));
    eventually("its row was locked", async || {
        !open.lock().unwrap().is_empty()
    })
    .await;
    enqueue(&store, 0..2000, |_| {}).await;
    wait_for_states(&store, [0, 1, 2000, 0]).await;
    open.lock().unwrap().clear();
    wait_for_states(&store, [0, 0, 2001, 0]).await;
}

async fn the_manuals_handler_recovers_from_a_silent_failover(backend: Backend) {
    backend.sql(Application::CREATE_EFFECTS).await;
    let (link, outcomes) = (Link::to(&backend.url).await, Notes::default());
    // One connection goes silent in the handler's hands, and the other while it is idle.
    let pool = SqlStore::postgres_pool_options()
        .max_connections(2)
        .connect(&link.url)
        .await
        .unwrap();
    drop(tokio::join!(pool.acquire(), pool.acquire()));
    let store = Arc::new(SqlStore::postgres(pool.clone()).await.unwrap());
    enqueue(&store, ["a"], |_| {}).await;
    let used = pool.clone();
    let worker = Worker::new(&Inbox::new(store, NAMESPACE), move |job: Job| {
        let (pool, link) = (used.clone(), link.clone());
        async move {
            let mut transaction = pool.begin().await?;
            sqlx::query("INSERT INTO effects VALUES ('a')")
                .execute(&mut *transaction)
                .await?;
            if job.attempt == 1 {
                link.silence();
            }
            Ok(transaction.commit_with(&job).await?)
        }
    });
    let noted = outcomes.clone();
    let _worker = Running::start(worker.on_outcome(move |it| noted.add(it.outcome.as_str())));
    eventually("it ran again", async || {
        outcomes.get() == ["handler_failed", "succeeded"]
    })
    .await;
    assert_eq!(
        Application::connect(&backend.url).await.effects().await,
        ["a"]
    );
    let (first, second) = tokio::join!(pool.acquire(), pool.acquire());
    assert!(first.is_ok() && second.is_ok());
}

async fn an_error_after_any_drivers_commit_is_reported_as_a_success(backend: Backend) {
    let ((inbox, store), reports) = (backend.inbox().await, Notes::default());
    enqueue(&store, ["COMMIT", "ROLLBACK"], |_| {}).await;
    let (backend, noted) = (Arc::new(backend), reports.clone());
    let used = backend.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let backend = used.clone();
        async move {
            let completion = job.completion()?;
            let [first, second] = completion.params.map(|it| it.to_string());
            let complete = completion.sql.replace("$1", &first).replace("$2", &second);
            backend
                .sql(&format!("BEGIN; {complete}; {}", id_of(&job)))
                .await;
            Err(JobError::permanent("afterwards"))
        }
    });
    let worker = worker.on_outcome(move |it| {
        noted.add(format!(
            "{:?} {:?} {}",
            it.delivery.body, it.outcome, it.is_dead
        ))
    });
    worker.concurrency(1).run_until_idle().await;
    assert_eq!(
        reports.get(),
        [r#"b"COMMIT" Succeeded false"#, r#"b"ROLLBACK" Failed true"#]
    );
    assert_eq!(states(&store).await, [0, 0, 1, 1]);
}
