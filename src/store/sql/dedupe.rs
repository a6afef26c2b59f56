//! The dedupe table. A row with a token is running, and one without is done.
//!
//! `expires_at - {now} > 0` is spelled so that the planner cannot prefer the expiry index to the key.

use std::{sync::atomic::Ordering, time::Duration};

use super::{
    SqlStore,
    database::{execute, fetch},
};
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreError, StoreFuture},
    store::time::millis,
};

/// Dedupe has no worker, so one claim in this many also deletes expired rows.
const CLAIMS_PER_PRUNE: usize = 64;

impl SqlStore {
    async fn prune_expired(&self) -> Result<u64, StoreError> {
        execute!(
            &self.database,
            "DELETE FROM tower_webhook_dedupe WHERE key {in}(
               SELECT key FROM tower_webhook_dedupe WHERE expires_at <= {now}
               ORDER BY expires_at LIMIT 256 {skip_locked}){/in}"
        )
    }

    fn update_held(
        &self,
        claim: Claim,
        still_running: bool,
        lifetime: Duration,
    ) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let changed = execute!(
                &self.database,
                "UPDATE tower_webhook_dedupe SET token = $3, expires_at = {now} + $4
                 WHERE key = $1 AND token = $2 AND expires_at - {now} > 0",
                &claim.key.0[..],
                &claim.token[..],
                still_running.then_some(&claim.token[..]),
                millis(lifetime),
            );
            Ok(changed? == 1)
        })
    }

    /// Deletes a live row: the one running under `token`, or without a token the one that is done.
    fn delete_live(&self, key: DeliveryKey, token: Option<[u8; 16]>) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let deleted = execute!(
                &self.database,
                "DELETE FROM tower_webhook_dedupe
                 WHERE key = $1 AND token IS NOT DISTINCT FROM $2 AND expires_at - {now} > 0",
                &key.0[..],
                token.as_ref().map(|token| &token[..]),
            );
            Ok(deleted? == 1)
        })
    }
}

impl DedupeStore for SqlStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        Box::pin(async move {
            if self
                .claims
                .fetch_add(1, Ordering::Relaxed)
                .is_multiple_of(CLAIMS_PER_PRUNE)
            {
                self.prune_expired().await?;
            }
            // Each further round means that another claim came and went in between.
            for _ in 0..3 {
                let granted = execute!(
                    &self.database,
                    "INSERT INTO tower_webhook_dedupe (key, token, expires_at) VALUES ($1, $2, {now} + $3)
                     ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
                     WHERE tower_webhook_dedupe.expires_at <= {now}",
                    &claim.key.0[..],
                    &claim.token[..],
                    millis(lease),
                );
                if granted? == 1 {
                    return Ok(ClaimOutcome::Granted);
                }
                // A statement of its own: the insert's snapshot may not show the row that stopped it.
                let found: Vec<(bool,)> = fetch!(
                    &self.database,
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
        })
    }

    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool> {
        self.update_held(claim, true, lease)
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        self.update_held(claim, false, retention)
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        self.delete_live(claim.key, Some(claim.token))
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        self.delete_live(key, None)
    }
}
