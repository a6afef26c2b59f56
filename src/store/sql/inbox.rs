//! `InboxStore` for `SqlStore`: the statements behind the inbox and its workers.
//!
//! Where a statement says `x BETWEEN v AND v ORDER BY x, seq`, a plain `x = v` would let PostgreSQL
//! walk the whole table in the order of `seq` instead of using the index on both.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    SqlStore,
    connection::{Connection, execute, fetch},
    database::{Mode, call},
    format,
    rows::{self, ClaimValues, JobRow, MAX_INLINE_SIZE, NewRow},
};
use crate::{
    delivery::{Claim, StoreError, StoreFuture, error::StoreErrorKind},
    inbox::{
        Counts, Delivery, InboxStore,
        backend::{ClaimRequest, Claimed, NextState, Update},
    },
    store::time::millis,
};

/// A write larger than one batch of the inbox counts as a slow call.
const MAX_QUICK_WRITE: usize = 4 * MAX_INLINE_SIZE as usize;

const PRUNE_BATCH_LEN: i64 = 1000;

impl InboxStore for SqlStore {
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>> {
        Box::pin(async move {
            let rows: Vec<_> = deliveries.iter().map(NewRow::new).collect();
            let mode = match rows.iter().map(|row| row.body.len()).sum::<usize>() {
                _ if rows.is_empty() => return Ok(Vec::new()),
                ..=MAX_QUICK_WRITE => Mode::Write,
                _ => Mode::LargeWrite,
            };
            let new_keys = call!(self.database, mode, |connection| match connection {
                #[cfg(feature = "sqlite")]
                Connection::Sqlite(driver) => super::sqlite::queue::enqueue(driver, &rows).await,
                #[cfg(feature = "postgres")]
                Connection::Postgres(driver) =>
                    super::postgres::queue::enqueue(driver, &rows).await,
            })?;
            // Of two equal keys in one batch, the first is the new one.
            let mut new_keys: HashSet<_> = new_keys.into_iter().collect();
            Ok(rows.iter().map(|row| new_keys.remove(row.key)).collect())
        })
    }

    fn claim<'a>(&'a self, request: &'a ClaimRequest) -> StoreFuture<'a, Vec<Claimed>> {
        Box::pin(async move {
            let values = ClaimValues::new(request)?;
            let mut found = loop {
                let (found, may_be_more) = call!(self.database, Mode::Transaction, |connection| {
                    let may_be_more = make_ready(connection, values.namespace).await?;
                    claim_ready(connection, &values)
                        .await
                        .map(|found| (found, may_be_more))
                })?;
                if !found.is_empty() || !may_be_more {
                    break found;
                }
            };
            found.sort_unstable_by_key(|(seq, ..)| *seq);
            let namespace = Arc::from(values.namespace);
            let claimed = found.into_iter().map(|row| {
                let mut claimed = rows::claimed(row, &namespace)?;
                claimed.job.schema.clone_from(&self.schema);
                Ok(claimed)
            });
            claimed.collect()
        })
    }

