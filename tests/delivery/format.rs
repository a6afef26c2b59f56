//! What released code stored. Every later release must still pass this.
//!
//! The files in `released/` were written through the API of the releases with those formats. Format 1
//! has an inbox row in every state, with the state as its id, and two dedupe rows. Format 2 is that
//! database after its upgrade, with more rows in the namespace `second`.

use std::{fs, path::Path, thread, time::Duration};

use tower::Layer;
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Filter, Inbox, InboxStore, Job, Worker},
    store::{SqlDialect, SqlStore, StoreErrorKind},
};

use crate::{
    examples::command,
    fixture::{
        Backend, Counter, LONG, NAMESPACE, Notes, answer, backend::Application, delivery,
        eventually, id_of, listed, ms,
    },
    opening::tables,
    support::process::Server,
};

/// Runs each test on a database of each released format.
macro_rules! on_formats {
    ($($test:ident),+) => {$(
        mod $test {
            async fn version_1(backend: super::Backend) {
                super::$test(backend, 1).await;
            }
            async fn version_2(backend: super::Backend) {
                super::$test(backend, 2).await;
            }
            on_stores!([sqlite, postgres]: version_1, version_2);
        }
    )+};
}

on_formats!(
    it_opens_whole_in_two_processes_at_once,
    it_opens_whole_after_the_printed_sql,
    it_opens_whole_after_a_kill_halfway
);
on_stores!([sqlite, postgres]: expired_dedupe_rows_are_deleted);
on_stores!([postgres]: the_printed_sql_sees_what_was_committed_while_it_waited);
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

async fn restore(backend: &Backend, version: u32) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/delivery/released");
    if backend.kind() == "sqlite" {
        fs::copy(
            folder.join(format!("format_{version}.sqlite")),
            backend.file("store.db"),
        )
        .unwrap();
    } else {
        let dump = fs::read_to_string(folder.join(format!("format_{version}.postgres.sql")));
        backend.sql(&dump.unwrap()).await;
    }
}

async fn assert_whole(backend: &Backend, version: u32) {
    a_is_done_and_b_is_running(backend).await;
    // So a process of an older release can store nothing, and answers 503.
    let tables = tables(backend).await;
    for old in ["inbox", "queue", "content", "turns"] {
        assert!(
            !tables.contains(&format!("tower_webhook_{old}")),
            "{tables:?}"
        );
    }
    assert_rows_of_version_1(backend).await;
    if version == 2 {
        assert_rows_of_version_2(backend).await;
    }
}

async fn assert_rows_of_version_2(backend: &Backend) {
    let store = backend.inbox().await.1;
    let mut rows = Vec::new();
    for row in listed(&store, Filter::default().namespace("second")).await {
        let [id, tenant, error] = [row.id, row.tenant, row.error].map(Option::unwrap_or_default);
        assert_eq!(row.scheme.as_deref(), Some("standard"));
        assert_eq!(row.has_content, id != "erased");
        rows.push(format!(
            "{id}|{}|{}|{tenant}|{error}",
            row.state.as_str(),
            row.attempts
        ));
    }
    assert_eq!(
        rows,
        [
            "erased|done|3||",
            "kept|done|1|acme|",
            "died first|dead|25|acme|hopeless",
            "waiting|pending|3||not now",
            "behind waiting|pending|0||",
            "claimed|running|0||",
            "first in line|pending|0|acme|",
            "second in line|pending|0|acme|",
            "unseen|pending|0||",
            "plain|pending|0|acme|",
        ]
    );

    let (inbox, handled) = (
        Inbox::new(store.clone(), "second").store_timeout(LONG),
        Notes::default(),
    );
    let noted = handled.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        assert_eq!(
            job.delivery.body,
            [b"\0\xff", id_of(&job).as_bytes()].concat()
        );
        assert_eq!(job.delivery.path_and_query, "/webhooks?q=1");
        assert_eq!(job.delivery.headers.get_all("h").iter().count(), 2);
        noted.add(id_of(&job));
        async { Ok(()) }
    });
    let run = async || {
        let before = handled.get().len();
        worker
            .clone()
            .retention(Duration::MAX)
            .run_until_idle()
            .await;
        handled.get().split_off(before)
    };
    // They share an order key with the one that died first, which blocks nothing.
    let (mut first, mut others): (Vec<_>, _) = run()
        .await
        .into_iter()
        .partition(|id| id.ends_with("in line"));
    others.sort();
    first.append(&mut others);
    assert_eq!(
        first,
        ["first in line", "second in line", "plain", "unseen"]
    );
    assert_eq!(store.retry(Filter::default().id("waiting")).await, Ok(1));
    assert_eq!(run().await, ["waiting", "behind waiting"]);
    assert_eq!(store.retry(Filter::default().id("died first")).await, Ok(1));
    assert_eq!(store.replay(Filter::default().id("kept")).await, Ok(1));
    assert_eq!(run().await, ["kept", "died first"]);
}

