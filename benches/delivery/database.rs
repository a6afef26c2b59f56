//! The pool that the store and the baseline share.

use std::{path::PathBuf, sync::Arc};

use sqlx::{
    AssertSqlSafe, PgPool, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tower_webhook::store::SqlStore;

#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) store: Arc<SqlStore>,
    pool: Pool,
}

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Database {
    pub(crate) async fn sqlite(file: PathBuf) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true);
        let pool = SqlitePool::connect_with(options.synchronous(SqliteSynchronous::Full))
            .await
            .unwrap();
        Self::new(
            SqlStore::sqlite(pool.clone()).await.unwrap(),
            Pool::Sqlite(pool),
        )
        .await
    }

    pub(crate) async fn postgres(url: &str) -> Self {
        let pool = PgPool::connect(url).await.unwrap();
        Self::new(
            SqlStore::postgres(pool.clone()).await.unwrap(),
            Pool::Postgres(pool),
        )
        .await
    }

    async fn new(store: SqlStore, pool: Pool) -> Self {
        let database = Self {
            store: Arc::new(store),
            pool,
        };
        database
            .execute("CREATE TABLE baseline (id TEXT PRIMARY KEY, body BYTEA NOT NULL)")
            .await;
        database
    }

    async fn execute(&self, sql: &str) {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match &self.pool {
            Pool::Sqlite(pool) => drop(sql.execute(pool).await.unwrap()),
            Pool::Postgres(pool) => drop(sql.execute(pool).await.unwrap()),
        }
    }

    /// The usual recipe. Gives whether it worked: SQLite can starve a writer past its busy timeout.
    pub(crate) async fn insert_baseline(&self, id: &str, body: &[u8]) -> bool {
        let sql = "INSERT INTO baseline (id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        match &self.pool {
            Pool::Sqlite(pool) => sqlx::query(sql)
                .bind(id)
                .bind(body)
                .execute(pool)
                .await
                .is_ok(),
            Pool::Postgres(pool) => sqlx::query(sql)
                .bind(id)
                .bind(body)
                .execute(pool)
                .await
                .is_ok(),
        }
    }

    /// Leaves the inbox with exactly `rows` deliveries, all done just now.
    pub(crate) async fn reset_to_finished(&self, rows: u32) {
        let (clear, key, empty, now, settle) = match self.pool {
            Pool::Sqlite(_) => (
                "DELETE FROM",
                "randomblob(32)",
                "x''",
                "unixepoch()",
                "PRAGMA wal_checkpoint(TRUNCATE)",
            ),
            Pool::Postgres(_) => (
                "TRUNCATE",
                "sha256(int4send(i))",
                "''",
                "extract(epoch FROM now())",
                "VACUUM ANALYZE",
            ),
        };
        self.execute(&format!(
            "{clear} tower_webhook_inbox;
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO tower_webhook_inbox (key, namespace, state, due_at, received_at, path_and_query, headers, body)
             SELECT {key}, 'bench', 'done', {now} * 1000, 0, {empty}, {empty}, {empty} FROM n ORDER BY 1"
        ))
        .await;
        self.execute(settle).await;
    }
}
