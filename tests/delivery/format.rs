//! What released code stored. Every later release must still pass this.
//!
//! The files in `released/` were written through the API of the release with format version 1. Each
//! has an inbox row in every state, with the state as its id, and two dedupe rows.

use std::{env, fs, process::Command, thread, time::Duration};

use tower::Layer;
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Filter, InboxStore, Job, State, Worker},
    store::{SqlDialect, SqlStore, StoreErrorKind},
};

use crate::{
    examples::{command, terminate},
    fixture::{
        Backend, Counter, NAMESPACE, Notes, answer, backend::Application, delivery, eventually,
        id_of, listed, ms, receiver::Load, states, wait_for_states,
    },
    support::{SECRET, process::Server},
};

on_stores!([sqlite, postgres]:
    version_1_opens_whole_in_two_processes_at_once,
    version_1_opens_whole_after_the_printed_sql,
    version_1_opens_whole_after_a_kill_halfway,
    expired_dedupe_rows_are_deleted,
);
on_stores!([redis]: redis_keys_of_version_1_open_whole);

// Computed with Python's hashlib from the manual's formula, for the namespace `test`.
const KEY_OF_A: &str = "abeec7efdbf45e2ed5e99ea47703e8d7ad8ab05d419dffa36f5fb46adf081f35";
const KEY_OF_B: &str = "7893af8a13226ef4a5f0cb084c6e02df72e859add72bbbf713877997f0e66448";
const KEY_WITH_TENANT_AND_BODY: &str =
    "7c0d50d91cb92b610931438aba77ab5ff6af8594a806f04be08b6e74f97844dd";

#[test]
fn keys_follow_the_formula() {
    assert_eq!(DeliveryKey::new("test", None, "a").to_string(), KEY_OF_A);
    assert_eq!(
        DeliveryKey::with_body("test", Some("acme"), "a", b"body").to_string(),
        KEY_WITH_TENANT_AND_BODY
    );
    assert!(KEY_OF_A[1..].parse::<DeliveryKey>().is_err());
}

async fn a_is_done_and_b_is_running(backend: &Backend) {
    let service = backend
        .dedupe()
        .await
        .0
        .layer(Counter::default().handler(ms(0)));
    assert_eq!(answer(&service, delivery("a", "")).await, "200");
    assert_eq!(answer(&service, delivery("b", "")).await, "503 in_progress");
}

async fn restore_version_1(backend: &Backend) {
    match backend.kind() {
        "sqlite" => fs::write(
            backend.file("store.db"),
            include_bytes!("released/format_1.sqlite"),
        )
        .unwrap(),
        _ => drop(
            backend
                .sql(include_str!("released/format_1.postgres.sql"))
                .await,
        ),
    }
}

async fn assert_whole(backend: &Backend) {
    a_is_done_and_b_is_running(backend).await;
    let (inbox, store) = backend.inbox().await;
    let rows = async || {
        let all = listed(&store, Filter::default()).await.into_iter();
        all.map(|row| {
            let [id, tenant, error] =
                [row.id, row.tenant, row.error].map(Option::unwrap_or_default);
            assert_eq!(row.scheme, None);
            format!(
                "{id}|{}|{}|{tenant}|{error}",
                row.state.as_str(),
                row.attempts
            )
        })
        .collect::<Vec<_>>()
    };
    for repeat in ["done", "running", "backing off"] {
        assert_eq!(answer(&inbox, delivery(repeat, "")).await, "200");
    }
    assert_eq!(
        rows().await,
        [
            "done|done|1||",
            "dead|dead|25|acme|hopeless",
            "backing off|pending|3||not now",
            "running|running|1||",
            "lapsed|running|1||",
            "due again|pending|1||once",
            "pending|pending|0|acme|",
        ]
    );
    assert_eq!(states(&store).await, [3, 2, 1, 1]);
    let dead = DeliveryKey::new(NAMESPACE, Some("acme"), "dead");
    assert_eq!(
        store.delivery(dead).await.unwrap().unwrap().body,
        b"\0\xffdead"[..]
    );
    assert_eq!(store.retry(dead).await, Ok(1));

    let handled = Notes::default();
    let noted = handled.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let stored = &job.delivery;
        assert_eq!(stored.body, [b"\0\xff", id_of(&job).as_bytes()].concat());
        assert_eq!(stored.path_and_query, "/webhooks?q=1");
        assert_eq!(
            stored.headers.get_all("h").iter().collect::<Vec<_>>(),
            ["1", "2"]
        );
        assert!(
            stored
                .received_at
                .duration_since(stored.timestamp.unwrap())
                .unwrap()
                < ms(2000)
        );
        noted.add(format!(
            "{} {} {:?}",
            id_of(&job),
            job.attempt,
            stored.tenant
        ));
        async { Ok(()) }
    });
    worker.retention(Duration::MAX).run_until_idle().await;
    assert_eq!(
        handled.sorted(),
        [
            r#"dead 1 Some("acme")"#,
            "due again 2 None",
            "lapsed 2 None",
            r#"pending 1 Some("acme")"#
        ]
    );
    assert_eq!(
        rows().await[2..5],
        [
            "backing off|pending|3||not now",
            "running|running|1||",
            "lapsed|done|2||"
        ]
    );
    let with_content =
        "SELECT state FROM tower_webhook_inbox WHERE length(body) + length(headers) > 0";
    assert_eq!(
        Application::connect(&backend.url)
            .await
            .texts(with_content)
            .await,
        ["running"]
    );

    store.prune(NAMESPACE, Duration::ZERO).await.unwrap();
    assert_eq!(states(&store).await, [1, 1, 0, 0]);
    assert!(
        listed(&store, Filter::default().state(State::Done))
            .await
            .is_empty()
    );
}

