//! Erases the content of done deliveries, and forgets their keys.

use std::time::Duration;

use super::connection::{Connection, list, run_once};
use crate::{delivery::claim::DEFAULT_RETENTION, store::time::millis};

pub(super) const BATCH_LEN: usize = 1000;

/// Whether a row of `tower_webhook_keys` still has its content. SQLite may use a seq again.
pub(super) const HAS_CONTENT: &str = "((SELECT 1 FROM tower_webhook_deliveries AS d
    WHERE d.seq = tower_webhook_keys.seq AND d.key = tower_webhook_keys.key) IS NOT NULL)";

/// Deletes these deliveries and their requests. The keys' rows keep the counts of attempts.
pub(super) async fn erase(connection: &mut Connection, seqs: &[i64]) -> sqlx::Result<()> {
    if seqs.is_empty() {
        return Ok(());
    }
    let seqs = list(seqs);
    let erase = format!(
        "UPDATE tower_webhook_keys
         SET attempts = (SELECT attempts FROM tower_webhook_deliveries WHERE seq = tower_webhook_keys.seq)
         WHERE key IN (SELECT key FROM tower_webhook_deliveries WHERE seq IN ({seqs}) AND attempts <> 1 AND state || '' = 'done');
         DELETE FROM tower_webhook_deliveries WHERE seq IN ({seqs});
         DELETE FROM tower_webhook_requests WHERE seq IN ({seqs})"
    );
    connection.run(sqlx::AssertSqlSafe(erase)).await
}

/// Prunes one batch. Returns the number of rows that it changed.
pub(super) async fn prune(
    connection: &mut Connection,
    namespace: &str,
    retention: Option<Duration>,
) -> sqlx::Result<usize> {
    let skip_locked = connection.dialect().skip_locked();
    let kept_until_now = format!(
        "SELECT seq FROM tower_webhook_deliveries
         WHERE state = 'done' AND namespace = $1 AND due_at <= (SELECT now FROM tower_webhook_clock)
         ORDER BY due_at LIMIT {BATCH_LEN} {skip_locked}"
    );
    let erased: Vec<(i64,)> = run_once!(connection, kept_until_now, [namespace])?;
    erase(
        connection,
        &Vec::from_iter(erased.iter().map(|(seq,)| *seq)),
    )
    .await?;

    let is_needed = match retention {
        Some(_) => HAS_CONTENT.to_owned(),
        None => format!(
            "({HAS_CONTENT} OR coalesce(repeats_until, 0) > (SELECT now FROM tower_webhook_clock))"
        ),
    };
    let retention = millis(retention.unwrap_or(DEFAULT_RETENTION));
    let expired = format!(
        "SELECT key FROM tower_webhook_keys
         WHERE namespace = $1 AND retained_from <= (SELECT now FROM tower_webhook_clock) - {retention}
         ORDER BY retained_from LIMIT {BATCH_LEN} {skip_locked}"
    );
    let delete = format!(
        "DELETE FROM tower_webhook_keys WHERE key IN ({expired}) AND NOT {is_needed} RETURNING 1"
    );
    let deleted: Vec<()> = run_once!(connection, delete, [namespace])?;

    // An expired key that is still needed must not fill every batch, so it is looked at again later.
    // With content, that is after a tenth of the time that it is overdue, but within the hour.
    let postpone = format!(
        "UPDATE tower_webhook_keys SET retained_from = (
           SELECT CASE WHEN NOT {HAS_CONTENT} THEN repeats_until
                       WHEN delay < 0 THEN now + 1000
                       WHEN delay < 3599000 THEN now + 1000 + delay
                       ELSE now + 3600000 END - {retention}
           FROM (SELECT now, (now - {retention} - received_at) / 10 AS delay FROM tower_webhook_clock) AS overdue)
         WHERE key IN ({expired}) AND {is_needed} RETURNING 1"
    );
    let postponed: Vec<()> = run_once!(connection, postpone, [namespace])?;
    Ok(erased.len() + deleted.len() + postponed.len())
}
