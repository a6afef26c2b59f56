//! The dedupe table. A row with a token is running, and one without is done.

use std::{sync::atomic::Ordering, time::Duration};

use super::{
    connection::{Connection, execute, fetch},
    database::{Mode, call},
    open::SqlStore,
};
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreFuture},
    store::time::millis,
};

/// Dedupe has no worker, so one claim in this many also deletes expired rows.
const CLAIMS_PER_PRUNE: usize = 64;

/// Returns the row's token. It writes even a row that it leaves as it is, so the commit for a
/// duplicate waits for the standby as the first one did.
const CLAIM: &str = "
    INSERT INTO tower_webhook_dedupe AS d (key, token, expires_at)
    VALUES ($1, $2, (SELECT now FROM tower_webhook_clock) + $3)
    ON CONFLICT (key) DO UPDATE SET
      token = CASE WHEN d.token = $2 OR d.expires_at <= excluded.expires_at - $3 THEN $2 ELSE d.token END,
      expires_at = CASE WHEN d.token = $2 OR d.expires_at <= excluded.expires_at - $3 THEN excluded.expires_at ELSE d.expires_at END
    RETURNING token";

const COMPLETE: &str = "
    INSERT INTO tower_webhook_dedupe AS d (key, expires_at) VALUES ($1, (SELECT now FROM tower_webhook_clock) + $3)
    ON CONFLICT (key) DO UPDATE SET token = NULL, expires_at = excluded.expires_at
    WHERE d.token = $2 OR d.expires_at <= excluded.expires_at - $3";

impl DedupeStore for SqlStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        Box::pin(async move {
            if self
                .claims
                .fetch_add(1, Ordering::Relaxed)
                .is_multiple_of(CLAIMS_PER_PRUNE)
            {
                call!(self.database, Mode::Transaction, |connection| {
                    prune(connection).await
                })?;
            }
            let (key, token) = (&claim.key.0[..], &claim.token[..]);
            let mut holders: Vec<(Option<Vec<u8>>,)> = call!(
                self.database,
                Mode::Write,
                |connection| fetch!(connection, CLAIM, key, token, millis(lease))
            )?;
            Ok(match holders.pop() {
                Some((None,)) => ClaimOutcome::Done,
                Some((Some(holder),)) if holder == token => ClaimOutcome::Granted,
                _ => ClaimOutcome::Running,
            })
        })
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let (key, token) = (&claim.key.0[..], &claim.token[..]);
            let changed = call!(self.database, Mode::Write, |connection| {
                execute!(connection, COMPLETE, key, token, millis(retention))
            });
            Ok(changed? == 1)
        })
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let deleted = call!(self.database, Mode::Write, |connection| {
                execute!(
                    connection,
                    "DELETE FROM tower_webhook_dedupe WHERE key = $1 AND token = $2",
                    &claim.key.0[..],
                    &claim.token[..],
                )
            });
            Ok(deleted? == 1)
        })
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let deleted = call!(self.database, Mode::Write, |connection| {
                execute!(
                    connection,
                    "DELETE FROM tower_webhook_dedupe WHERE key = $1 AND token IS NULL AND
                 expires_at - (SELECT now FROM tower_webhook_clock) > 0",
                    &key.0[..],
                )
            });
            Ok(deleted? == 1)
        })
    }
}

/// Deletes a batch of expired rows.
async fn prune(connection: &mut Connection) -> sqlx::Result<()> {
    let delete = format!(
        "DELETE FROM tower_webhook_dedupe WHERE key IN (
           SELECT key FROM tower_webhook_dedupe WHERE expires_at <= (SELECT now FROM tower_webhook_clock)
           ORDER BY expires_at LIMIT 256 {})",
        connection.dialect().skip_locked()
    );
    connection.run(sqlx::AssertSqlSafe(delete)).await
}
