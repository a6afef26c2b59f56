//! Creates and upgrades the tables. Their version has a table of its own, apart from sqlx's
//! migrations. An older format goes straight to this one, in one transaction.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::{
    connection::{Connection, SqlDialect, fetch},
    database::{Database, Mode, call},
};
use crate::delivery::{StoreError, error::StoreErrorKind};

const VERSION: u32 = 3;

/// How often a migration tries to get its locks, for a second or more each time.
const LOCK_TRIES: u32 = 60;

impl SqlDialect {
    /// The format version of the tables that this release uses.
    pub const FORMAT_VERSION: u32 = VERSION;

    /// Returns the SQL that migrates the tables from format version `from` to this release's, for a
    /// migration tool of your own to run in one transaction. From 0, it creates them. It fails if
    /// the tables have another version.
    ///
    /// Returns `None` if `from` is later than this release's version.
    pub fn migration(self, from: u32) -> Option<String> {
        const INDEXES: &str = include_str!("indexes.sql");
        const FROM_1: &str = include_str!("from_1.sql");
        const FROM_2: &str = include_str!("from_2.sql");
        // An old process must not write to a table between its copy and its drop.
        const LOCK_1: &str = "LOCK TABLE tower_webhook_inbox;\n";
        const LOCK_2: &str = "LOCK TABLE tower_webhook_inbox, tower_webhook_queue, tower_webhook_content, tower_webhook_turns;\n";
        const DROP_FUNCTIONS_2: &str =
            "DROP FUNCTION tower_webhook_adopt, tower_webhook_erase, tower_webhook_note_turn;\n";
        const SET_SEQ: &str =
            "SELECT setval('tower_webhook_seq', max(seq)) FROM tower_webhook_keys;\n";
        // Without it, the bodies in the dropped tables would stay in the file.
        const OVERWRITE: &str = "PRAGMA secure_delete = ON;\n";
        const DROP_VIEW_2: &str = "DROP VIEW tower_webhook_arrivals;\n";

        let (base, tables, functions) = match self {
            Self::Postgres => (
                include_str!("postgres_base.sql"),
                include_str!("postgres_tables.sql"),
                include_str!("postgres_functions.sql"),
            ),
            Self::Sqlite => (
                include_str!("sqlite_base.sql"),
                include_str!("sqlite_tables.sql"),
                "",
            ),
        };
        let (before, moves): (_, &[_]) = match (self, from) {
            (_, 0) => (base, &[]),
            (Self::Postgres, 1) => (LOCK_1, &[FROM_1, SET_SEQ]),
            (Self::Postgres, 2) => (LOCK_2, &[FROM_2, FROM_1, DROP_FUNCTIONS_2, SET_SEQ]),
            (Self::Sqlite, 1) => (OVERWRITE, &[FROM_1]),
            (Self::Sqlite, 2) => (OVERWRITE, &[DROP_VIEW_2, FROM_2, FROM_1]),
            _ => return (from == VERSION).then(String::new),
        };
        // The SQL for another version would drop rows that it does not know of.
        let guard = format!(
            "CREATE TABLE tower_webhook_guard (version BIGINT CONSTRAINT the_tables_must_have_format_version_{from} CHECK (version = {from}));\n\
     INSERT INTO tower_webhook_guard SELECT version FROM tower_webhook_format;\n\
     DROP TABLE tower_webhook_guard;\n"
        );
        let guard = if from == 0 { "" } else { &guard };
        let sql = [&[before, guard, tables], moves, &[INDEXES, functions]]
            .concat()
            .join("\n");
        // As one statement it runs whole or not at all, even in a `psql` that goes on after errors.
        let whole = format!("EXECUTE $sql$\n{sql}$sql$; END $do$;\n");
        Some(match self {
            Self::Postgres if from == 0 => format!("DO $do$ BEGIN {whole}"),
            // At a higher isolation level it would not see what was committed while it waited for a lock.
            Self::Postgres => format!(
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\n\
                 DO $do$ BEGIN\n\
                 IF current_setting('transaction_isolation') <> 'read committed' THEN\n    \
                     RAISE 'run this SQL in one transaction, as psql -1 does';\n\
                 END IF;\n{whole}"
            ),
            Self::Sqlite => sql,
        })
    }

    /// Begins a transaction that excludes other migrations.
    fn begin_migration(self) -> &'static str {
        match self {
            // The lock's number is `twebhook` in ASCII. At a higher isolation level, whoever waited
            // for the lock would not see what its holder wrote. Other sessions queue behind a
            // migration that waits for a table, so it does not wait long.
            Self::Postgres => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
                 SELECT pg_advisory_xact_lock(x'74776562686f6f6b'::bigint); SET LOCAL lock_timeout = '1s'"
            }
            Self::Sqlite => "BEGIN IMMEDIATE",
        }
    }
}

/// Brings the tables up to date, which any number of processes may do at once.
pub(super) async fn migrate(database: &Database) -> Result<(), StoreError> {
    let mut tries = 0;
    let version = loop {
        let version = call!(database, Mode::Unmanaged, |connection| {
            upgrade(connection).await
        })?;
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
    ensure_known(call!(database, Mode::Unmanaged, |connection| {
        version(connection).await
    })?)
}

/// Returns the version afterwards, or `None` after a lock timeout or a deadlock.
async fn upgrade(connection: &mut Connection) -> sqlx::Result<Option<u32>> {
    let found = version(connection).await?;
    if found >= VERSION {
        return Ok(Some(found));
    }
    let upgraded = async {
        let dialect = connection.dialect();
        connection.run(dialect.begin_migration()).await?;
        let found = version(connection).await?;
        if let Some(sql) = dialect.migration(found).filter(|sql| !sql.is_empty()) {
            connection.run(AssertSqlSafe(sql)).await?;
        }
        connection.run("COMMIT").await?;
        Ok::<_, sqlx::Error>(found.max(VERSION))
    };
    match upgraded.await {
        // SQLite's `BUSY`, with which the transaction has not begun.
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("5") => Ok(None),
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
    let count_tables = match connection.dialect() {
        SqlDialect::Postgres => {
            "SELECT count(*) FROM pg_class WHERE relname = 'tower_webhook_format' AND pg_table_is_visible(oid)"
        }
        SqlDialect::Sqlite => {
            "SELECT count(*) FROM sqlite_schema WHERE name = 'tower_webhook_format'"
        }
    };
    let tables: Vec<(i64,)> = fetch!(connection, count_tables)?;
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
