//! Opens a SQLite file, keeps it durable and private, and classifies its errors.

pub(super) mod queue;

use std::time::Duration;

use sqlx::{
    SqliteConnection, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::time::{Instant, sleep};

use super::{
    connection::{Connection, execute, fetch},
    database::{Database, ErrorClass, Mode, call},
    format,
};
use crate::delivery::{StoreError, error::StoreErrorKind};

/// SQLite's primary result codes.
const BUSY: i32 = 5;
const READ_ONLY: i32 = 8;
const CANNOT_OPEN: i32 = 14;
const TOO_BIG: i32 = 18;
const CONSTRAINT: i32 = 19;

pub(super) struct Sqlite {
    /// Only ever opens connections, which are then detached from it. A pool is what runs the
    /// application's `after_connect` hook.
    connector: SqlitePool,
}

impl Sqlite {
    pub(super) fn from_url(url: &str, create: bool) -> Option<Self> {
        let options: SqliteConnectOptions = url.parse().ok()?;
        let options = options
            .create_if_missing(create)
            .synchronous(SqliteSynchronous::Full);
        Some(Self::from_pool(&SqlitePool::connect_lazy_with(options)))
    }

    pub(super) fn from_pool(app_pool: &SqlitePool) -> Self {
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

/// Refuses a SQLite with the WAL-reset bug. `Cargo.toml` rules out a bundled one, but a build may
/// link the system's library or SQLCipher instead.
pub(super) async fn check_version(database: &Database) -> Result<(), StoreError> {
    let rows: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| fetch!(
        connection,
        "SELECT sqlite_version()"
    ))?;
    let version = rows.first().map_or("", |(version,)| version);
    let numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
    if numbers.lt([3, 51, 3]) {
        let message = format!(
            "SQLite {version} can lose commits when a checkpoint races a write; link 3.51.3 or later"
        );
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    Ok(())
}

/// Checks that the file can take deliveries, and brings the tables up to date.
pub(super) async fn prepare(database: &Database) -> Result<(), StoreError> {
    const FULL: i64 = 2;
    let settings: Vec<(i64, String)> = call!(database, Mode::Write, |connection| fetch!(
        connection,
        "SELECT synchronous, file FROM pragma_synchronous, pragma_database_list WHERE name = 'main'"
    ))?;
    for (synchronous, file) in settings {
        if synchronous < FULL {
            let message =
                "the pool must set synchronous=FULL, or a power cut loses answered deliveries";
            return Err(StoreError::new(StoreErrorKind::NotDurable, message));
        }
        make_private(&file);
    }
    if call!(database, Mode::Unmanaged, |connection| switch_to_wal(
        connection
    )
    .await)?
        != [("wal".to_owned(),)]
    {
        let message = "the database must be a file that can use WAL, not in memory";
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    format::migrate(database).await?;
    // A read-only file opens without an error, so only a write detects it.
    call!(database, Mode::Write, |connection| execute!(
        connection,
        "DELETE FROM tower_webhook_turns WHERE false"
    ))
    .map(drop)
}

/// Changes SQLite's default file mode, the world-readable 0644, to 0600. Any other mode was chosen
/// on purpose and is kept. SQLite creates the WAL and its index with the mode of the database.
#[cfg(unix)]
fn make_private(database: &str) {
    use std::{fs, os::unix::fs::PermissionsExt};

    for suffix in ["", "-wal", "-shm"]
        .into_iter()
        .filter(|_| !database.is_empty())
    {
        let path = format!("{database}{suffix}");
        if fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o777 == 0o644)
            && let Err(error) = fs::set_permissions(&path, fs::Permissions::from_mode(0o600))
        {
            tracing::warn!(target: "tower_webhook", path, %error, "cannot keep other users from reading the file");
        }
    }
}

/// Elsewhere a file inherits the permissions of its folder.
#[cfg(not(unix))]
fn make_private(_: &str) {}

/// Returns the journal mode. When two processes switch at once, SQLite fails one without waiting.
async fn switch_to_wal(connection: &mut Connection) -> sqlx::Result<Vec<(String,)>> {
    let started = Instant::now();
    loop {
        match fetch!(connection, "PRAGMA journal_mode = WAL") {
            Err(error)
                if code(&error) == Some(BUSY) && started.elapsed() < Duration::from_secs(5) =>
            {
                sleep(Duration::from_millis(10)).await;
            }
            result => return result,
        }
    }
}

/// Empties the WAL, whose old frames still hold content that has been erased from the database.
///
/// It would hold up every writer while it waited for a reader, so it waits only briefly and leaves
/// the rest to the next time.
pub(super) async fn empty_wal(connection: &mut Connection) -> sqlx::Result<()> {
    let usual: Vec<(i64,)> = fetch!(connection, "PRAGMA busy_timeout")?;
    let usual = usual.first().map_or(0, |(millis,)| *millis);
    let checkpoint = format!(
        "PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {usual}"
    );
    connection.run(sqlx::AssertSqlSafe(checkpoint)).await
}

/// Classifies an error, and says how to fix it if that needs an operator.
pub(super) fn classify(error: &sqlx::Error) -> (ErrorClass, Option<&'static str>) {
    let (kind, remedy) = match code(error) {
        Some(READ_ONLY) => (
            StoreErrorKind::Unavailable,
            Some("let this user write the file and its folder"),
        ),
        Some(CANNOT_OPEN) => (
            StoreErrorKind::Unavailable,
            Some(
                "check that the SQLite file's path is right, its folder exists, and this user may write there",
            ),
        ),
        Some(TOO_BIG | CONSTRAINT) => (StoreErrorKind::InvalidData, None),
        _ => (StoreErrorKind::Unavailable, None),
    };
    (ErrorClass::Other(kind), remedy)
}

fn code(error: &sqlx::Error) -> Option<i32> {
    let extended: i32 = error.as_database_error()?.code()?.parse().ok()?;
    Some(extended & 0xff)
}
