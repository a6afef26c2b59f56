//! The store's own connection pool, and the transaction and retry around each call.
//!
//! They are not borrowed from the application's pool, which handlers may use up. Nor are they kept
//! in a sqlx pool, which pings a connection each time that it is taken and returned, with no
//! timeout: that triples the round trips, and in a failover leaves the pool empty for minutes.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    connection::{Connection, SqlDialect},
    driver::{Driver, error::ErrorClass},
};
use crate::delivery::StoreError;

/// A firewall may silently drop a connection that has been idle for longer.
const MAX_IDLE: Duration = Duration::from_mins(1);

/// A call that needs no lock can succeed while others still wait for one.
const MIN_STALL: Duration = Duration::from_secs(10);

/// A commit that waits for a synchronous standby has no timeout, and outlives its client. So no more
/// are begun while one of ours is stuck, which is known by the locks that it still holds.
const FAIL_IF_A_COMMIT_IS_STUCK: &str = "DO $$ BEGIN
    IF EXISTS (
        SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE wait_event = 'SyncRep' AND query_start < now() - interval '1s'
          AND datname = current_database() AND relation::regclass::text LIKE 'tower_webhook_%'
    ) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'commits are waiting for a synchronous standby';
    END IF;
    EXCEPTION WHEN insufficient_privilege THEN NULL; END $$";

/// Slow calls have connections of their own, so that they cannot block the quick ones.
const SLOW_CONNECTIONS: usize = 4;

pub(super) struct Database {
    pub(super) driver: Driver,
    /// Idle connections, most recently used last.
    idle: Mutex<Vec<(Connection, Instant)>>,
    quick: Semaphore,
    slow: Semaphore,
    /// Set if the database's default isolation is not `READ COMMITTED`, which statements rely on.
    pub(super) always_begins: AtomicBool,
    /// When a call last failed, while the store is *stalled*: from a timeout until calls have worked
    /// for a while. Every write then runs in a transaction, which keeps abandoned sessions from piling
    /// up behind a lock or a standby.
    stalled_at: Mutex<Option<Instant>>,
}

/// What a call does with its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Writes with statements that need no transaction between them.
    Write,
    /// One statement in PostgreSQL, and a transaction in SQLite.
    Queue,
    /// Like `Queue`, with many bytes.
    LargeWrite,
    /// Runs several statements in one transaction.
    Transaction,
    /// Queues with SQLite's writers, without a transaction.
    #[cfg(feature = "sqlite")]
    Checkpoint,
    /// Reads one large row, by its key.
    LargeRead,
    /// Manages its own transaction, if it needs one, and may take long.
    Unmanaged,
}

/// Runs `$body` with a connection, and turns its error into a `StoreError`.
///
/// `$body` runs a second time if an idle connection turns out to be broken.
macro_rules! call {
    ($database:expr, $mode:expr, |$connection:ident| $body:expr) => {{
        let mut call = $database.call($mode).await;
        loop {
            let result = async {
                let $connection = call.begin().await?;
                let value = $body?;
                call.commit().await.map(|()| value)
            };
            let result = result.await;
            if let Some(result) = call.end(result) {
                break result;
            }
        }
    }};
}
pub(super) use call;

/// One call to the database. If it is dropped halfway, its connection is closed.
pub(super) struct Call<'a> {
    database: &'a Database,
    mode: Mode,
    _permit: Option<SemaphorePermit<'a>>,
    connection: Option<Connection>,
    in_transaction: bool,
    is_retry: bool,
    is_reused: bool,
}

impl Database {
    pub(super) fn new(driver: Driver) -> Self {
        let quick = match driver {
            // SQLite allows one writer, and the others poll for the lock, so one of them can
            // starve. Within a process they queue here instead.
            #[cfg(feature = "sqlite")]
            Driver::Sqlite(_) => 1,
            #[cfg(feature = "postgres")]
            Driver::Postgres(_) => 8,
        };
        Self {
            driver,
            idle: Mutex::default(),
            quick: Semaphore::new(quick),
            slow: Semaphore::new(SLOW_CONNECTIONS),
            always_begins: AtomicBool::new(false),
            stalled_at: Mutex::default(),
        }
    }

