//! Completes a delivery in a handler's own transaction.

use std::sync::atomic::Ordering::SeqCst;

use sqlx::AssertSqlSafe;

use super::{
    dialect::{self, Dialect},
    rows,
};
use crate::{
    delivery::{StoreError, error::StoreErrorKind},
    inbox::Job,
    store::time::millis,
};

/// Exactly-once handling: completes a job in the handler's own transaction.
///
/// It is sealed, and implemented for [`sqlx`](crate::store::sqlx) 0.9's SQLite and PostgreSQL
/// transactions. The transaction must be on the database of the job's
/// [`SqlStore`](super::SqlStore).
///
/// On SQLite, start it with `pool.begin_with("BEGIN IMMEDIATE")`: one that reads first cannot wait
/// for the write lock, and fails.
///
/// ```
/// use tower_webhook::inbox::{Job, JobError, Worker};
/// use tower_webhook::store::{JobTransaction, SqlStore, sqlx};
/// # use tower_webhook::{delivery::DeliveryKey, inbox::{Delivery, Inbox, InboxStore}};
///
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// async fn record_payment(pool: sqlx::SqlitePool, job: Job) -> Result<(), JobError> {
///     let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
///     sqlx::query("INSERT INTO payments VALUES (1999)").execute(&mut *transaction).await?;
///     Ok(transaction.commit_with(&job).await?)
/// }
///
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// # let store = std::sync::Arc::new(SqlStore::connect(&url).await?);
/// # store.enqueue(&[Delivery::new(DeliveryKey::new("billing", None, "1"), "billing", "")]).await?;
/// # let (inbox, pool) = (Inbox::new(store.clone(), "billing"), sqlx::SqlitePool::connect(&url).await?);
/// # sqlx::query("CREATE TABLE payments (cents INTEGER)").execute(&pool).await?;
/// Worker::new(&inbox, move |job| record_payment(pool.clone(), job)).run_until_idle().await;
/// assert_eq!(store.counts().await?[0].done, 1);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
pub trait JobTransaction: sealed::Sealed {
    /// Completes `job` in this transaction and commits it. What the transaction did then happens
    /// exactly once for the delivery, however often the handler runs.
    ///
    /// On SQLite it switches on the connection's `secure_delete`, so that the body is overwritten.
    ///
    /// # Errors
    ///
    /// [`LeaseLost`](StoreErrorKind::LeaseLost), after a rollback, if the delivery is no longer
    /// this job's. Otherwise if the database fails.
    fn commit_with(self, job: &Job) -> impl Future<Output = Result<(), StoreError>> + Send;
}

mod sealed {
    #[expect(unnameable_types, reason = "that is what seals the trait")]
    pub trait Sealed {}
}

/// Returns the statement that completes a job. Its parameters are the row's seq, its token, and the
/// milliseconds for which its content is kept.
fn completion(dialect: &Dialect, job: &Job) -> AssertSqlSafe<String> {
    let schema = job
        .schema
        .as_ref()
        .map(|schema| format!("{schema}."))
        .unwrap_or_default();
    let change = match millis(job.keep_content) {
        0 => format!("DELETE FROM {schema}tower_webhook_queue"),
        _ => format!(
            "UPDATE {schema}tower_webhook_queue {}",
            dialect.sql("{set_done}").0
        ),
    };
    // `$3 >= 0` is always true. It lets both forms take the same three parameters.
    AssertSqlSafe(format!(
        "{change} WHERE seq = $1 AND token = $2 AND $3 >= 0"
    ))
}

macro_rules! impl_job_transaction {
    ($driver:ty, $dialect:expr $(, $set_up:literal)?) => {
        impl sealed::Sealed for sqlx::Transaction<'_, $driver> {}

        impl JobTransaction for sqlx::Transaction<'_, $driver> {
            async fn commit_with(mut self, job: &Job) -> Result<(), StoreError> {
                $(sqlx::query($set_up).execute(&mut *self).await.map_err(StoreError::unavailable)?;)?
                let (seq, token) = rows::seq_and_token(&job.claim);
                // Planned each time: a plan that was cached while the queue was empty would scan it.
                let complete = sqlx::query(completion(&$dialect, job)).persistent(false);
                let complete = complete.bind(seq).bind(token).bind(millis(job.keep_content));
                let done = complete.execute(&mut *self).await.map_err(StoreError::unavailable)?;
                if done.rows_affected() == 0 {
                    self.rollback().await.map_err(StoreError::unavailable)?;
                    let message = "the delivery is done or another worker's, or is not in this database, \
                        so the transaction was rolled back";
                    return Err(StoreError::new(StoreErrorKind::LeaseLost, message));
                }
                job.commit.has_begun.store(true, SeqCst);
                self.commit().await.map_err(StoreError::unavailable)?;
                job.commit.has_succeeded.store(true, SeqCst);
                Ok(())
            }
        }
    };
}

#[cfg(feature = "sqlite")]
impl_job_transaction!(sqlx::Sqlite, dialect::SQLITE, "PRAGMA secure_delete = ON");
#[cfg(feature = "postgres")]
impl_job_transaction!(sqlx::Postgres, dialect::POSTGRES);