async fn version_1_opens_whole_in_two_processes_at_once(backend: Backend) {
    restore_version_1(&backend).await;
    let starting = [(); 2].map(|()| command("inbox", &backend));
    let starting = starting.map(|mut command| thread::spawn(move || Server::start(&mut command)));
    drop(starting.map(|starting| starting.join().unwrap()));
    assert_whole(&backend).await;
}

async fn version_1_opens_whole_after_the_printed_sql(backend: Backend) {
    restore_version_1(&backend).await;
    let error = SqlStore::connect_existing(&backend.url).await.unwrap_err();
    assert!(
        error.kind() == StoreErrorKind::UnknownFormat && error.to_string().contains("--from 1"),
        "{error}"
    );
    let dialect = if backend.kind() == "sqlite" {
        SqlDialect::Sqlite
    } else {
        SqlDialect::Postgres
    };
    backend
        .sql(&format!("BEGIN; {} COMMIT", dialect.migration(1).unwrap()))
        .await;
    SqlStore::connect_existing(&backend.url).await.unwrap();
    assert_whole(&backend).await;
}

async fn version_1_opens_whole_after_a_kill_halfway(backend: Backend) {
    restore_version_1(&backend).await;
    // The migration sets the version after it has made the tables, and before their triggers.
    let (stall, unstall) = match backend.kind() {
        "sqlite" => (
            "CREATE TRIGGER stall AFTER UPDATE ON tower_webhook_format BEGIN
               SELECT count(*) FROM (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n);
             END",
            "DROP TRIGGER stall",
        ),
        _ => (
            "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
             CREATE TRIGGER stall AFTER UPDATE ON tower_webhook_format EXECUTE FUNCTION stall()",
            "DROP FUNCTION stall CASCADE",
        ),
    };
    backend.sql(stall).await;
    let mut migrating = command("inbox", &backend).spawn().unwrap();
    eventually("it was halfway", async || match backend.kind() {
        "sqlite" => {
            use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
            let options = backend
                .url
                .parse::<SqliteConnectOptions>()
                .unwrap()
                .busy_timeout(ms(300));
            let write = sqlx::raw_sql("BEGIN IMMEDIATE; ROLLBACK");
            write
                .execute(&mut options.connect().await.unwrap())
                .await
                .is_err()
        }
        _ => {
            let sleeping = "SELECT query FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
            !Application::connect(&backend.url)
                .await
                .texts(sleeping)
                .await
                .is_empty()
        }
    })
    .await;
    migrating.kill().and_then(|()| migrating.wait()).unwrap();
    backend.sql(unstall).await;
    assert!(SqlStore::connect_existing(&backend.url).await.is_err());
    assert_whole(&backend).await;
}

/// `.ci/run` builds the released `inbox` example, and puts its path in `RELEASED_INBOX`.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and the released code"]
async fn a_rolling_deploy_refuses_loses_and_repeats_nothing() {
    for backend in [Backend::sqlite(), Backend::postgres()] {
        let mut released = Command::new(env::var("RELEASED_INBOX").expect("set RELEASED_INBOX"));
        released
            .env("DATABASE_URL", &backend.url)
            .env("WEBHOOK_SECRET", SECRET)
            .env("ADDR", "127.0.0.1:0");
        let old = Server::start(&mut released);
        let load = Load::start(old.address);
        load.wait_for_more(100).await;
        let new = Server::start(&mut command("inbox", &backend));
        // These reach the old process, which stores them in the new tables.
        load.wait_for_more(100).await;
        load.redirect(new.address);
        load.wait_for_more(50).await;
        assert!(
            !old.output().contains("store_unavailable"),
            "{}",
            old.output()
        );
        let mut handled = terminate(old).await;

        let sent = load.finish().await;
        wait_for_states(&backend.inbox().await.1, [0, 0, sent.len() as u64, 0]).await;
        handled.extend(terminate(new).await);
        handled.sort();
        assert_eq!(handled, sent);
    }
}

async fn expired_dedupe_rows_are_deleted(backend: Backend) {
    restore_version_1(&backend).await;
    backend
        .sql("UPDATE tower_webhook_dedupe SET expires_at = 1000")
        .await;
    answer(
        &backend
            .dedupe()
            .await
            .0
            .layer(Counter::default().handler(ms(0))),
        delivery("a", ""),
    )
    .await;
    let expired = "SELECT CASE WHEN expires_at = 1000 THEN 'expired' ELSE 'live' END FROM tower_webhook_dedupe";
    assert_eq!(
        Application::connect(&backend.url)
            .await
            .texts(expired)
            .await,
        ["live"]
    );
}

async fn redis_keys_of_version_1_open_whole(backend: Backend) {
    let [a, b] = [KEY_OF_A, KEY_OF_B].map(|key| format!("tower-webhook:1:{key}"));
    backend.redis_command::<()>(&["SET", &a, "done"]).await;
    backend
        .redis_command::<()>(&["SET", &b, &format!("running:{}", "01".repeat(16))])
        .await;
    a_is_done_and_b_is_running(&backend).await;

    backend
        .redis_command::<()>(&["SET", &a, "something else"])
        .await;
    backend.redis_command::<()>(&["DEL", &b]).await;
    let service = backend
        .dedupe()
        .await
        .0
        .layer(Counter::default().handler(ms(0)));
    assert_eq!(
        answer(&service, delivery("a", "")).await,
        "503 store_unavailable"
    );
    assert_eq!(answer(&service, delivery("b", "")).await, "200 handled");
    assert_eq!(backend.redis_command::<String>(&["GET", &b]).await, "done");
    assert!((604_000..=604_800).contains(&backend.redis_command::<u32>(&["TTL", &b]).await));
}
