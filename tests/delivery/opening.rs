//! Connecting and migrating.

use sqlx::{
    PgPool, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::task::JoinSet;
use tower::Layer;
use tower_webhook::{
    store::StoreErrorKind::{InvalidUrl, Misconfigured, NewerFormat, NotDurable, UnknownFormat},
    store::{RedisStore, SqlDialect, SqlStore, StoreError},
};

use crate::fixture::{
    Backend, Counter, answer,
    backend::{Application, open_dedupe, open_inbox},
    delivery, ms, states,
};

on_stores!([sqlite, postgres]:
    many_can_migrate_at_once,
    a_newer_format_is_refused,
    connecting_to_what_exists_creates_nothing,
    a_database_that_would_lose_commits_is_refused,
    a_read_only_database_is_refused,
);
on_stores!([postgres]: a_role_needs_exactly_the_manuals_grants, serializable_by_default_refuses_nothing);
on_stores!([redis]: a_redis_that_would_refuse_every_delivery_is_refused);

pub(crate) async fn tables(backend: &Backend) -> Vec<String> {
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
            "dedupe",
            "deliveries",
            "format",
            "keys",
            "order_changes",
            "pauses",
            "requests"
        ]
        .map(|name| format!("tower_webhook_{name}"))
    );
}

async fn a_newer_format_is_refused(backend: Backend) {
    backend.inbox().await;
    backend
        .sql("UPDATE tower_webhook_format SET version = 4")
        .await;
    for result in [
        SqlStore::connect(&backend.url).await,
        SqlStore::connect_existing(&backend.url).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), NewerFormat);
        assert!(error.to_string().contains("format version 4"), "{error}");
    }
}

async fn connecting_to_what_exists_creates_nothing(backend: Backend) {
    if backend.kind() == "sqlite" {
        let error = SqlStore::connect_existing(&format!("{}?mode=rwc", backend.url))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), backend.file("store.db").exists()),
            (Misconfigured, false)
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

#[track_caller]
fn assert_names(result: Result<impl std::fmt::Debug, StoreError>, remedy: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), Misconfigured, "{error}");
    assert!(
        error.to_string().contains(remedy) && !error.to_string().contains("hunter"),
        "{error}"
    );
}

async fn a_read_only_database_is_refused(backend: Backend) {
    backend.inbox().await;
    if backend.kind() == "sqlite" {
        return assert_names(
            SqlStore::connect(&format!("{}?mode=ro", backend.url)).await,
            "write the file",
        );
    }
    backend
        .sql("ALTER DATABASE postgres SET default_transaction_read_only = on")
        .await;
    assert_names(
        SqlStore::connect(&backend.url).await,
        "connect to the primary",
    );
    assert_eq!(
        SqlStore::connect_existing(&backend.url)
            .await
            .unwrap()
            .counts()
            .await,
        Ok(vec![])
    );
}

async fn a_role_needs_exactly_the_manuals_grants(backend: Backend) {
    backend
        .sql("CREATE ROLE webhooks LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        .await;
    let url = backend.url.replace("postgres@", "webhooks@");
    assert_names(
        SqlStore::connect(&url).await,
        "tower-webhook inbox sql postgres",
    );
    backend
        .sql(&SqlDialect::Postgres.migration(0).unwrap())
        .await;
    assert_names(SqlStore::connect(&url).await, "grants");
    backend
        .sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO webhooks")
        .await;
    assert_names(
        SqlStore::connect(&url).await,
        "ON tower_webhook_deliveries TO webhooks;",
    );

    let manual = include_str!("../../docs/operations.md");
    let grants = manual
        .split("```sql")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    backend
        .sql(&format!(
            "REVOKE ALL ON ALL TABLES IN SCHEMA public FROM webhooks; {grants}"
        ))
        .await;
    let (inbox, store) = open_inbox(&url).await;
    let inbox = inbox.order_by(|_, _| Some("one"));
    for id in ["a", "b"] {
        assert_eq!(answer(&inbox, delivery(id, "")).await, "200");
    }
    tower_webhook::inbox::Worker::new(&inbox, |_| async { Ok(()) })
        .run_until_idle()
        .await;
    assert_eq!(states(&store).await, [0, 0, 2, 0]);
}

async fn serializable_by_default_refuses_nothing(backend: Backend) {
    backend
        .sql("ALTER DATABASE postgres SET default_transaction_isolation = serializable")
        .await;
    let dedupe = backend
        .dedupe()
        .await
        .0
        .layer(Counter::default().handler(ms(0)));
    let inboxes = [backend.inbox().await.0, backend.inbox().await.0];
    let send = async |n: usize| {
        let id = (n / 2).to_string();
        [
            answer(&dedupe, delivery(&n.to_string(), "")).await,
            answer(&inboxes[n % 2], delivery(&id, "")).await,
        ]
    };
    for answers in futures_util::future::join_all((0..500).map(send)).await {
        assert_eq!(answers, ["200 handled", "200"]);
    }
}

async fn a_redis_that_would_refuse_every_delivery_is_refused(backend: Backend) {
    let command = async |line: &str| {
        backend
            .redis_command::<()>(&line.split(' ').collect::<Vec<_>>())
            .await
    };
    let as_user = |credentials: &str| backend.url.replace("//", &format!("//{credentials}@"));
    let rights = "~tower-webhook:* +evalsha +script|load +get +set +del +cluster|slots";
    for lacking in [
        "+evalsha ",
        "+script|load ",
        "+set ",
        "+del ",
        "~tower-webhook:* ",
    ] {
        command(&format!(
            "ACL SETUSER app reset on >hunter2 {}",
            rights.replace(lacking, "")
        ))
        .await;
        command("SCRIPT FLUSH").await;
        assert_names(RedisStore::connect(&as_user("app:hunter2")).await, rights);
    }
    command(&format!("ACL SETUSER app reset on >hunter2 {rights}")).await;
    let service = open_dedupe(&as_user("app:hunter2"))
        .await
        .0
        .layer(Counter::default().handler(ms(0)));
    assert_eq!(answer(&service, delivery("a", "")).await, "200 handled");
    assert_names(
        RedisStore::connect(&as_user("app:hunter3")).await,
        "correct the user and the password",
    );

    let replica = crate::fixture::daemon::Daemon::redis_with(&format!(
        "replicaof 127.0.0.1 {}",
        backend.daemon.as_ref().unwrap().port()
    ));
    assert_names(
        RedisStore::connect(&replica.url).await,
        "connect to the primary",
    );
    command("CONFIG SET requirepass hunter2").await;
    assert_names(
        RedisStore::connect(&backend.url).await,
        "put the password in the URL",
    );
}
