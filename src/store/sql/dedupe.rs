//! The dedupe table. A row with a token is running, and one without is done.
//!
//! `expires_at - {now} > 0` is written so that the planner cannot prefer the expiry index to the key.

use std::{sync::atomic::Ordering, time::Duration};

use super::{
    SqlStore,
    connection::{Connection, execute, fetch},
    database::{Mode, call},
};
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreFuture},
    store::time::millis,
};

/// Dedupe has no worker, so one claim in this many also deletes expired rows.
const CLAIMS_PER_PRUNE: usize = 64;

impl DedupeStore for SqlStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        Box::pin(async move {
            if self
                .claims
                .fetch_add(1, Ordering::Relaxed)
                .is_multiple_of(CLAIMS_PER_PRUNE)
            {
                call!(self.database, Mode::Write, |connection| execute!(
                    connection,
                    "DELETE FROM tower_webhook_dedupe WHERE key {in}(
                       SELECT key FROM tower_webhook_dedupe WHERE expires_at <= {now}
                       ORDER BY expires_at LIMIT 256 {skip_locked}){/in}"
                ))?;
            }
            call!(self.database, Mode::Write, |connection| try_claim(
                connection, claim, lease
            )
            .await)
        })
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            call!(self.database, Mode::Write, |connection| set_if_available(
                connection, claim, false, retention
            )
            .await)
        })
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let deleted = call!(self.database, Mode::Write, |connection| execute!(
                connection,
                "DELETE FROM tower_webhook_dedupe WHERE key = $1 AND token = $2",
                &claim.key.0[..],
                &claim.token[..],
            ));
            Ok(deleted? == 1)
        })
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let deleted = call!(self.database, Mode::Write, |connection| execute!(
                connection,
                "DELETE FROM tower_webhook_dedupe WHERE key = $1 AND token IS NULL AND expires_at - {now} > 0",
                &key.0[..],
            ));
            Ok(deleted? == 1)
        })
    }
}

async fn try_claim(
    connection: &mut Connection,
    claim: Claim,
    lease: Duration,
) -> sqlx::Result<ClaimOutcome> {
    // Each further round means that another claim came and went in between.
    for _ in 0..3 {
        if set_if_available(connection, claim, true, lease).await? {
            return Ok(ClaimOutcome::Granted);
        }
        // A statement of its own: the insert's snapshot may not show the row that stopped it.
        let found: Vec<(bool,)> = fetch!(
            connection,
            "SELECT token IS NULL FROM tower_webhook_dedupe WHERE key = $1 AND expires_at - {now} > 0",
            &claim.key.0[..],
        )?;
        match found.first() {
            Some((true,)) => return Ok(ClaimOutcome::Done),
            Some((false,)) => break,
            None => {}
        }
    }
    Ok(ClaimOutcome::Running)
}

/// Marks the key as running or done for `lifetime`, if it is available to the claim. Returns
/// whether it was.
async fn set_if_available(
    connection: &mut Connection,
    claim: Claim,
    is_running: bool,
    lifetime: Duration,
) -> sqlx::Result<bool> {
    let changed = execute!(
        connection,
        "INSERT INTO tower_webhook_dedupe (key, token, expires_at) VALUES ($1, $2, {now} + $3)
         ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
         WHERE tower_webhook_dedupe.token = $4 OR tower_webhook_dedupe.expires_at <= {now}",
        &claim.key.0[..],
        is_running.then_some(&claim.token[..]),
        millis(lifetime),
        &claim.token[..],
    );
    Ok(changed? == 1)
}
