//! Opens connections to whichever database is in use, and classifies their errors.

pub(super) mod error;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;

use self::error::ErrorClass;
use super::connection::Connection;
use crate::delivery::StoreError;

pub(super) enum Driver {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Postgres),
}

impl Driver {
    pub(super) async fn connect(&self) -> sqlx::Result<Connection> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(sqlite) => sqlite.connect().await.map(Connection::Sqlite),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => postgres.connect().await.map(Connection::Postgres),
        }
    }

    pub(super) fn classify(&self, error: sqlx::Error) -> (ErrorClass, StoreError) {
        let class = match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::classify(&error),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => postgres::classify(&error),
        };
        (class, class.explain(error))
    }
}
