//! Creates and upgrades the tables. Their version has a table of its own, apart from sqlx's
//! migrations. A file of a released version never changes.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::{
    connection::{Connection, execute, fetch},
    database::{Database, Mode, call},
    dialect::{self, Dialect},
};
use crate::delivery::{StoreError, error::StoreErrorKind};

const VERSION: u32 = 2;

/// How often a migration tries to get its locks, for a second each time.
const LOCK_TRIES: u32 = 60;

/// The kind of database that a `SqlStore` is in.
///
/// ```
/// use tower_webhook::store::SqlDialect;
///
/// let from_nothing = SqlDialect::Postgres.migration(0).unwrap();
/// assert!(from_nothing.contains("CREATE TABLE tower_webhook_inbox"));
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

impl SqlDialect {
    /// The format version of the tables that this release uses.
    pub const FORMAT_VERSION: u32 = VERSION;

    /// Returns the SQL that migrates the tables from format version `from` to this release's, for a
    /// migration tool of your own to run in one transaction. From 0, it creates them.
    ///
    /// Returns `None` if `from` is later than this release's version.
    pub fn migration(self, from: u32) -> Option<String> {
        let (dialect, own_part): (&Dialect, _) = match self {
            Self::Postgres => (&dialect::POSTGRES, include_str!("2.postgres.sql")),
            Self::Sqlite => (&dialect::SQLITE, include_str!("2.sqlite.sql")),
        };
        let steps: [&[&str]; VERSION as usize] =
            [&[include_str!("1.sql")], &[include_str!("2.sql"), own_part]];
        let files = steps.get(from as usize..)?.iter().copied().flatten();
        Some(
            files
                .map(|file| dialect.sql(file).0)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

/// Brings the tables up to date, which any number of processes may do at once.
///
/// It moves no rows, so the locks that hold up a running receiver are short.
pub(super) async fn migrate(database: &Database) -> Result<(), StoreError> {
    let mut tries = 0;
    let version = loop {
        let version = call!(database, Mode::Unmanaged, |connection| upgrade(connection)
            .await)?;
        tries += 1;
        match version {
            Some(version) => break version,
            None if tries < LOCK_TRIES => tokio::time::sleep(Duration::from_millis(200)).await,
            None => {
                let message = "cannot upgrade the tables: another transaction keeps them locked";
                return Err(StoreError::unavailable(message));
            }
        }
    };
    ensure_known(version)
}

/// Fails unless the tables are up to date.
pub(super) async fn check(database: &Database) -> Result<(), StoreError> {
    ensure_known(call!(database, Mode::Unmanaged, |connection| version(
        connection
    )
    .await)?)
}

/// Returns the version afterwards, or `None` after a lock timeout or a deadlock.
async fn upgrade(connection: &mut Connection) -> sqlx::Result<Option<u32>> {
    let found = version(connection).await?;
    if found >= VERSION {
        return Ok(Some(found));
    }
    let upgraded = async {
        let dialect = connection.dialect();
        connection.run(dialect.begin_migration).await?;
        let found = version(connection).await?;
        if let Some(sql) = dialect.kind.migration(found).filter(|sql| !sql.is_empty()) {
            connection.run(AssertSqlSafe(sql)).await?;
        }
        connection.run("COMMIT").await?;
        Ok::<_, sqlx::Error>(found.max(VERSION))
    };
    match upgraded.await {
        Err(sqlx::Error::Database(error))
            // PostgreSQL's `lock_not_available` and `deadlock_detected`.
            if matches!(error.code().as_deref(), Some("55P03" | "40P01")) =>
        {
            connection.run("ROLLBACK").await.map(|()| None)
        }
        result => result.map(Some),
    }
}

async fn version(connection: &mut Connection) -> sqlx::Result<u32> {
    let tables: Vec<(i64,)> = fetch!(connection, "{count_format_tables}")?;
    if tables == [(0,)] {
        return Ok(0);
    }
    let versions: Vec<(i64,)> = fetch!(connection, "SELECT version FROM tower_webhook_format")?;
    let (version,) = versions.first().ok_or(sqlx::Error::RowNotFound)?;
    Ok((*version).try_into().unwrap_or(u32::MAX))
}

fn ensure_known(version: u32) -> Result<(), StoreError> {
    let (kind, message) = match version {
        VERSION => return Ok(()),
        0 => (
            StoreErrorKind::UnknownFormat,
            "the database has no tower-webhook tables".to_owned(),
        ),
        1..VERSION => (
            StoreErrorKind::UnknownFormat,
            format!(
                "the tables have format version {version}, and this release needs {VERSION}: \
                 start the upgraded service, or run what `tower-webhook inbox sql DATABASE --from {version}` prints"
            ),
        ),
        _ => (
            StoreErrorKind::NewerFormat,
            format!(
                "the tables have format version {version}, and this release knows only {VERSION}: upgrade tower-webhook"
            ),
        ),
    };
    Err(StoreError::new(kind, message))
}

/// Moves some of one namespace's rows from format version 1 to the queue, by way of the trigger
/// `tower_webhook_adopt`. Returns their number.
///
/// Workers do this as they claim, so a large backlog delays no start-up.
pub(super) async fn adopt(connection: &mut Connection, namespace: &str) -> sqlx::Result<u64> {
    execute!(
        connection,
        "UPDATE tower_webhook_inbox SET state = 'pending' WHERE key {in}(
           SELECT key FROM (
             SELECT key FROM tower_webhook_inbox WHERE state = 'pending' AND namespace = $1
             ORDER BY due_at LIMIT 256 {skip_locked}) AS pending
           UNION ALL SELECT key FROM (
             SELECT key FROM tower_webhook_inbox WHERE state = 'running' AND namespace = $1 AND due_at <= {now}
             ORDER BY due_at LIMIT 256 {skip_locked}) AS lapsed){/in}",
        namespace,
    )
}
