//! Runs a statement on a connection to whichever database is in use.
//!
//! These are macros because code that is generic over sqlx's drivers needs a page of bounds.

use sqlx::{Executor, SqlSafeStr};

/// The kind of database that a `SqlStore` is in.
///
/// ```
/// use tower_webhook::store::SqlDialect;
///
/// let from_nothing = SqlDialect::Postgres.migration(0).unwrap();
/// assert!(from_nothing.contains("CREATE TABLE tower_webhook_keys"));
/// assert_eq!(SqlDialect::Postgres.migration(SqlDialect::FORMAT_VERSION).unwrap(), "");
/// assert_eq!(SqlDialect::Sqlite.migration(SqlDialect::FORMAT_VERSION + 1), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SqlDialect {
    /// PostgreSQL.
    Postgres,
    /// SQLite.
    Sqlite,
}

pub(super) enum Connection {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
}

/// Evaluates `$body` with the driver's own connection.
macro_rules! on_driver {
    ($connection:expr, |$driver:ident| $body:expr) => {
        match &mut *$connection {
            #[cfg(feature = "sqlite")]
            $crate::store::sql::connection::Connection::Sqlite($driver) => $body,
            #[cfg(feature = "postgres")]
            $crate::store::sql::connection::Connection::Postgres($driver) => $body,
        }
    };
}

/// Runs a statement that writes, and returns the number of rows that it changed.
macro_rules! execute {
    ($connection:expr, $sql:expr $(, $value:expr)* $(,)?) => {{
        $crate::store::sql::connection::on_driver!($connection, |driver| {
            sqlx::query($sql)$(.bind($value))*.execute(driver).await.map(|done| done.rows_affected())
        })
    }};
}

/// Runs a statement, and returns its rows as tuples.
macro_rules! fetch {
    ($connection:expr, $sql:expr $(, $value:expr)* $(,)?) => {{
        $crate::store::sql::connection::on_driver!($connection, |driver| {
            sqlx::query_as($sql)$(.bind($value))*.fetch_all(driver).await
        })
    }};
}

/// Like `fetch!`, for a statement that is planned anew each time and takes a list of values. Its
/// text is built at run time, from literals and numbers only.
macro_rules! run_once {
    ($connection:expr, $sql:expr, $values:expr) => {
        $crate::store::sql::connection::on_driver!($connection, |driver| {
            let query = sqlx::query_as(sqlx::AssertSqlSafe($sql)).persistent(false);
            let query = $values
                .into_iter()
                .fold(query, |query, value| query.bind(value));
            query.fetch_all(driver).await
        })
    };
}

pub(super) use {execute, fetch, on_driver, run_once};

/// Returns `1, 2, 3`.
pub(super) fn list(numbers: &[i64]) -> String {
    Vec::from_iter(numbers.iter().map(i64::to_string)).join(", ")
}

/// Returns `$1, $2, $3`.
pub(super) fn placeholders(count: usize) -> String {
    Vec::from_iter((1..=count).map(|place| format!("${place}"))).join(", ")
}

impl SqlDialect {
    /// Begins a transaction that writes.
    pub(super) fn begin(self) -> &'static str {
        match self {
            // Settings that last only for the transaction also work behind a pooler.
            //
            // The tables' statistics may date from when they were empty, so only index scans are
            // allowed. The timeouts end calls that the client has abandoned, and free the locks of a
            // process that froze.
            Self::Postgres => {
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
                 SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
                 SET LOCAL lock_timeout = '5s'; SET LOCAL tcp_user_timeout = '30s';
                 SET LOCAL idle_in_transaction_session_timeout = '30s'"
            }
            Self::Sqlite => "BEGIN IMMEDIATE",
        }
    }

    /// Ends a `SELECT` that locks its rows, and passes over those that are locked.
    pub(super) fn skip_locked(self) -> &'static str {
        match self {
            Self::Postgres => "FOR UPDATE SKIP LOCKED",
            Self::Sqlite => "",
        }
    }
}

impl Connection {
    pub(super) fn dialect(&self) -> SqlDialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => SqlDialect::Sqlite,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => SqlDialect::Postgres,
        }
    }

    /// Runs statements that take no values, without preparing them.
    pub(super) async fn run(&mut self, sql: impl SqlSafeStr) -> sqlx::Result<()> {
        let sql = sql.into_sql_str();
        on_driver!(self, |driver| driver.execute(sql).await.map(drop))
    }
}
