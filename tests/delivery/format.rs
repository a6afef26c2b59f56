//! Format version 1, written out as the manual gives it. Later releases must still pass this.

use std::time::Duration;

use tower::Layer;
use tower_webhook::{delivery::DeliveryKey, inbox::State};

use crate::{
    fixture::{Backend, Counter, LONG, answer, backend::Application, claim, delivery, ms, states},
    support::at,
};

on_stores!([sqlite, postgres]: tables_of_version_1_open_whole, expired_dedupe_rows_are_deleted);
on_stores!([redis]: redis_keys_of_version_1_open_whole);

// Computed with Python's hashlib from the manual's formula, for the namespace `test`.
const KEY_OF_A: &str = "abeec7efdbf45e2ed5e99ea47703e8d7ad8ab05d419dffa36f5fb46adf081f35";
const KEY_OF_B: &str = "7893af8a13226ef4a5f0cb084c6e02df72e859add72bbbf713877997f0e66448";
const KEY_WITH_TENANT_AND_BODY: &str =
    "7c0d50d91cb92b610931438aba77ab5ff6af8594a806f04be08b6e74f97844dd";

const TABLES: &str = "
    CREATE TABLE tower_webhook_format (version BIGINT NOT NULL);
    INSERT INTO tower_webhook_format VALUES (1);
    CREATE TABLE tower_webhook_dedupe (key BLOB NOT NULL PRIMARY KEY, token BLOB, expires_at BIGINT NOT NULL);
    CREATE INDEX tower_webhook_dedupe_expiry ON tower_webhook_dedupe (expires_at);
    CREATE TABLE tower_webhook_inbox (
        key BLOB NOT NULL PRIMARY KEY, namespace TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'pending',
        due_at BIGINT NOT NULL, attempts BIGINT NOT NULL DEFAULT 0, token BLOB, error TEXT,
        received_at BIGINT NOT NULL, sent_at BIGINT, tenant BLOB, id BLOB,
        path_and_query BLOB NOT NULL, headers BLOB NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX tower_webhook_inbox_due ON tower_webhook_inbox (state, namespace, due_at);";

async fn write_tables(backend: &Backend, rows: &str) {
    let sql = format!("{TABLES} {rows}");
    match backend.kind() {
        "sqlite" => backend.sql(&sql).await,
        _ => {
            backend
                .sql(&sql.replace("BLOB", "BYTEA").replace("x'", "'\\x"))
                .await
        }
    };
}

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

async fn tables_of_version_1_open_whole(backend: Backend) {
    let (token, far) = ("01".repeat(16), 99_999_999_999_999u64);
    let [running, dead] = ["02", "03"].map(|byte| byte.repeat(32));
    let rows = format!(
        "INSERT INTO tower_webhook_dedupe VALUES (x'{KEY_OF_A}', NULL, {far}), (x'{KEY_OF_B}', x'{token}', {far});
         INSERT INTO tower_webhook_inbox VALUES
           (x'{KEY_OF_A}', 'test', 'done', {far}, 1, x'{token}', NULL, 1000, NULL, NULL, x'61', x'', x'', x''),
           (x'{KEY_OF_B}', 'test', 'pending', 5000, 2, NULL, 'why', 2000, 3000, x'74', x'62', x'2f3f71',
            x'683a310a683a320a', x'00ff'),
           (x'{running}', 'test', 'running', 5000, 1, x'{token}', NULL, 1000, NULL, NULL, NULL, x'2f', x'', x'72'),
           (x'{dead}', 'test', 'dead', 5000, 25, NULL, 'why', 4000, NULL, x'74', x'64', x'2f', x'', x'')"
    );
    write_tables(&backend, &rows).await;
    a_is_done_and_b_is_running(&backend).await;

    let (inbox, store) = backend.inbox().await;
    assert_eq!(answer(&inbox, delivery("a", "")).await, "200");
    assert_eq!(states(&*store).await, [1, 1, 1, 1]);
    assert!(
        store.counts().await.unwrap()[0].backlog_age > Some(Duration::from_secs(1_700_000_000))
    );
    let listed = store.list(None, State::Dead, 9).await.unwrap().remove(0);
    assert_eq!(
        (listed.key.to_string(), listed.received_at, listed.attempts),
        (dead, at(4), 25)
    );
    assert_eq!(
        [listed.tenant, listed.id, listed.error].map(Option::unwrap),
        ["t", "d", "why"]
    );

    assert_eq!(
        claim(&*store, State::Running, LONG).await[0].delivery.body,
        "r"
    );
    let job = claim(&*store, State::Pending, LONG).await.remove(0);
    let stored = job.delivery;
    assert_eq!(
        (job.attempt, stored.timestamp, &stored.body[..]),
        (3, Some(at(3)), &b"\0\xff"[..])
    );
    assert_eq!(
        [
            stored.tenant.unwrap(),
            stored.id.unwrap(),
            stored.path_and_query
        ],
        ["t", "b", "/?q"]
    );
    assert_eq!(
        stored.headers.get_all("h").iter().collect::<Vec<_>>(),
        ["1", "2"]
    );

    store.complete(&[job.claim]).await.unwrap();
    let with_content =
        "SELECT state FROM tower_webhook_inbox WHERE length(body) + length(headers) > 0";
    assert_eq!(
        Application::connect(&backend.url)
            .await
            .texts(with_content)
            .await,
        ["running"]
    );
}

async fn expired_dedupe_rows_are_deleted(backend: Backend) {
    write_tables(
        &backend,
        &format!("INSERT INTO tower_webhook_dedupe VALUES (x'{KEY_OF_B}', NULL, 1000)"),
    )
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
