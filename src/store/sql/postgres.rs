use std::time::Duration;

use sqlx::{
    PgPool, Postgres,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions},
    query::Query,
};

use super::{dialect::Dialect, rows::NewRow};
use crate::delivery::{StoreError, error::StoreErrorKind};

pub(super) const DIALECT: Dialect = Dialect {
    // The lock's number spells `twebhook`. At a higher isolation level, whoever waited for the lock
    // would not see what its holder wrote.
    begin_migration: "BEGIN ISOLATION LEVEL READ COMMITTED;
        SELECT pg_advisory_xact_lock(x'74776562686f6f6b'::bigint)",
    count_format_tables: "SELECT count(*) FROM pg_class
        WHERE relname = 'tower_webhook_format' AND pg_table_is_visible(oid)",
    // `now()` stands still during a handler's transaction.
    now: "(SELECT (date_part('epoch', statement_timestamp()) * 1000)::bigint)",
    token: "uuid_send(gen_random_uuid())",
    bytes: "BYTEA",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    // A plain `IN` may be planned as a scan of the table, or run its subquery more than once.
    open_in: "= ANY(ARRAY",
    close_in: ")",
};

pub(super) async fn connect(url: &str) -> Result<PgPool, StoreError> {
    let options: PgConnectOptions = url.parse().map_err(|_| {
        StoreError::new(
            StoreErrorKind::InvalidUrl,
            "the PostgreSQL URL is malformed",
        )
    })?;
    // sqlx would go on trying a server that is down for 30 s.
    let pool = PgPoolOptions::new().acquire_timeout(Duration::from_secs(5));
    pool.connect_with(options).await.map_err(|error| {
        StoreError::unavailable(format_args!("cannot connect to PostgreSQL: {error}"))
    })
}

pub(super) async fn ensure_durable(pool: &PgPool) -> Result<(), StoreError> {
    let setting = sqlx::query_scalar::<_, String>("SHOW synchronous_commit")
        .fetch_one(pool)
        .await;
    if setting.map_err(StoreError::unavailable)? == "off" {
        let message = "synchronous_commit must not be off, or a crash loses answered deliveries";
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    Ok(())
}

pub(super) async fn insert(pool: &PgPool, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    // Arrays would cost a lone sender more than the insert itself.
    let insert = match rows {
        [row] => insert_one(row),
        _ => insert_many(rows),
    };
    insert.execute(pool).await.map(drop)
}

type Insert = Query<'static, Postgres, PgArguments>;

fn insert_one(row: &NewRow<'_>) -> Insert {
    let sql = "{insert} VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {now}, {now}) ON CONFLICT (key) DO NOTHING";
    sqlx::query(DIALECT.sql(sql))
        .bind(row.key)
        .bind(row.namespace)
        .bind(row.tenant)
        .bind(row.id)
        .bind(row.sent_at)
        .bind(row.path_and_query)
        .bind(&row.headers)
        .bind(row.body)
}

/// An array for each column makes one prepared statement serve every size of batch.
fn insert_many(rows: &[NewRow<'_>]) -> Insert {
    fn column<'a, T>(rows: &'a [NewRow<'a>], field: impl Fn(&'a NewRow<'a>) -> T) -> Vec<T> {
        rows.iter().map(field).collect()
    }
    let sql = "{insert} SELECT *, {now}, {now} FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
        ON CONFLICT (key) DO NOTHING";
    sqlx::query(DIALECT.sql(sql))
        .bind(column(rows, |row| row.key))
        .bind(column(rows, |row| row.namespace))
        .bind(column(rows, |row| row.tenant))
        .bind(column(rows, |row| row.id))
        .bind(column(rows, |row| row.sent_at))
        .bind(column(rows, |row| row.path_and_query))
        .bind(column(rows, |row| &row.headers[..]))
        .bind(column(rows, |row| row.body))
}
