use std::time::Duration;

use sqlx::{
    QueryBuilder, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::time::{Instant, sleep};

use super::{dialect::Dialect, rows::NewRow};
use crate::delivery::{StoreError, error::StoreErrorKind};

pub(super) const DIALECT: Dialect = Dialect {
    begin_migration: "BEGIN IMMEDIATE",
    count_format_tables: "SELECT count(*) FROM sqlite_schema WHERE name = 'tower_webhook_format'",
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    token: "randomblob(16)",
    bytes: "BLOB",
    skip_locked: "",
    open_in: "IN ",
    close_in: "",
};

pub(super) async fn connect(url: &str, create: bool) -> Result<SqlitePool, StoreError> {
    let options: SqliteConnectOptions = url
        .parse()
        .map_err(|_| StoreError::new(StoreErrorKind::InvalidUrl, "the SQLite URL is malformed"))?;
    let options = options
        .create_if_missing(create)
        .synchronous(SqliteSynchronous::Full);
    let needed = if create { "folder" } else { "file" };
    SqlitePool::connect_with(options).await.map_err(|error| {
        StoreError::unavailable(format_args!(
            "cannot open the SQLite database; does its {needed} exist? {error}"
        ))
    })
}

pub(super) async fn ensure_durable(pool: &SqlitePool) -> Result<(), StoreError> {
    const FULL: i64 = 2;
    let synchronous = sqlx::query_scalar::<_, i64>("PRAGMA synchronous")
        .fetch_one(pool)
        .await;
    if synchronous.map_err(StoreError::unavailable)? < FULL {
        let message =
            "the pool must set synchronous=FULL, or a power cut loses answered deliveries";
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    if switch_to_wal(pool).await.map_err(StoreError::unavailable)? != "wal" {
        let message = "the database must be a file that can use WAL, not in memory";
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    Ok(())
}

/// Gives the journal mode. When two processes switch at once, SQLite fails one without waiting.
async fn switch_to_wal(pool: &SqlitePool) -> sqlx::Result<String> {
    const BUSY: &str = "5";
    let started = Instant::now();
    loop {
        match sqlx::query_scalar("PRAGMA journal_mode = WAL")
            .fetch_one(pool)
            .await
        {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some(BUSY)
                    && started.elapsed() < Duration::from_secs(5) =>
            {
                sleep(Duration::from_millis(10)).await;
            }
            result => return result,
        }
    }
}

pub(super) async fn insert(pool: &SqlitePool, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    let mut insert = QueryBuilder::new(DIALECT.sql("{insert}").0);
    insert.push_values(rows, |mut values, row| {
        values
            .push_bind(row.key)
            .push_bind(row.namespace)
            .push_bind(row.tenant)
            .push_bind(row.id)
            .push_bind(row.sent_at)
            .push_bind(row.path_and_query)
            .push_bind(&row.headers)
            .push_bind(row.body)
            .push(DIALECT.now)
            .push(DIALECT.now);
    });
    insert
        .push(" ON CONFLICT (key) DO NOTHING")
        .build()
        .execute(pool)
        .await
        .map(drop)
}
