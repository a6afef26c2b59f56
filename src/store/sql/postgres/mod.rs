//! Connects to PostgreSQL, checks its set-up and classifies its errors.

pub(super) mod queue;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use sqlx::{
    PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::{
    connection::fetch,
    database::{Database, ErrorClass, Mode, call},
    format,
};
use crate::delivery::{StoreError, error::StoreErrorKind};

/// sqlx would go on trying a server that is down for 30 s.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

const USE_THE_PRIMARY: &str =
    "connect to the primary, as a role whose default_transaction_read_only is off";

pub(super) struct Postgres {
    /// Only ever opens connections, which are then detached from it. A pool is what runs the
    /// application's `after_connect` hook.
    connector: PgPool,
    /// The application's pool. Its options may change, as they do when a password is rotated.
    app_pool: PgPool,
}

impl Postgres {
    pub(super) fn from_url(url: &str) -> Option<Self> {
        let options: PgConnectOptions = url.parse().ok()?;
        let pool = PgPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT);
        Some(Self::from_pool(pool.connect_lazy_with(options)))
    }

    pub(super) fn from_pool(app_pool: PgPool) -> Self {
        let pool = app_pool
            .options()
            .clone()
            .min_connections(0)
            .max_connections(16);
        let connector =
            pool.connect_lazy_with(PgConnectOptions::clone(&app_pool.connect_options()));
        Self {
            connector,
            app_pool,
        }
    }

    pub(super) async fn connect(&self) -> sqlx::Result<PgConnection> {
        // Without its cache, sqlx prepares and runs a statement in two transactions, which a pooler
        // may give to different sessions. PgBouncer refuses `extra_float_digits` by default.
        let options = PgConnectOptions::clone(&self.app_pool.connect_options());
        (self.connector).set_connect_options(
            options
                .statement_cache_capacity(100)
                .extra_float_digits(None),
        );
        Ok(self.connector.acquire().await?.detach())
    }
}

/// Checks that the database can take deliveries, and brings the tables up to date.
pub(super) async fn prepare(database: &Database) -> Result<(), StoreError> {
    let settings: Vec<(String, String, String)> = call!(database, Mode::Unmanaged, |connection| {
        const SETTINGS: &str = "SELECT current_setting('synchronous_commit'),
            current_setting('transaction_read_only'), current_setting('default_transaction_isolation')";
        let settings = fetch!(connection, SETTINGS)?;
        // A pooler hands this the session that has just been used. If it does not keep track of
        // prepared statements, the name of this one is taken there.
        let second = &mut database.connect().await?;
        fetch!(second, SETTINGS).map(|_: Vec<()>| settings)
    })?;
    for (synchronous_commit, read_only, isolation) in settings {
        if synchronous_commit == "off" {
            let message =
                "synchronous_commit must not be off, or a crash loses answered deliveries";
            return Err(StoreError::new(StoreErrorKind::NotDurable, message));
        }
        if read_only == "on" {
            return Err(misconfigured(format_args!(
                "the database is read-only: {USE_THE_PRIMARY}"
            )));
        }
        database
            .always_begins
            .store(isolation != "read committed", Relaxed);
    }
    format::migrate(database).await?;
    ensure_granted(database).await
}

/// Fails with the `GRANT` statements for any privileges that the role lacks.
async fn ensure_granted(database: &Database) -> Result<(), StoreError> {
    let missing: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| {
        fetch!(
        connection,
        "SELECT format('GRANT %s ON %s TO %I;', string_agg(privilege, ', '), name, current_user)
         FROM unnest(ARRAY['dedupe', 'inbox', 'content', 'queue', 'turns']) AS suffix,
              concat('tower_webhook_', suffix) AS name,
              unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
         WHERE NOT has_table_privilege(name, privilege) GROUP BY name
         UNION ALL SELECT format('GRANT USAGE ON tower_webhook_content_seq_seq TO %I;', current_user)
         WHERE NOT has_sequence_privilege('tower_webhook_content_seq_seq', 'USAGE')"
    )
    })?;
    if missing.is_empty() {
        return Ok(());
    }
    let grants: Vec<_> = missing.into_iter().map(|(grant,)| grant).collect();
    Err(misconfigured(format_args!(
        "the role lacks rights; have the tables' owner run: {}",
        grants.join(" ")
    )))
}

/// Returns the quoted name of the schema that holds the queue.
pub(super) async fn schema(database: &Database) -> Result<Option<Arc<str>>, StoreError> {
    let schemas: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| fetch!(
        connection,
        "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'tower_webhook_queue'::regclass"
    ))?;
    Ok(schemas.into_iter().next().map(|(schema,)| schema.into()))
}

fn misconfigured(message: std::fmt::Arguments<'_>) -> StoreError {
    StoreError::new(StoreErrorKind::Misconfigured, message)
}

/// Classifies an error by its SQLSTATE, and says how to fix it if that needs an operator.
pub(super) fn classify(error: &sqlx::Error) -> (ErrorClass, Option<&'static str>) {
    const UNAVAILABLE: ErrorClass = ErrorClass::Other(StoreErrorKind::Unavailable);
    let code = match error {
        sqlx::Error::Database(error) => error.code().unwrap_or_default(),
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => {
            return (ErrorClass::Connection, None);
        }
        _ => return (UNAVAILABLE, None),
    };
    match (code.get(..2).unwrap_or_default(), &*code) {
        // `read_only_sql_transaction`: after a failover, a new connection may reach the new
        // primary.
        (_, "25006") => (ErrorClass::Connection, Some(USE_THE_PRIMARY)),
        // The session has been ended, by a shutdown, an operator, a pooler or a timeout.
        ("08", _) | (_, "57P01" | "57P02" | "57P05" | "25P03") => (ErrorClass::Connection, None),
        // `serialization_failure`.
        (_, "40001") => (ErrorClass::Isolation, None),
        // A prepared statement exists already, or does not exist.
        (_, "42P05" | "26000") => (
            UNAVAILABLE,
            Some(
                "the pooler does not support prepared statements; use PgBouncer 1.21 or later \
                 with max_prepared_statements above 0, or its session mode",
            ),
        ),
        // A privilege is missing, or there is no schema to create tables in.
        (_, "42501" | "3F000") => (
            UNAVAILABLE,
            Some(
                "have a role that may create tables run what `tower-webhook inbox sql postgres` prints \
                 (with `--from VERSION` to upgrade them), and give this role the grants in the manual",
            ),
        ),
        ("28", _) => (
            UNAVAILABLE,
            Some("correct the user and the password in the URL"),
        ),
        // Bad data, a constraint, a limit, or a trigger's exception.
        ("22" | "23" | "54", _) | (_, "P0001") => {
            (ErrorClass::Other(StoreErrorKind::InvalidData), None)
        }
        _ => (UNAVAILABLE, None),
    }
}
