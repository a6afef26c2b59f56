//! What an operator does to deliveries: list, read, retry, replay, skip and remove.

use std::sync::Arc;

use sqlx::AssertSqlSafe;

use super::{
    connection::{Connection, fetch, list, placeholders, run_once},
    database::{Mode, call},
    listing::{Listing, Scope},
    open::SqlStore,
    prune::{self, HAS_CONTENT},
    rows::{self, JobRow, STATE},
};
use crate::{
    delivery::{DeliveryKey, StoreError},
    inbox::{Delivery, Filter},
};

/// Deliveries changed in one transaction, so that a large change holds up no receiver.
const CHANGE_BATCH_LEN: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Retry,
    Replay,
    Skip,
    Remove,
}

impl SqlStore {
    /// Lists the deliveries that `filter` selects, oldest first, in constant memory.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached.
    pub async fn list(&self, filter: impl Into<Filter>) -> Result<Listing, StoreError> {
        self.list_where(filter.into(), Scope::ALL).await
    }

    /// Returns a delivery with its content, or `None` if there is no such key or the content has
    /// been erased.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn delivery(&self, key: DeliveryKey) -> Result<Option<Delivery>, StoreError> {
        const NAMESPACE: &str = "SELECT namespace FROM tower_webhook_keys WHERE key = $1";
        const CONTENT: &str = "
            SELECT d.seq, d.seq, d.key, d.attempts, d.crashes, d.is_committed, d.received_at, d.order_key, d.size,
                   r.sent_at, r.scheme, r.tenant, r.id, r.path_and_query, r.headers, r.body
            FROM tower_webhook_keys AS k JOIN tower_webhook_deliveries AS d ON d.seq = k.seq AND d.key = k.key
              JOIN tower_webhook_requests AS r ON r.seq = d.seq WHERE k.key = $1";
        let (mut namespaces, mut found): (Vec<(String,)>, Vec<JobRow>) =
            call!(self.database, Mode::LargeRead, |connection| {
                let namespaces = fetch!(connection, NAMESPACE, &key.0[..])?;
                fetch!(connection, CONTENT, &key.0[..]).map(|found| (namespaces, found))
            })?;
        let delivery =
            |(row, (namespace,))| Ok(rows::claimed(row, &Arc::from(namespace))?.job.delivery);
        found.pop().zip(namespaces.pop()).map(delivery).transpose()
    }

    /// Makes the selected deliveries due now, if they are dead or wait for their next attempt.
    /// Returns their number. A dead one starts again with no attempts.
    ///
    /// ```
    /// use tower_webhook::{inbox::Filter, store::{SqlStore, StoreError}};
    ///
    /// async fn after_the_outage(store: &SqlStore) -> Result<u64, StoreError> {
    ///     store.retry(Filter::default().namespace("billing").error_contains("connection refused")).await
    /// }
    /// ```
    ///
    /// If a change returns 0, [`list`](Self::list) with the same filter shows the state that each
    /// delivery is in, and whether it still has its content.
    ///
    /// # Errors
    ///
    /// If the database fails. Some deliveries may have been changed by then.
    pub async fn retry(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        self.change(Change::Retry, filter.into()).await
    }

    /// Makes the selected done deliveries pending again, if their
    /// [content was kept](crate::inbox::Worker::keep_content). Returns their number.
    ///
    /// # Errors
    ///
    /// As for [`retry`](Self::retry).
    pub async fn replay(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        self.change(Change::Replay, filter.into()).await
    }

    /// Marks the selected pending and dead deliveries as done, without running them, and erases
    /// their content. Their keys stay known. Returns their number.
    ///
    /// # Errors
    ///
    /// As for [`retry`](Self::retry).
    pub async fn skip(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        self.change(Change::Skip, filter.into()).await
    }

    /// Deletes the selected done and dead deliveries, so that their ids count as new. Returns their
    /// number.
    ///
    /// # Errors
    ///
    /// As for [`retry`](Self::retry).
    pub async fn remove(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        self.change(Change::Remove, filter.into()).await
    }

    async fn list_where(&self, filter: Filter, scope: Scope<'_>) -> Result<Listing, StoreError> {
        let connection = self.database.driver.connect().await;
        let connection = connection.map_err(|error| self.database.driver.classify(error).1)?;
        Ok(Listing::start(connection, filter, scope))
    }

    /// Changes the deliveries in batches. They come from one snapshot, so each is changed once even
    /// if it returns to the state that it had.
    async fn change(&self, change: Change, filter: Filter) -> Result<u64, StoreError> {
        let scope = Scope {
            stored: &change.condition(),
            has_erased: change == Change::Remove,
        };
        let (mut listing, mut changed) = (self.list_where(filter, scope).await?, 0);
        loop {
            let mut keys = Vec::new();
            while keys.len() < CHANGE_BATCH_LEN
                && let Some(delivery) = listing.next().await?
            {
                keys.push(delivery.key);
            }
            if keys.is_empty() {
                break;
            }
            changed += call!(self.database, Mode::Transaction, |connection| {
                change.apply(connection, &keys).await
            })?;
        }
        if matches!(change, Change::Skip | Change::Remove) {
            self.finish_erasing().await?;
        }
        Ok(changed as u64)
    }
}