async fn assert_rows_of_version_1(backend: &Backend) {
    let (inbox, store) = backend.inbox().await;
    let rows = async || {
        let all = listed(&store, Filter::default().namespace(NAMESPACE))
            .await
            .into_iter();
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
            "lapsed|pending|1||",
            "due again|pending|1||once",
            "pending|pending|0|acme|",
        ]
    );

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

    // A new delivery must not take the place of one that was moved.
    assert_eq!(answer(&inbox, delivery("new", "")).await, "200");
    store.prune(NAMESPACE, Some(Duration::ZERO)).await.unwrap();
    let left = listed(&store, Filter::default().namespace(NAMESPACE)).await;
    let mut left: Vec<_> = left.into_iter().filter_map(|row| row.id).collect();
    left.sort();
    assert_eq!(left, ["backing off", "new", "running"]);
}

async fn it_opens_whole_in_two_processes_at_once(backend: Backend, version: u32) {
    restore(&backend, version).await;
    let starting = [(); 2].map(|()| command("inbox", &backend));
    let starting = starting.map(|mut command| thread::spawn(move || Server::start(&mut command)));
    drop(starting.map(|starting| starting.join().unwrap()));
    assert_whole(&backend, version).await;
}

async fn it_opens_whole_after_the_printed_sql(backend: Backend, version: u32) {
    restore(&backend, version).await;
    let error = SqlStore::connect_existing(&backend.url).await.unwrap_err();
    assert!(
        error.kind() == StoreErrorKind::UnknownFormat
            && error.to_string().contains(&format!("--from {version}")),
        "{error}"
    );
    let dialect = if backend.kind() == "sqlite" {
        SqlDialect::Sqlite
    } else {
        SqlDialect::Postgres
    };
    let from = |version| match (dialect, dialect.migration(version).unwrap()) {
        (SqlDialect::Sqlite, sql) => format!("BEGIN; {sql} COMMIT"),
        (_, sql) => sql,
    };
    for wrong in [0, 3 - version] {
        assert!(backend.try_sql(&from(wrong)).await.is_err(), "{wrong}");
    }
    backend.sql(&from(version)).await;
    SqlStore::connect_existing(&backend.url).await.unwrap();
    assert_whole(&backend, version).await;
}

async fn the_printed_sql_sees_what_was_committed_while_it_waited(backend: Backend) {
    restore(&backend, 1).await;
    backend
        .sql("ALTER DATABASE postgres SET default_transaction_isolation = 'repeatable read'")
        .await;
    let sql = SqlDialect::Postgres.migration(1).unwrap();
    // As psql sends it without a transaction.
    let alone = backend.try_sql(sql.split_once(';').unwrap().1).await;
    assert!(alone.err().unwrap().to_string().contains("one transaction"));

    let write = "UPDATE tower_webhook_inbox SET namespace = 'late'; SELECT pg_sleep(1)";
    let migrate = async {
        let sleeping = "SELECT wait_event FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        let observer = Application::connect(&backend.url).await;
        eventually("it wrote", async || {
            !observer.texts(sleeping).await.is_empty()
        })
        .await;
        backend.sql(&sql).await;
    };
    tokio::join!(backend.sql(write), migrate);
    let counts = backend.inbox().await.1.counts().await.unwrap();
    assert_eq!(
        Vec::from_iter(counts.iter().map(|it| &*it.namespace)),
        ["late"]
    );
}

async fn it_opens_whole_after_a_kill_halfway(backend: Backend, version: u32) {
    restore(&backend, version).await;
    // The migration sets the version after it has moved the rows, and before it makes the indexes.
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
    assert_whole(&backend, version).await;
}

async fn expired_dedupe_rows_are_deleted(backend: Backend) {
    restore(&backend, 1).await;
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