    fn read_body(&self, claim: Claim) -> StoreFuture<'_, Bytes> {
        Box::pin(async move {
            let (seq, token) = rows::seq_and_token(&claim);
            let mut found: Vec<(Vec<u8>,)> =
                call!(self.database, Mode::LargeRead, |connection| fetch!(
                    connection,
                    "SELECT body FROM tower_webhook_content
                 WHERE seq = (SELECT seq FROM tower_webhook_queue WHERE seq = $1 AND token = $2)",
                    seq,
                    token,
                ))?;
            let ended = || StoreError::new(StoreErrorKind::LeaseLost, "the claim has ended");
            found.pop().map(|(body,)| body.into()).ok_or_else(ended)
        })
    }

    fn renew<'a>(&'a self, claims: &'a [Claim], lease: Duration) -> StoreFuture<'a, Vec<Claim>> {
        Box::pin(async move {
            let (seqs, tokens) = rows::seqs_and_tokens(claims);
            let held: Vec<(i64,)> = call!(self.database, Mode::Transaction, |connection| {
                // A handler's transaction may have locked its own row, and must not hold up the rest.
                execute!(
                    connection,
                    "UPDATE tower_webhook_queue SET lease_until = {now} + $3
                     WHERE seq {in}(SELECT seq FROM tower_webhook_queue WHERE {claims} {skip_locked}){/in}",
                    &seqs,
                    &tokens,
                    millis(lease),
                )?;
                fetch!(
                    connection,
                    "SELECT token FROM tower_webhook_queue WHERE {claims}",
                    &seqs,
                    &tokens
                )
            })?;
            let held: HashSet<_> = held.into_iter().collect();
            let is_lost = |claim: &&Claim| !held.contains(&(rows::seq_and_token(claim).1,));
            Ok(claims.iter().filter(is_lost).copied().collect())
        })
    }

    fn complete<'a>(&'a self, claims: &'a [Claim], keep_content: Duration) -> StoreFuture<'a, u64> {
        Box::pin(async move {
            let (seqs, tokens) = rows::seqs_and_tokens(claims);
            call!(
                self.database,
                Mode::Transaction,
                |connection| match millis(keep_content) {
                    0 => execute!(
                        connection,
                        "DELETE FROM tower_webhook_queue WHERE {claims}",
                        &seqs,
                        &tokens
                    ),
                    keep => execute!(
                        connection,
                        "UPDATE tower_webhook_queue {set_done} WHERE {claims}",
                        &seqs,
                        &tokens,
                        keep
                    ),
                }
            )
        })
    }

    fn release<'a>(&'a self, claims: &'a [Claim]) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let (seqs, tokens) = rows::seqs_and_tokens(claims);
            call!(self.database, Mode::Transaction, |connection| execute!(
                connection,
                "UPDATE tower_webhook_queue SET token = NULL WHERE {claims}",
                &seqs,
                &tokens,
            ))
            .map(drop)
        })
    }

    fn update<'a>(&'a self, updates: &'a [Update]) -> StoreFuture<'a, u64> {
        Box::pin(async move {
            let (seqs, tokens) = rows::seqs_and_tokens(updates.iter().map(|update| &update.claim));
            // A JSON object of the changes, keyed by token. Unlike a join, a lookup in it cannot
            // get a slow plan.
            let changes = serde_json::Value::from_iter(updates.iter().map(|update| {
                let (state, wait) = match update.next {
                    NextState::Run => (None, None),
                    NextState::Retry(Duration::ZERO) => (Some("ready"), None),
                    NextState::Retry(wait) => (Some("waiting"), Some(millis(wait))),
                    NextState::Dead => (Some("dead"), Some(0)),
                };
                let change =
                    serde_json::json!([state, wait, update.attempts, update.crashes, update.error]);
                (format!("t{}", rows::seq_and_token(&update.claim).1), change)
            }))
            .to_string();
            call!(self.database, Mode::Transaction, |connection| {
                execute!(
                connection,
                "UPDATE tower_webhook_queue SET (state, token, due_at, attempts, crashes, error) = (
                   SELECT coalesce(change ->> 0, state), CASE WHEN change ->> 0 IS NULL THEN token END,
                          coalesce({now} + CAST(change ->> 1 AS BIGINT), due_at), CAST(change ->> 2 AS BIGINT),
                          CAST(change ->> 3 AS BIGINT), coalesce(change ->> 4, error)
                   FROM (SELECT {json}$3{/json} -> ('t' || token) AS change) AS own)
                 WHERE {claims}",
                &seqs,
                &tokens,
                &changes,
            )
            })
        })
    }

    fn prune<'a>(&'a self, namespace: &'a str, retention: Duration) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            let pruned = call!(self.database, Mode::Transaction, |connection| {
                prune(connection, namespace, millis(retention)).await
            })?;
            let may_be_more = pruned >= PRUNE_BATCH_LEN.unsigned_abs();
            if !may_be_more {
                self.database.finish_erasing().await?;
            }
            Ok(may_be_more)
        })
    }

    fn ping(&self) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            // Changes nothing, but fails on a read-only database or without the privilege.
            let write = "DELETE FROM tower_webhook_inbox WHERE false";
            call!(self.database, Mode::Write, |connection| execute!(
                connection, write
            ))
            .map(drop)
        })
    }

    fn backlog<'a>(&'a self, namespace: &'a str) -> StoreFuture<'a, Option<Counts>> {
        Box::pin(async move { self.count_unfinished(namespace).await.map(Some) })
    }
}

