//! Completes a delivery in a handler's own transaction.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use sqlx::AssertSqlSafe;

use super::rows;
use crate::{
    delivery::{StoreError, error::StoreErrorKind, timeout::with_timeout},
    inbox::Job,
};

/// Far above a commit, and above the 5 s for which SQLite waits for its lock.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The text in the error of a completion whose claim has ended.
const CLAIM_HAS_ENDED: &str = "tower_webhook: the claim has ended";

#[cfg(feature = "sqlite")]
pub(super) const SQLITE_COMPLETION: &str = "INSERT INTO tower_webhook_completions VALUES ($1, $2)";

/// It names the `schema`, which a handler's `search_path` may lack. The cast fails if no row was
/// changed, and that aborts the transaction. The timeout frees the row if the handler's connection
/// goes silent before its commit.
#[cfg(feature = "postgres")]
pub(super) fn postgres_completion(schema: &str) -> String {
    format!(
        "WITH completed AS (
           UPDATE {schema}.tower_webhook_deliveries SET is_committed = true
           WHERE seq = $1 AND token = $2 AND NOT is_committed RETURNING seq)
         SELECT CAST(CASE WHEN count(*) = 1 THEN '1' ELSE '{CLAIM_HAS_ENDED}' END AS integer),
                set_config('idle_in_transaction_session_timeout', '30s', true)
         FROM completed"
    )
}

/// The statement that completes a job, for any driver to run in the handler's own transaction.
///
/// Run it last, just before the commit. If the delivery is done or another worker's, it fails, and
/// the database discards the whole transaction. So the effect is committed at most once even if
/// that error is ignored. After the commit the delivery is done, whatever the handler returns.
///
/// ```
/// use tower_webhook::inbox::{Job, JobError};
///
/// async fn record_payment(client: &mut tokio_postgres::Client, job: Job) -> Result<(), JobError> {
///     let transaction = client.transaction().await?;
///     transaction.execute("INSERT INTO payments VALUES (1999)", &[]).await?;
///     let completion = job.completion()?;
///     transaction.execute(completion.sql, &[&completion.params[0], &completion.params[1]]).await?;
///     Ok(transaction.commit().await?)
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Completion<'a> {
    /// The statement, in the dialect of the job's store.
    pub sql: &'a str,
    /// The values of `$1` and `$2`, which are `BIGINT`s.
    pub params: [i64; 2],
}

impl Job {
    /// Returns the statement that completes this job. With sqlx 0.9,
    /// [`commit_with`](JobTransaction::commit_with) runs it for you.
    ///
    /// # Errors
    ///
    /// If the job does not come from a [`SqlStore`](super::SqlStore).
    pub fn completion(&self) -> Result<Completion<'_>, StoreError> {
        let foreign = || {
            StoreError::new(
                StoreErrorKind::Misconfigured,
                "the job is not from a SqlStore",
            )
        };
        self.may_have_committed.store(true, SeqCst);
        Ok(Completion {
            sql: self.completion_sql.as_deref().ok_or_else(foreign)?,
            params: rows::seq_and_token(&self.claim).into(),
        })
    }
}

/// Exactly-once handling: completes a job in the handler's own transaction.
///
/// It is sealed, and implemented for [`sqlx`](crate::store::sqlx) 0.9's SQLite and PostgreSQL
/// transactions; other drivers run the job's [`Completion`]. The transaction must be on the database
/// of the job's [`SqlStore`](super::SqlStore), and may have any `search_path`.
///
/// On PostgreSQL above `READ COMMITTED`, a lease renewal during the transaction makes it fail, and the
/// handler runs again.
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
    /// # Errors
    ///
    /// [`LeaseLost`](StoreErrorKind::LeaseLost), after a rollback, if the delivery is no longer
    /// this job's. Otherwise if the database fails, or does not answer within 10 s. The commit may then
    /// have happened, in which case the handler does not run again.
    fn commit_with(self, job: &Job) -> impl Future<Output = Result<(), StoreError>> + Send;
}

mod sealed {
    #[expect(unnameable_types, reason = "that is what seals the trait")]
    pub trait Sealed {}
}

/// Tells a claim that has ended from any other failure.
fn explain(error: sqlx::Error) -> StoreError {
    if !error.to_string().contains(CLAIM_HAS_ENDED) {
        return StoreError::caused_by(error);
    }
    let message = "the delivery is done or another worker's, or is not in this database, so the transaction was rolled back";
    StoreError::new(StoreErrorKind::LeaseLost, message)
}

macro_rules! impl_job_transaction {
    ($driver:ty) => {
        impl sealed::Sealed for sqlx::Transaction<'_, $driver> {}

        impl JobTransaction for sqlx::Transaction<'_, $driver> {
            async fn commit_with(mut self, job: &Job) -> Result<(), StoreError> {
                let Completion {
                    sql,
                    params: [seq, token],
                } = job.completion()?;
                // Planned each time: a plan that was cached while the table was empty would scan it.
                let complete = sqlx::query(AssertSqlSafe(sql))
                    .persistent(false)
                    .bind(seq)
                    .bind(token);
                let commit = async move {
                    complete.execute(&mut *self).await.map_err(explain)?;
                    self.commit().await.map_err(StoreError::caused_by)
                };
                with_timeout(COMMIT_TIMEOUT, commit).await
            }
        }
    };
}

#[cfg(feature = "sqlite")]
impl_job_transaction!(sqlx::Sqlite);
#[cfg(feature = "postgres")]
impl_job_transaction!(sqlx::Postgres);