    pub(super) async fn call(&self, mode: Mode) -> Call<'_> {
        let is_quick = match (mode, &self.driver) {
            #[cfg(feature = "sqlite")]
            (Mode::LargeWrite | Mode::Checkpoint, Driver::Sqlite(_)) => true,
            _ => matches!(mode, Mode::Write | Mode::Queue | Mode::Transaction),
        };
        Call {
            database: self,
            mode,
            _permit: if is_quick { &self.quick } else { &self.slow }
                .acquire()
                .await
                .ok(),
            connection: None,
            in_transaction: false,
            is_retry: false,
            is_reused: false,
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stalled_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.stalled_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }
}

impl Call<'_> {
    /// Takes or opens a connection, and begins a transaction if the call needs one.
    pub(super) async fn begin(&mut self) -> sqlx::Result<&mut Connection> {
        let database = self.database;
        let idle = if self.is_retry {
            None
        } else {
            database.take_idle()
        };
        self.is_reused = idle.is_some();
        let connection = match idle {
            Some(connection) => connection,
            None => database.driver.connect().await?,
        };
        let is_stalled = database.stalled_at().is_some();
        self.in_transaction = match (self.mode, connection.dialect()) {
            (Mode::Transaction, _)
            | (Mode::Queue | Mode::LargeWrite, SqlDialect::Sqlite)
            | (Mode::LargeRead, SqlDialect::Postgres) => true,
            (Mode::Write | Mode::Queue | Mode::LargeWrite, _) => {
                database.always_begins.load(Relaxed) || is_stalled
            }
            _ => false,
        };
        let connection = self.connection.insert(connection);
        if self.in_transaction {
            connection.run(connection.dialect().begin()).await?;
            if is_stalled && connection.dialect() == SqlDialect::Postgres {
                connection.run(FAIL_IF_A_COMMIT_IS_STUCK).await?;
            }
        }
        Ok(connection)
    }

    pub(super) async fn commit(&mut self) -> sqlx::Result<()> {
        match &mut self.connection {
            Some(connection) if self.in_transaction => connection.run("COMMIT").await,
            _ => Ok(()),
        }
    }

    /// Returns the call's result, or `None` if it should be made again.
    pub(super) fn end<T>(&mut self, result: sqlx::Result<T>) -> Option<Result<T, StoreError>> {
        // After an error the connection is closed, which also rolls back its transaction.
        let (database, connection) = (self.database, self.connection.take());
        let (class, error) = match result {
            Ok(value) => {
                // A connection that has carried a large body keeps buffers of that size, so it is
                // closed.
                let is_kept = !matches!(self.mode, Mode::LargeWrite | Mode::LargeRead);
                let kept = connection
                    .filter(|_| is_kept)
                    .map(|connection| (connection, Instant::now()));
                database.idle().extend(kept);
                if matches!(self.mode, Mode::Write | Mode::Queue) {
                    database.stalled_at().take_if(|at| at.elapsed() > MIN_STALL);
                }
                return Some(Ok(value));
            }
            Err(error) => database.driver.classify(error),
        };
        if let Some(at) = &mut *database.stalled_at() {
            *at = Instant::now();
        }
        let may_work_now = match class {
            ErrorClass::Connection | ErrorClass::ReadOnly => {
                database.idle().clear();
                self.is_reused
            }
            ErrorClass::Isolation => {
                database.always_begins.store(true, Relaxed);
                !self.in_transaction
            }
            _ => false,
        };
        let is_retry = std::mem::replace(&mut self.is_retry, true);
        (is_retry || !may_work_now).then_some(Err(error))
    }
}

impl Drop for Call<'_> {
    /// A call that still has its connection timed out. If the server has failed over, the idle
    /// connections are dead too.
    fn drop(&mut self) {
        if self.connection.is_some() {
            *self.database.stalled_at() = Some(Instant::now());
            self.database.idle().clear();
        }
    }
}
