//! Connects to PostgreSQL, and classifies its errors.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{
    Connection, PgConnection, PgPool,
    pool::PoolConnectionMetadata,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::error::ErrorClass;
use crate::delivery::timeout::STORE_TIMEOUT;

/// sqlx would go on trying a server that is down for 30 s.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Postgres {
    /// Only ever opens connections, which are then detached from it. A pool is what runs the
    /// application's `after_connect` hook.
    connector: PgPool,
    /// The application's pool. Its options may change, as they do when a password is rotated.
    app_pool: PgPool,
}

impl Postgres {
    pub(crate) fn from_url(url: &str) -> Option<Self> {
        let options: PgConnectOptions = url.parse().ok()?;
        let pool = PgPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT);
        Some(Self::from_pool(pool.connect_lazy_with(options)))
    }

    pub(crate) fn from_pool(app_pool: PgPool) -> Self {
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

/// Options whose pings have a timeout. sqlx's own have none.
pub(crate) fn pool_options() -> PgPoolOptions {
    fn is_alive(
        connection: &mut PgConnection,
        _: PoolConnectionMetadata,
    ) -> BoxFuture<'_, sqlx::Result<bool>> {
        Box::pin(async {
            let pong = tokio::time::timeout(STORE_TIMEOUT, connection.ping()).await;
            Ok(matches!(pong, Ok(Ok(()))))
        })
    }
    PgPoolOptions::new()
        .test_before_acquire(false)
        .before_acquire(is_alive)
        .after_release(is_alive)
}

/// Classifies an error by its SQLSTATE.
pub(super) fn classify(error: &sqlx::Error) -> ErrorClass {
    let code = match error {
        sqlx::Error::Database(error) => error.code().unwrap_or_default(),
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => {
            return ErrorClass::Connection;
        }
        _ => return ErrorClass::Other,
    };
    match (code.get(..2).unwrap_or_default(), &*code) {
        (_, "25006") => ErrorClass::ReadOnly,
        // The session has been ended, by a shutdown, an operator, a pooler or a timeout.
        ("08", _) | (_, "57P01" | "57P02" | "57P05" | "25P03") => ErrorClass::Connection,
        // `serialization_failure`.
        (_, "40001") => ErrorClass::Isolation,
        (_, "53100") => ErrorClass::Full,
        // A prepared statement exists already, or does not exist.
        (_, "42P05" | "26000") => ErrorClass::Misconfigured(
            "the pooler does not support prepared statements; use PgBouncer 1.21 or later \
             with max_prepared_statements above 0, or its session mode",
        ),
        // A privilege is missing, or there is no schema to create tables in.
        (_, "42501" | "3F000") => ErrorClass::Misconfigured(
            "have a role that may create tables run what `tower-webhook inbox sql postgres` prints \
             (with `--from VERSION` to upgrade them), and give this role the grants in the manual",
        ),
        ("28", _) => ErrorClass::Misconfigured("correct the user and the password in the URL"),
        // Bad data, a constraint, a limit, or a trigger's exception.
        ("22" | "23" | "54", _) | (_, "P0001") => ErrorClass::InvalidData,
        _ => ErrorClass::Other,
    }
}
