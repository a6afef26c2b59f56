//! `InboxStore` for `SqlStore`.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    connection::{execute, fetch},
    database::{Mode, call},
    open::SqlStore,
    prune, queue,
    rows::{self, ClaimValues, JobRow, LeaseValues, MAX_INLINE_SIZE, NewRow, UpdateRow},
};
use crate::{
    delivery::{Claim, StoreError, StoreFuture, error::StoreErrorKind},
    inbox::{
        Counts, Delivery, InboxStore, Pause,
        backend::{ClaimRequest, Claimed, UpdateRequest, Updated},
    },
};

/// A write larger than one batch of the inbox counts as a slow call.
const MAX_QUICK_WRITE: usize = 4 * MAX_INLINE_SIZE as usize;

impl InboxStore for SqlStore {
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>> {
        Box::pin(async move {
            // Of two equal keys in one batch, the first is the new one.
            let mut keys = HashSet::new();
            let firsts = deliveries
                .iter()
                .filter(|delivery| keys.insert(delivery.key));
            let rows: Vec<_> = firsts.map(NewRow::new).collect();
            let mode = match rows.iter().map(|row| row.body.len()).sum::<usize>() {
                _ if rows.is_empty() => return Ok(Vec::new()),
                ..=MAX_QUICK_WRITE => Mode::Queue,
                _ => Mode::LargeWrite,
            };
            let new_keys = call!(self.database, mode, |connection| {
                queue::enqueue(connection, &rows).await
            })?;
            let mut new_keys: HashSet<_> = new_keys.into_iter().collect();
            Ok(deliveries
                .iter()
                .map(|delivery| new_keys.remove(&delivery.key.0[..]))
                .collect())
        })
    }

    fn claim<'a>(&'a self, request: &'a ClaimRequest) -> StoreFuture<'a, Vec<Claimed>> {
        Box::pin(async move {
            let values = ClaimValues::new(request);
            let lease = LeaseValues::new(&request.namespace, request.lease, request.max_bytes)?;
            loop {
                let found = call!(self.database, Mode::Queue, |connection| {
                    queue::claim(connection, &values, &lease).await
                });
                if let Some(found) = found? {
                    return self.claimed(found, &request.namespace);
                }
            }
        })
    }

    fn read_body(&self, claim: Claim) -> StoreFuture<'_, Bytes> {
        Box::pin(async move {
            const SELECT: &str = "SELECT body FROM tower_webhook_requests
                WHERE seq = (SELECT seq FROM tower_webhook_deliveries WHERE seq = $1 AND token = $2)";
            let (seq, token) = rows::seq_and_token(&claim);
            let mut found: Vec<(Vec<u8>,)> = call!(self.database, Mode::LargeRead, |connection| {
                fetch!(connection, SELECT, seq, token)
            })?;
            let ended = || StoreError::new(StoreErrorKind::LeaseLost, "the claim has ended");
            found.pop().map(|(body,)| body.into()).ok_or_else(ended)
        })
    }

    fn is_committed(&self, claim: Claim) -> StoreFuture<'_, bool> {
        const SELECT: &str =
            "SELECT is_committed FROM tower_webhook_deliveries WHERE seq = $1 AND token = $2";
        Box::pin(async move {
            let (seq, token) = rows::seq_and_token(&claim);
            let found: Vec<(bool,)> = call!(self.database, Mode::Transaction, |connection| {
                fetch!(connection, SELECT, seq, token)
            })?;
            Ok(found == [(true,)])
        })
    }

    fn update<'a>(&'a self, request: &'a UpdateRequest) -> StoreFuture<'a, Updated> {
        Box::pin(async move {
            let rows: Vec<_> = request.updates.iter().map(UpdateRow::new).collect();
            let lease = LeaseValues::new(&request.namespace, request.lease, request.max_bytes)?;
            let (statuses, successors) = call!(self.database, Mode::Queue, |connection| {
                queue::update(connection, &rows, &lease).await
            })?;
            let successors = self.claimed(successors, &request.namespace)?;
            Ok(Updated {
                statuses,
                successors,
            })
        })
    }

    fn prune<'a>(
        &'a self,
        namespace: &'a str,
        retention: Option<Duration>,
    ) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            let pruned = call!(self.database, Mode::Transaction, |connection| {
                prune::prune(connection, namespace, retention).await
            })?;
            let may_be_more = pruned >= prune::BATCH_LEN;
            if !may_be_more {
                self.finish_erasing().await?;
            }
            Ok(may_be_more)
        })
    }

    fn ping(&self) -> StoreFuture<'_, ()> {
        // Changes nothing, but fails on a read-only database or without the privilege.
        const WRITE: &str = "DELETE FROM tower_webhook_keys WHERE false";
        Box::pin(async move {
            call!(self.database, Mode::Write, |connection| {
                execute!(connection, WRITE)
            })
            .map(drop)
        })
    }

    fn pauses<'a>(&'a self, namespace: &'a str) -> StoreFuture<'a, Vec<Pause>> {
        Box::pin(async move {
            let mut pauses = self.all_pauses().await?;
            pauses.retain(|pause| pause.namespace == namespace);
            Ok(pauses)
        })
    }

    fn backlog<'a>(&'a self, namespace: &'a str) -> StoreFuture<'a, Option<Counts>> {
        Box::pin(async move {
            let pauses = self.pauses(namespace).await?;
            Ok(Some(Counts {
                pauses,
                ..self.count_unfinished(namespace).await?
            }))
        })
    }
}

impl SqlStore {
    fn claimed(&self, mut found: Vec<JobRow>, namespace: &str) -> Result<Vec<Claimed>, StoreError> {
        found.sort_unstable_by_key(|(seq, ..)| *seq);
        let namespace = Arc::from(namespace);
        let claimed = found.into_iter().map(|row| {
            let mut claimed = rows::claimed(row, &namespace)?;
            claimed.job.completion_sql = Some(self.completion_sql.clone());
            Ok(claimed)
        });
        claimed.collect()
    }
}