/// Moves deliveries to `ready` once their backoff has passed or their order key is free. Returns
/// `true` if there may be more.
///
/// Those that must wait are kept out of the index that a claim walks, so that any number of them
/// costs it nothing.
async fn make_ready(connection: &mut Connection, namespace: &str) -> sqlx::Result<bool> {
    let found: Vec<(bool, bool, bool)> = fetch!(
        connection,
        "SELECT (SELECT 1 FROM tower_webhook_queue WHERE state = 'waiting' AND namespace = $1 AND due_at <= {now}
                 ORDER BY due_at LIMIT 1) IS NOT NULL,
                (SELECT 1 FROM tower_webhook_turns WHERE namespace BETWEEN $1 AND $1
                 ORDER BY namespace, seq LIMIT 1) IS NOT NULL,
                (SELECT 1 FROM tower_webhook_inbox WHERE state = 'pending' AND namespace = $1 LIMIT 1) IS NOT NULL
                  OR (SELECT 1 FROM tower_webhook_inbox WHERE state = 'running' AND namespace = $1 AND due_at <= {now}
                      LIMIT 1) IS NOT NULL",
        namespace,
    )?;
    let (has_retries, has_turns, has_version_1) = found.first().copied().unwrap_or_default();
    let mut changed = 0;
    if has_version_1 {
        changed += format::adopt(connection, namespace).await?;
    }
    if has_retries || has_version_1 {
        changed += execute!(
            connection,
            "UPDATE tower_webhook_queue SET state = 'ready' WHERE seq {in}(
               SELECT seq FROM tower_webhook_queue WHERE state = 'waiting' AND namespace = $1 AND due_at <= {now}
               ORDER BY due_at LIMIT 2048 {skip_locked}){/in}",
            namespace,
        )?;
    }
    if has_turns {
        changed += unblock_ordered(connection, namespace).await?;
    }
    Ok(changed > 0)
}

/// For each order key in `tower_webhook_turns`, makes its first blocked delivery ready unless
/// another is still under way. Returns the number of rows taken from that table.
///
/// One transaction in a namespace does this at a time. One statement deletes the rows and a later
/// one acts on them, so its snapshot includes the changes that they were written for.
async fn unblock_ordered(connection: &mut Connection, namespace: &str) -> sqlx::Result<u64> {
    let keys: Vec<(i64,)> = fetch!(
        connection,
        "DELETE FROM tower_webhook_turns WHERE seq {in}(
           SELECT seq FROM tower_webhook_turns WHERE namespace BETWEEN $1 AND $1 AND (SELECT {lock_turns})
           ORDER BY namespace, seq LIMIT 4096){/in}
         RETURNING order_key",
        namespace,
    )?;
    let distinct: HashSet<_> = keys.iter().map(|(key,)| *key).collect();
    execute!(
        connection,
        "UPDATE tower_webhook_queue SET state = 'ready' WHERE seq {in}(
           SELECT (SELECT seq FROM tower_webhook_queue WHERE state = 'blocked' AND order_key BETWEEN value AND value
                   ORDER BY order_key, seq LIMIT 1)
           FROM {each}$1{/each}
           WHERE (SELECT 1 FROM tower_webhook_queue WHERE order_key = value AND order_key IS NOT NULL
                  AND state IN ('ready', 'waiting')) IS NULL){/in}",
        rows::list(distinct),
    )?;
    Ok(keys.len() as u64)
}

async fn claim_ready(
    connection: &mut Connection,
    values: &ClaimValues<'_>,
) -> sqlx::Result<Vec<JobRow>> {
    match connection {
        #[cfg(feature = "sqlite")]
        Connection::Sqlite(driver) => super::sqlite::queue::claim(driver, values).await,
        #[cfg(feature = "postgres")]
        Connection::Postgres(driver) => super::postgres::queue::claim(driver, values).await,
    }
}

/// Returns the number of rows that it changed.
async fn prune(connection: &mut Connection, namespace: &str, retention: i64) -> sqlx::Result<u64> {
    let mut changed = execute!(
        connection,
        "DELETE FROM tower_webhook_queue WHERE seq {in}(
           SELECT seq FROM tower_webhook_queue WHERE state = 'done' AND namespace = $1 AND due_at <= {now}
           ORDER BY due_at LIMIT $2 {skip_locked}){/in}",
        namespace,
        PRUNE_BATCH_LEN,
    )?;
    // Format version 1 left its done rows in a state of their own.
    for state in ["stored", "done"] {
        changed += execute!(
            connection,
            "DELETE FROM tower_webhook_inbox WHERE key {in}({expired}){/in} AND NOT {is_queued}",
            namespace,
            state,
            retention,
            PRUNE_BATCH_LEN,
        )?;
    }
    // Expired keys that are still in the queue are postponed, so that they do not fill every batch.
    // Each waits as long as its age, up to an hour, so that a short retention cannot keep this
    // busy.
    let postponed = execute!(
        connection,
        "UPDATE tower_webhook_inbox SET due_at = {now} + {least}({now} - received_at + 1000, 3600000)
         WHERE key {in}({expired}){/in} AND {is_queued}",
        namespace,
        "stored",
        retention,
        PRUNE_BATCH_LEN,
    )?;
    Ok(changed + postponed)
}
