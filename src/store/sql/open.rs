//! [`SqlStore`] and its constructors.

use std::{fmt, sync::Arc};

use super::{database::Database, driver::Driver, format, transaction};
#[cfg(feature = "sqlite")]
use super::{
    database::{Mode, call},
    driver::sqlite::Sqlite,
    setup::sqlite,
};
#[cfg(feature = "postgres")]
use super::{driver::postgres::Postgres, setup::postgres};
use crate::delivery::{StoreError, error::StoreErrorKind};

/// A store in SQLite or PostgreSQL, for the inbox and for deduplication.
///
/// Its inherent methods are for operators, who count, list, pause and change deliveries. It opens
/// connections of its own as it needs them: two or three for an inbox and its worker, and at most
/// 12 besides those of [listings](Self::list).
///
/// ```
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use tower_webhook::store::SqlStore;
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
///
/// assert!(SqlStore::connect_existing(&url).await.is_err());
/// let store = SqlStore::connect(&url).await?;
/// assert!(store.counts().await?.is_empty());
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
pub struct SqlStore {
    pub(super) database: Database,
    pub(super) completion_sql: Arc<str>,
    /// Counts claims, so that every few of them also delete expired dedupe rows.
    #[cfg(feature = "dedupe")]
    pub(super) claims: std::sync::atomic::AtomicUsize,
}

impl SqlStore {
    /// Connects to `sqlite://PATH` or `postgres://…`. The SQLite file is created if it is missing,
    /// and the tables are created or upgraded, which any number of processes may do at once.
    ///
    /// # Errors
    ///
    /// If the URL is malformed or its feature is off, or a later release wrote the tables. Also if
    /// the database could not store a delivery: it is unreachable, read-only or not durable, a
    /// privilege is missing, or a pooler is too old. The message says how to fix it.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::prepare(driver(url, true)?).await
    }

    /// Like [`connect`](Self::connect), but it creates nothing and changes no setting. It is for
    /// tools that look at an inbox that something else serves.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the database cannot be reached, the file or the tables are missing,
    /// or the tables have another format version. Durability and privileges are not checked.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        let database = open(driver(url, false)?).await?;
        format::check(&database).await?;
        Self::from_database(database).await
    }

    /// Creates a store in the database of your own [`sqlx`](crate::store::sqlx) 0.9 SQLite pool. It
    /// switches the file to WAL and creates or upgrades the tables.
    ///
    /// It connects with the pool's options and hooks, but takes none of the pool's connections.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). The pool's `synchronous` must be `FULL`, SQLite's default.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(pool: sqlx::SqlitePool) -> Result<Self, StoreError> {
        Self::prepare(Driver::Sqlite(Sqlite::from_pool(&pool))).await
    }

    /// Creates a store in the database of your own [`sqlx`](crate::store::sqlx) 0.9 PostgreSQL
    /// pool. It creates or upgrades the tables in the pool's current schema.
    ///
    /// It connects with the pool's options and hooks, but takes none of the pool's connections, so
    /// handlers that use them all up cannot hold up the inbox.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). The pool's `synchronous_commit` must not be `off`.
    #[cfg(feature = "postgres")]
    pub async fn postgres(pool: sqlx::PgPool) -> Result<Self, StoreError> {
        Self::prepare(Driver::Postgres(Postgres::from_pool(pool))).await
    }

    /// Returns options for a pool of your own that closes a connection which does not answer a ping
    /// within 2 s. With sqlx's defaults, the connections that a failover leaves silent fill the pool
    /// until TCP gives up on them, after about 15 minutes on Linux.
    #[cfg(feature = "postgres")]
    pub fn postgres_pool_options() -> sqlx::postgres::PgPoolOptions {
        super::driver::postgres::pool_options()
    }

    /// Purges the remaining copies of deleted content, as far as the database lets a client.
    pub(super) async fn finish_erasing(&self) -> Result<(), StoreError> {
        match self.database.driver {
            #[cfg(feature = "sqlite")]
            Driver::Sqlite(_) => call!(self.database, Mode::Checkpoint, |connection| {
                sqlite::empty_wal(connection).await
            }),
            #[cfg(feature = "postgres")]
            Driver::Postgres(_) => Ok(()),
        }
    }

    async fn prepare(driver: Driver) -> Result<Self, StoreError> {
        let database = open(driver).await?;
        match database.driver {
            #[cfg(feature = "sqlite")]
            Driver::Sqlite(_) => sqlite::prepare(&database).await?,
            #[cfg(feature = "postgres")]
            Driver::Postgres(_) => postgres::prepare(&database).await?,
        }
        Self::from_database(database).await
    }

    async fn from_database(database: Database) -> Result<Self, StoreError> {
        Ok(Self {
            completion_sql: match database.driver {
                #[cfg(feature = "sqlite")]
                Driver::Sqlite(_) => transaction::SQLITE_COMPLETION.into(),
                #[cfg(feature = "postgres")]
                Driver::Postgres(_) => {
                    transaction::postgres_completion(&postgres::schema(&database).await?).into()
                }
            },
            database,
            #[cfg(feature = "dedupe")]
            claims: Default::default(),
        })
    }
}

async fn open(driver: Driver) -> Result<Database, StoreError> {
    let database = Database::new(driver);
    match database.driver {
        #[cfg(feature = "sqlite")]
        Driver::Sqlite(_) => sqlite::check_version(&database).await?,
        #[cfg(feature = "postgres")]
        Driver::Postgres(_) => {}
    }
    Ok(database)
}

#[cfg_attr(
    not(feature = "sqlite"),
    expect(unused_variables, reason = "only a file is ever created")
)]
fn driver(url: &str, create: bool) -> Result<Driver, StoreError> {
    // The URL may hold a password, so no message repeats any of it.
    let driver = match url.split_once(':').map(|(scheme, _)| scheme) {
        #[cfg(feature = "sqlite")]
        Some("sqlite") => Sqlite::from_url(url, create)
            .map(Driver::Sqlite)
            .ok_or("the SQLite URL is malformed"),
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => Postgres::from_url(url)
            .map(Driver::Postgres)
            .ok_or("the PostgreSQL URL is malformed"),
        #[cfg(not(feature = "sqlite"))]
        Some("sqlite") => Err("a SQLite URL needs tower-webhook's feature `sqlite`"),
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => {
            Err("a PostgreSQL URL needs tower-webhook's feature `postgres`")
        }
        _ => Err("the database URL must start with sqlite:// or postgres://"),
    };
    driver.map_err(|problem| StoreError::new(StoreErrorKind::InvalidUrl, problem))
}

impl fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore").finish_non_exhaustive()
    }
}
