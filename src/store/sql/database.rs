//! Runs a statement on whichever database is in use.
//!
//! These are macros because code that is generic over sqlx's drivers needs a page of bounds.

use tokio::sync::{Mutex, MutexGuard};

pub(super) enum Database {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool, Mutex<()>),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
}

impl Database {
    /// SQLite has one writer, and the others sleep and try again, so that one can starve. Within a
    /// process they queue here instead.
    pub(super) async fn turn_to_write(&self) -> Option<MutexGuard<'_, ()>> {
        let queue: Option<&Mutex<()>> = match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_, queue) => Some(queue),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        };
        Some(queue?.lock().await)
    }
}

/// Evaluates `$body` with the pool and the dialect, and makes its error a `StoreError`.
macro_rules! on_pool {
    ($database:expr, |$pool:ident, $dialect:ident| $body:expr) => {
        match $database {
            #[cfg(feature = "sqlite")]
            $crate::store::sql::database::Database::Sqlite($pool, _) => {
                let $dialect = &$crate::store::sql::sqlite::DIALECT;
                $body
            }
            #[cfg(feature = "postgres")]
            $crate::store::sql::database::Database::Postgres($pool) => {
                let $dialect = &$crate::store::sql::postgres::DIALECT;
                $body
            }
        }
        .map_err($crate::delivery::StoreError::unavailable)
    };
}

/// Runs a statement that writes, and gives the number of rows that it changed.
macro_rules! execute {
    ($database:expr, $template:expr $(, $value:expr)* $(,)?) => {{
        let _turn = $database.turn_to_write().await;
        $crate::store::sql::database::on_pool!($database, |pool, dialect| {
            let query = sqlx::query(dialect.sql($template))$(.bind($value))*;
            query.execute(pool).await.map(|done| done.rows_affected())
        })
    }};
}

/// Runs a statement, and gives its rows as tuples.
macro_rules! fetch {
    ($database:expr, $template:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::database::on_pool!($database, |pool, dialect| {
            sqlx::query_as(dialect.sql($template))$(.bind($value))*.fetch_all(pool).await
        })
    };
}

pub(super) use {execute, fetch, on_pool};
