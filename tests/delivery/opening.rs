//! Connecting and migrating.

use sqlx::{
    PgPool, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::task::JoinSet;
use tower_webhook::{
    store::StoreErrorKind::{InvalidUrl, NewerFormat, NotDurable, Unavailable, UnknownFormat},
    store::{RedisStore, SqlStore},
};

use crate::fixture::{Backend, backend::Application};

on_stores!([sqlite, postgres]:
    many_can_migrate_at_once,
    a_newer_format_is_refused,
    connecting_to_what_exists_creates_nothing,
    a_database_that_would_lose_commits_is_refused,
);

async fn tables(backend: &Backend) -> Vec<String> {
    let select = match backend.kind() {
        "sqlite" => "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1",
        _ => "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
    };
    Application::connect(&backend.url).await.texts(select).await
}

async fn many_can_migrate_at_once(backend: Backend) {
    if backend.kind() == "postgres" {
        backend
            .sql("ALTER DATABASE postgres SET default_transaction_isolation = serializable")
            .await;
    }
    let connect = |url: String| async move { SqlStore::connect(&url).await.map(drop) };
    let all: JoinSet<_> = (0..8).map(|_| connect(backend.url.clone())).collect();
    assert_eq!(all.join_all().await, vec![Ok(()); 8]);
    assert_eq!(
        tables(&backend).await,
        [
            "tower_webhook_dedupe",
            "tower_webhook_format",
            "tower_webhook_inbox"
        ]
    );
}

async fn a_newer_format_is_refused(backend: Backend) {
    backend.inbox().await;
    backend
        .sql("UPDATE tower_webhook_format SET version = 2")
        .await;
    for result in [
        SqlStore::connect(&backend.url).await,
        SqlStore::connect_existing(&backend.url).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), NewerFormat);
        assert!(error.to_string().contains("format version 2"), "{error}");
    }
}

async fn connecting_to_what_exists_creates_nothing(backend: Backend) {
    if backend.kind() == "sqlite" {
        let error = SqlStore::connect_existing(&format!("{}?mode=rwc", backend.url))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), backend.file("store.db").exists()),
            (Unavailable, false)
        );
    }
    backend.sql(Application::CREATE_EFFECTS).await;
    assert_eq!(
        SqlStore::connect_existing(&backend.url)
            .await
            .unwrap_err()
            .kind(),
        UnknownFormat
    );
    assert_eq!(tables(&backend).await, ["effects"]);
    backend.inbox().await;
    SqlStore::connect_existing(&backend.url).await.unwrap();
}

async fn a_database_that_would_lose_commits_is_refused(backend: Backend) {
    let refused = if backend.kind() == "sqlite" {
        assert_eq!(
            SqlStore::connect("sqlite::memory:")
                .await
                .unwrap_err()
                .kind(),
            NotDurable
        );
        backend.inbox().await;
        assert_eq!(
            Application::connect(&backend.url)
                .await
                .texts("PRAGMA journal_mode")
                .await,
            ["wal"]
        );
        let options: SqliteConnectOptions = backend.url.parse().unwrap();
        SqlStore::sqlite(SqlitePool::connect_lazy_with(
            options.synchronous(SqliteSynchronous::Normal),
        ))
        .await
    } else {
        backend
            .sql("ALTER DATABASE postgres SET synchronous_commit = off")
            .await;
        SqlStore::postgres(PgPool::connect_lazy(&backend.url).unwrap()).await
    };
    assert_eq!(refused.unwrap_err().kind(), NotDurable);
}

#[tokio::test]
async fn a_bad_url_is_never_repeated() {
    for url in [
        "hunter2",
        "hunter2:x",
        "mysql://user:hunter2@127.0.0.1/db",
        "postgres://user:hunter2/@127.0.0.1/db",
        "postgres://127.0.0.1/db?sslmode=hunter2",
        "redis://user:hunter2/@127.0.0.1",
        "sqlite://db?hunter2",
    ] {
        for error in [
            SqlStore::connect(url).await.unwrap_err(),
            RedisStore::connect(url).await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), InvalidUrl, "{url}");
            assert!(
                !format!("{error} {error:?}").contains("hunter2"),
                "{error:?}"
            );
        }
    }
}
