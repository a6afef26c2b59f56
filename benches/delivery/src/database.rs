//! A store, and a pool on its database for the baseline.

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

    /// The usual recipe. Returns whether it worked: SQLite can starve a writer past its busy timeout.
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

    pub(crate) async fn clear(&self) {
        for table in ["keys", "deliveries", "requests", "order_changes"] {
            let clear = match self.pool {
                Pool::Sqlite(_) => "DELETE FROM",
                Pool::Postgres(_) => "TRUNCATE",
            };
            self.execute(&format!("{clear} tower_webhook_{table}"))
                .await;
        }
    }

    /// Does the upkeep that would otherwise fall into a measurement.
    pub(crate) async fn settle(&self) {
        self.execute(match self.pool {
            Pool::Sqlite(_) => "PRAGMA wal_checkpoint(TRUNCATE)",
            Pool::Postgres(_) => "VACUUM ANALYZE",
        })
        .await;
    }
}
