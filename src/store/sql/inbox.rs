//! The inbox table. `due_at` is when a pending row may run, when a running row's lease ends, and
//! when any other row finished.

use std::{collections::BTreeMap, time::Duration};

use super::{
    SqlStore,
    database::{Database, execute, fetch},
    rows::{self, JobRow, NewRow, SummaryRow},
    transaction::{COMPLETE, keys_and_tokens},
};
use crate::{
    delivery::{Claim, DeliveryKey, StoreError, StoreFuture},
    inbox::{Counts, Delivery, DeliverySummary, Due, Failure, InboxStore, Job, State},
    store::time::millis,
};

/// A claim takes no further row past this many bytes of bodies. One that timed out on their
/// transfer would use up attempts without running anything.
const MAX_CLAIMED_BYTES: i64 = 8 * 1024 * 1024;

fn row_limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

impl InboxStore for SqlStore {
    fn counts(&self) -> StoreFuture<'_, Vec<Counts>> {
        Box::pin(async move {
            // In two halves, so that the finished rows are counted from the index alone.
            let groups: Vec<(String, String, i64, Option<i64>)> = fetch!(
                &self.database,
                "SELECT namespace, state, count(*), {now} - min(received_at) FROM tower_webhook_inbox
                 WHERE state IN ('pending', 'running') GROUP BY state, namespace
                 UNION ALL
                 SELECT namespace, state, count(*), NULL FROM tower_webhook_inbox
                 WHERE state IN ('done', 'dead') GROUP BY state, namespace"
            )?;
            let mut all = BTreeMap::new();
            for (namespace, state, count, age) in groups {
                let counts = all.entry(namespace.clone()).or_insert(Counts {
                    namespace,
                    ..Counts::default()
                });
                counts.backlog_age = counts.backlog_age.max(age.map(rows::duration));
                *match state.as_str() {
                    "pending" => &mut counts.pending,
                    "running" => &mut counts.running,
                    "done" => &mut counts.done,
                    _ => &mut counts.dead,
                } = count.unsigned_abs();
            }
            Ok(all.into_values().collect())
        })
    }

    fn list<'a>(
        &'a self,
        namespace: Option<&'a str>,
        state: State,
        limit: usize,
    ) -> StoreFuture<'a, Vec<DeliverySummary>> {
        Box::pin(async move {
            let found: Vec<SummaryRow> = fetch!(
                &self.database,
                "SELECT key, namespace, tenant, id, received_at, attempts, error FROM tower_webhook_inbox
                 WHERE state = $1 AND namespace = coalesce($2, namespace)
                 ORDER BY received_at, key LIMIT $3",
                state.as_str(),
                namespace,
                row_limit(limit),
            )?;
            found.into_iter().map(rows::summary).collect()
        })
    }

    fn retry(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let changed = execute!(
                &self.database,
                "UPDATE tower_webhook_inbox SET state = 'pending', attempts = 0, due_at = {now}
                 WHERE key = $1 AND state = 'dead'",
                &key.0[..],
            );
            Ok(changed? == 1)
        })
    }

    fn retry_all<'a>(&'a self, namespace: Option<&'a str>) -> StoreFuture<'a, u64> {
        Box::pin(async move {
            execute!(
                &self.database,
                "UPDATE tower_webhook_inbox SET state = 'pending', attempts = 0, due_at = {now}
                 WHERE state = 'dead' AND namespace = coalesce($1, namespace)",
                namespace,
            )
        })
    }

    fn remove(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let sql =
                "DELETE FROM tower_webhook_inbox WHERE key = $1 AND state IN ('done', 'dead')";
            Ok(execute!(&self.database, sql, &key.0[..])? == 1)
        })
    }

    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let mut rows: Vec<_> = deliveries.iter().map(NewRow::new).collect();
            if rows.is_empty() {
                return Ok(());
            }
            // Two batches that took the same keys in different orders would deadlock.
            rows.sort_by_key(|row| row.key);
            let _turn = self.database.turn_to_write().await;
            match &self.database {
                #[cfg(feature = "sqlite")]
                Database::Sqlite(pool, _) => super::sqlite::insert(pool, &rows).await,
                #[cfg(feature = "postgres")]
                Database::Postgres(pool) => super::postgres::insert(pool, &rows).await,
            }
            .map_err(StoreError::unavailable)
        })
    }

    fn claim<'a>(&'a self, due: &'a Due<'a>, lease: Duration) -> StoreFuture<'a, Vec<Job>> {
        Box::pin(async move {
            let _turn = self.database.turn_to_write().await;
            let claimed: Vec<JobRow> = fetch!(
                &self.database,
                "UPDATE tower_webhook_inbox
                 SET state = 'running', attempts = attempts + 1, token = {token}, due_at = {now} + $1
                 WHERE key {in}(
                   SELECT key FROM (
                     SELECT key, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS size_before FROM (
                       SELECT key, length(body) AS size FROM tower_webhook_inbox
                       WHERE state = $2 AND namespace = $3 AND due_at <= {now}
                         AND attempts BETWEEN $4 AND $5 AND state NOT IN ('done', 'dead')
                       ORDER BY due_at LIMIT $6 {skip_locked}
                     ) AS due
                   ) AS sized WHERE size_before < $7){/in}
                 RETURNING key, token, attempts, tenant, id, sent_at, path_and_query, headers, body",
                millis(lease),
                due.state.as_str(),
                due.namespace,
                i64::from(*due.attempts.start()),
                i64::from(*due.attempts.end()),
                row_limit(due.limit),
                MAX_CLAIMED_BYTES,
            )?;
            let namespace = due.namespace.into();
            claimed
                .into_iter()
                .map(|row| rows::job(row, &namespace))
                .collect()
        })
    }

    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let changed = execute!(
                &self.database,
                "UPDATE tower_webhook_inbox
                 SET due_at = CASE state WHEN 'done' THEN due_at ELSE {now} + $3 END
                 WHERE key = $1 AND token = $2 AND (state = 'done' OR due_at > {now})",
                &claim.key.0[..],
                &claim.token[..],
                millis(lease),
            );
            Ok(changed? == 1)
        })
    }

    fn complete<'a>(&'a self, claims: &'a [Claim]) -> StoreFuture<'a, u64> {
        let (keys, tokens) = keys_and_tokens(claims);
        Box::pin(async move { execute!(&self.database, COMPLETE, &keys, &tokens) })
    }

    fn fail<'a>(&'a self, claim: Claim, failure: Failure<'a>) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            let changed = execute!(
                &self.database,
                "UPDATE tower_webhook_inbox
                 SET state = $3, due_at = {now} + $4, attempts = $5, error = $6, token = NULL
                 WHERE key = $1 AND token = $2 AND state <> 'done' AND due_at > {now}",
                &claim.key.0[..],
                &claim.token[..],
                failure
                    .retry_after
                    .map_or(State::Dead, |_| State::Pending)
                    .as_str(),
                failure.retry_after.map_or(0, millis),
                i64::from(failure.attempts),
                failure.error,
            );
            Ok(changed? == 1)
        })
    }

    fn prune<'a>(&'a self, namespace: &'a str, retention: Duration) -> StoreFuture<'a, u64> {
        Box::pin(async move {
            execute!(
                &self.database,
                "DELETE FROM tower_webhook_inbox WHERE key {in}(
                   SELECT key FROM tower_webhook_inbox
                   WHERE state = 'done' AND namespace = $1 AND due_at <= {now} - $2
                   ORDER BY due_at LIMIT 1000 {skip_locked}){/in}",
                namespace,
                millis(retention),
            )
        })
    }
}
