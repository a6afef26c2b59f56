use std::fmt;

#[cfg(feature = "postgres")]
use super::postgres;
#[cfg(feature = "sqlite")]
use super::sqlite;
use super::{database::Database, migration::migrate};
use crate::delivery::{StoreError, error::StoreErrorKind};

/// A store in SQLite or PostgreSQL, for the inbox and for deduplication.
///
/// ```
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use tower_webhook::{inbox::InboxStore, store::SqlStore};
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
    /// Paces the deletion of expired dedupe rows.
    #[cfg(feature = "dedupe")]
    pub(super) claims: std::sync::atomic::AtomicUsize,
}

impl SqlStore {
    /// Connects to `sqlite://PATH` or `postgres://…`. The SQLite file and the tables are created if
    /// they are missing, which any number of processes may do at once.
    ///
    /// # Errors
    ///
    /// If the URL is malformed or its feature is off, the database cannot be reached or is not
    /// durable, or a later release wrote the tables.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::prepare(connect(url, true).await?).await
    }

    /// Like [`connect`](Self::connect), but it creates nothing and changes no setting. It is for
    /// tools that look at an inbox that something else serves.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the database cannot be reached, the file or the tables are missing,
    /// or a later release wrote the tables. Durability is not checked.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        let database = connect(url, false).await?;
        migrate(&database, false).await?;
        Ok(Self::on(database))
    }

    /// A store on your own SQLite pool. It switches the file to WAL and creates the tables.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). The pool's `synchronous` must be `FULL`, SQLite's default.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(pool: sqlx::SqlitePool) -> Result<Self, StoreError> {
        Self::prepare(Database::Sqlite(pool, Default::default())).await
    }

    /// A store on your own PostgreSQL pool. It creates the tables in the pool's current schema.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). The pool's `synchronous_commit` must not be `off`.
    #[cfg(feature = "postgres")]
    pub async fn postgres(pool: sqlx::PgPool) -> Result<Self, StoreError> {
        Self::prepare(Database::Postgres(pool)).await
    }

    async fn prepare(database: Database) -> Result<Self, StoreError> {
        match &database {
            #[cfg(feature = "sqlite")]
            Database::Sqlite(pool, _) => sqlite::ensure_durable(pool).await?,
            #[cfg(feature = "postgres")]
            Database::Postgres(pool) => postgres::ensure_durable(pool).await?,
        }
        migrate(&database, true).await?;
        Ok(Self::on(database))
    }

    fn on(database: Database) -> Self {
        Self {
            database,
            #[cfg(feature = "dedupe")]
            claims: Default::default(),
        }
    }
}

#[cfg_attr(
    not(feature = "sqlite"),
    expect(unused_variables, reason = "only a file is ever created")
)]
async fn connect(url: &str, create: bool) -> Result<Database, StoreError> {
    // The URL may hold a password, so no message repeats any of it.
    let problem = match url.split_once(':').map(|(scheme, _)| scheme) {
        #[cfg(feature = "sqlite")]
        Some("sqlite") => {
            return Ok(Database::Sqlite(
                sqlite::connect(url, create).await?,
                Default::default(),
            ));
        }
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => {
            return postgres::connect(url).await.map(Database::Postgres);
        }
        #[cfg(not(feature = "sqlite"))]
        Some("sqlite") => "a SQLite URL needs tower-webhook's feature `sqlite`",
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => {
            "a PostgreSQL URL needs tower-webhook's feature `postgres`"
        }
        _ => "the database URL must start with sqlite:// or postgres://",
    };
    Err(StoreError::new(StoreErrorKind::InvalidUrl, problem))
}

impl fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore").finish_non_exhaustive()
    }
}
