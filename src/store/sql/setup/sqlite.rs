//! Keeps a SQLite file durable and private.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    delivery::{StoreError, error::StoreErrorKind},
    store::sql::{
        connection::{Connection, execute, fetch},
        database::{Database, Mode, call},
        driver::sqlite::is_busy,
        format,
    },
};

/// Refuses a SQLite with the WAL-reset bug. `Cargo.toml` rules out a bundled one, but a build may
/// link the system's library or SQLCipher instead.
pub(crate) async fn check_version(database: &Database) -> Result<(), StoreError> {
    let rows: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| {
        fetch!(connection, "SELECT sqlite_version()")
    })?;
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
pub(crate) async fn prepare(database: &Database) -> Result<(), StoreError> {
    const FULL: i64 = 2;
    let settings: Vec<(i64, String)> = call!(database, Mode::Write, |connection| {
        fetch!(
            connection,
            "SELECT synchronous, file FROM pragma_synchronous, pragma_database_list WHERE name = 'main'"
        )
    })?;
    for (synchronous, file) in settings {
        if synchronous < FULL {
            let message =
                "the pool must set synchronous=FULL, or a power cut loses acknowledged deliveries";
            return Err(StoreError::new(StoreErrorKind::NotDurable, message));
        }
        make_private(&file);
    }
    if call!(database, Mode::Unmanaged, |connection| {
        switch_to_wal(connection).await
    })? != [("wal".to_owned(),)]
    {
        let message = "the database must be a file that can use WAL, not in memory";
        return Err(StoreError::new(StoreErrorKind::NotDurable, message));
    }
    format::migrate(database).await?;
    // A read-only file opens without an error, so only a write detects it.
    call!(database, Mode::Write, |connection| {
        execute!(connection, "DELETE FROM tower_webhook_keys WHERE false")
    })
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
            Err(error) if is_busy(&error) && started.elapsed() < Duration::from_secs(5) => {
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
pub(crate) async fn empty_wal(connection: &mut Connection) -> sqlx::Result<()> {
    let usual: Vec<(i64,)> = fetch!(connection, "PRAGMA busy_timeout")?;
    let usual = usual.first().map_or(0, |(millis,)| *millis);
    let checkpoint = format!(
        "PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {usual}"
    );
    connection.run(sqlx::AssertSqlSafe(checkpoint)).await
}
