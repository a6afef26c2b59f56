//! Runs a statement on a connection to whichever database is in use.
//!
//! These are macros because code that is generic over sqlx's drivers needs a page of bounds.

use sqlx::{Executor, SqlSafeStr};

use super::dialect::{self, Dialect};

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
    ($connection:expr, $template:expr $(, $value:expr)* $(,)?) => {{
        let sql = $connection.dialect().sql($template);
        $crate::store::sql::connection::on_driver!($connection, |driver| {
            sqlx::query(sql)$(.bind($value))*.execute(driver).await.map(|done| done.rows_affected())
        })
    }};
}

/// Runs a statement, and returns its rows as tuples.
macro_rules! fetch {
    ($connection:expr, $template:expr $(, $value:expr)* $(,)?) => {{
        let sql = $connection.dialect().sql($template);
        $crate::store::sql::connection::on_driver!($connection, |driver| {
            sqlx::query_as(sql)$(.bind($value))*.fetch_all(driver).await
        })
    }};
}

pub(super) use {execute, fetch, on_driver};

impl Connection {
    pub(super) fn dialect(&self) -> &'static Dialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => &dialect::SQLITE,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => &dialect::POSTGRES,
        }
    }

    /// Runs statements that take no values, without preparing them.
    pub(super) async fn run(&mut self, sql: impl SqlSafeStr) -> sqlx::Result<()> {
        let sql = sql.into_sql_str();
        on_driver!(self, |driver| driver.execute(sql).await.map(drop))
    }
}
