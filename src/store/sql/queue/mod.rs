//! The calls that each database needs in a form of its own: enqueueing, claiming and updating.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use super::{
    connection::Connection,
    rows::{ClaimValues, JobRow, LeaseValues, NewRow, UpdateRow},
};
use crate::inbox::backend::UpdateStatus;

/// Returns the keys that were new. No two rows may have the same key.
pub(super) async fn enqueue(
    connection: &mut Connection,
    rows: &[NewRow<'_>],
) -> sqlx::Result<Vec<Vec<u8>>> {
    match connection {
        #[cfg(feature = "sqlite")]
        Connection::Sqlite(driver) => sqlite::enqueue(driver, rows).await,
        #[cfg(feature = "postgres")]
        Connection::Postgres(driver) => postgres::enqueue(driver, rows).await,
    }
}

/// Returns `None` if it claimed nothing, but another call may.
pub(super) async fn claim(
    connection: &mut Connection,
    values: &ClaimValues<'_>,
    lease: &LeaseValues<'_>,
) -> sqlx::Result<Option<Vec<JobRow>>> {
    match connection {
        #[cfg(feature = "sqlite")]
        Connection::Sqlite(driver) => sqlite::claim(driver, values, lease).await,
        #[cfg(feature = "postgres")]
        Connection::Postgres(driver) => postgres::claim(driver, values, lease).await,
    }
}

/// Returns each update's status, and the successors that were claimed.
pub(super) async fn update(
    connection: &mut Connection,
    rows: &[UpdateRow<'_>],
    lease: &LeaseValues<'_>,
) -> sqlx::Result<(Vec<UpdateStatus>, Vec<JobRow>)> {
    match connection {
        #[cfg(feature = "sqlite")]
        Connection::Sqlite(driver) => {
            let (statuses, erased) = sqlite::update(driver, rows, lease).await?;
            super::prune::erase(connection, &erased).await?;
            Ok((statuses, Vec::new()))
        }
        #[cfg(feature = "postgres")]
        Connection::Postgres(driver) => postgres::update(driver, rows, lease).await,
    }
}
