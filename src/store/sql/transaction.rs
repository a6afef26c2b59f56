//! Completes deliveries, in a transaction of the store's or of a handler's.

use crate::{
    delivery::{Claim, StoreError, error::StoreErrorKind},
    inbox::Job,
};

/// `$1` is keys and `$2` tokens, each list as one string of bytes, since SQLite has no arrays. Every
/// row has a random token of its own, so the two need no pairing.
///
/// The content is dropped: only the key is needed from here on.
pub(super) const COMPLETE: &str = "
    WITH RECURSIVE place (n) AS (
      SELECT 0 UNION ALL SELECT n + 1 FROM place WHERE (n + 1) * 32 < length($1)
    )
    UPDATE tower_webhook_inbox
    SET state = 'done', due_at = {now}, error = NULL,
        path_and_query = substr(key, 1, 0), headers = substr(key, 1, 0), body = substr(key, 1, 0)
    WHERE key {in}(SELECT substr($1, n * 32 + 1, 32) FROM place){/in}
      AND token {in}(SELECT substr($2, n * 16 + 1, 16) FROM place){/in}
      AND state <> 'done' AND due_at > {now}";

pub(super) fn keys_and_tokens(claims: &[Claim]) -> (Vec<u8>, Vec<u8>) {
    let keys = claims.iter().flat_map(|claim| claim.key.0);
    (
        keys.collect(),
        claims.iter().flat_map(|claim| claim.token).collect(),
    )
}

/// A sqlx transaction on the database of a [`SqlStore`](super::SqlStore).
///
/// On SQLite, start it with `pool.begin_with("BEGIN IMMEDIATE")`: one that reads first cannot wait
/// for its turn to write, and fails.
pub trait JobTransaction {
    /// Completes `job` in this transaction and commits it. What the transaction did then happens
    /// exactly once for the delivery, however often the handler runs.
    ///
    /// # Errors
    ///
    /// [`LeaseLost`](StoreErrorKind::LeaseLost), after a rollback, if the delivery is no longer
    /// this job's. Otherwise if the database fails.
    fn commit_with(self, job: &Job) -> impl Future<Output = Result<(), StoreError>> + Send;
}

macro_rules! impl_job_transaction {
    ($driver:ty, $dialect:expr) => {
        impl JobTransaction for sqlx::Transaction<'_, $driver> {
            async fn commit_with(mut self, job: &Job) -> Result<(), StoreError> {
                let (keys, tokens) = keys_and_tokens(&[job.claim]);
                let complete = sqlx::query($dialect.sql(COMPLETE)).bind(keys).bind(tokens);
                let done = complete
                    .execute(&mut *self)
                    .await
                    .map_err(StoreError::unavailable)?;
                if done.rows_affected() == 0 {
                    self.rollback().await.map_err(StoreError::unavailable)?;
                    let message =
                        "the job's claim no longer holds, so the transaction was rolled back";
                    return Err(StoreError::new(StoreErrorKind::LeaseLost, message));
                }
                self.commit().await.map_err(StoreError::unavailable)
            }
        }
    };
}

#[cfg(feature = "sqlite")]
impl_job_transaction!(sqlx::Sqlite, super::sqlite::DIALECT);
#[cfg(feature = "postgres")]
impl_job_transaction!(sqlx::Postgres, super::postgres::DIALECT);
