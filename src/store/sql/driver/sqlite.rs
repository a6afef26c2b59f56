//! Connects to a SQLite file, and classifies its errors.

use sqlx::{
    SqliteConnection, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};

use super::error::ErrorClass;

/// SQLite's primary result codes.
const BUSY: i32 = 5;
const READ_ONLY: i32 = 8;
const IO_ERROR: i32 = 10;
const FULL: i32 = 13;
const CANNOT_OPEN: i32 = 14;
const TOO_BIG: i32 = 18;
const CONSTRAINT: i32 = 19;

pub(crate) struct Sqlite {
    /// Only ever opens connections, which are then detached from it. A pool is what runs the
    /// application's `after_connect` hook.
    connector: SqlitePool,
}

impl Sqlite {
    pub(crate) fn from_url(url: &str, create: bool) -> Option<Self> {
        let options: SqliteConnectOptions = url.parse().ok()?;
        let options = options
            .create_if_missing(create)
            .synchronous(SqliteSynchronous::Full);
        Some(Self::from_pool(&SqlitePool::connect_lazy_with(options)))
    }

    pub(crate) fn from_pool(app_pool: &SqlitePool) -> Self {
        // Without it, deleted content stays in the file until its page is used again.
        let options =
            SqliteConnectOptions::clone(&app_pool.connect_options()).pragma("secure_delete", "ON");
        let pool = app_pool
            .options()
            .clone()
            .min_connections(0)
            .max_connections(8);
        Self {
            connector: pool.connect_lazy_with(options),
        }
    }

    pub(super) async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        Ok(self.connector.acquire().await?.detach())
    }
}

pub(super) fn classify(error: &sqlx::Error) -> ErrorClass {
    match code(error) {
        Some(READ_ONLY) => ErrorClass::Misconfigured("let this user write the file and its folder"),
        Some(CANNOT_OPEN) => ErrorClass::Misconfigured(
            "check that the SQLite file's path is right, its folder exists, and this user may write there",
        ),
        // A full disk shows as either, by which file SQLite was extending.
        Some(FULL | IO_ERROR) => ErrorClass::Full,
        Some(TOO_BIG | CONSTRAINT) => ErrorClass::InvalidData,
        _ => ErrorClass::Other,
    }
}

pub(crate) fn is_busy(error: &sqlx::Error) -> bool {
    code(error) == Some(BUSY)
}

fn code(error: &sqlx::Error) -> Option<i32> {
    let extended: i32 = error.as_database_error()?.code()?.parse().ok()?;
    Some(extended & 0xff)
}