impl Change {
    /// The rows of `tower_webhook_deliveries AS d` that it applies to. `|| ''` keeps the planner
    /// from preferring an index on the state to the seq.
    fn condition(self) -> String {
        match self {
            Self::Retry => "d.state || '' IN ('dead', 'waiting')".to_owned(),
            Self::Replay => "d.state || '' = 'done'".to_owned(),
            Self::Skip => format!("{STATE} IN ('pending', 'dead')"),
            Self::Remove => "d.state || '' IN ('dead', 'done')".to_owned(),
        }
    }

    /// Returns the number that it changed. The condition is checked again, since it may have changed.
    async fn apply(self, connection: &mut Connection, keys: &[DeliveryKey]) -> sqlx::Result<usize> {
        let (places, condition) = (placeholders(keys.len()), self.condition());
        let keys = || keys.iter().map(|key| &key.0[..]);
        let changes = match self {
            // What has lost its place at the head of its order key goes next.
            Self::Retry | Self::Replay => {
                "state = CASE WHEN order_key IS NULL OR line_end IS NOT NULL THEN 'ready' ELSE 'requeued' END,
                 attempts = CASE WHEN state = 'waiting' THEN attempts ELSE 0 END, crashes = 0,
                 due_at = (SELECT now FROM tower_webhook_clock)"
            }
            Self::Skip | Self::Remove => "state = 'done'",
        };
        let select =
            format!("SELECT seq FROM tower_webhook_keys WHERE key IN ({places}) AND {HAS_CONTENT}");
        let stored: Vec<(i64,)> = run_once!(connection, select, keys())?;
        let mut seqs: Vec<_> = stored.into_iter().map(|(seq,)| seq).collect();
        if !seqs.is_empty() {
            let update = format!(
                "UPDATE tower_webhook_deliveries AS d SET {changes} WHERE seq IN ({}) AND {condition} RETURNING seq",
                list(&seqs)
            );
            let changed: Vec<(i64,)> = run_once!(connection, update, [0; 0])?;
            seqs = changed.into_iter().map(|(seq,)| seq).collect();
        }
        if !seqs.is_empty() {
            let note = format!(
                "INSERT INTO tower_webhook_order_changes (namespace, order_key)
                 SELECT DISTINCT namespace, order_key FROM tower_webhook_deliveries WHERE seq IN ({}) AND order_key IS NOT NULL",
                list(&seqs)
            );
            connection.run(AssertSqlSafe(note)).await?;
        }
        if matches!(self, Self::Skip | Self::Remove) {
            prune::erase(connection, &seqs).await?;
        }
        if self != Self::Remove {
            return Ok(seqs.len());
        }
        let delete = format!(
            "DELETE FROM tower_webhook_keys WHERE key IN ({places}) AND NOT {HAS_CONTENT} RETURNING 1"
        );
        run_once!(connection, delete, keys()).map(|deleted: Vec<()>| deleted.len())
    }
}
