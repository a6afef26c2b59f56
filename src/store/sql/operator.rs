//! What an operator does to an inbox: count, list, read, retry, replay and remove.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Listing, SqlStore,
    connection::{Connection, execute, fetch},
    database::{Mode, call},
    rows::{self, JobRow},
};
use crate::{
    delivery::{DeliveryKey, StoreError},
    inbox::{Counts, Delivery, Filter, State},
};

/// Deliveries changed in one transaction, so that a large change holds up no receiver.
const CHANGE_BATCH_LEN: usize = 500;

/// A namespace, a state, its deliveries and the age of the oldest.
type CountRow = (String, String, i64, Option<i64>);

#[derive(Clone, Copy)]
enum Change {
    MakePending,
    Remove,
}

impl SqlStore {
    /// Counts the deliveries in each state, for every namespace that has any, in the order of their
    /// names.
    ///
    /// ```
    /// use tower_webhook::store::{SqlStore, StoreError};
    ///
    /// async fn report(store: &SqlStore) -> Result<(), StoreError> {
    ///     for counts in store.counts().await? {
    ///         println!("{}: {} dead, backlog {:?}", counts.namespace, counts.dead, counts.backlog_age);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn counts(&self) -> Result<Vec<Counts>, StoreError> {
        // All keys are counted from their index alone, and those in the queue are then subtracted.
        let groups = call!(self.database, Mode::Unmanaged, |connection| {
            fetch!(
            connection,
            "WITH queued AS (
               SELECT namespace, {state} AS state, count(*) AS n, {now} - min(received_at) AS age
               FROM tower_webhook_queue AS q GROUP BY 1, 2)
             SELECT * FROM queued
             UNION ALL SELECT namespace, 'done', -n, NULL FROM queued
             UNION ALL SELECT namespace, state, count(*), NULL FROM tower_webhook_inbox
               WHERE state IN ('stored', 'done', 'dead') GROUP BY state, namespace
             UNION ALL SELECT namespace, state, count(*), {now} - min(received_at) FROM tower_webhook_inbox
               WHERE state IN ('pending', 'running') GROUP BY state, namespace"
        )
        })?;
        Ok(sum_counts(groups))
    }

    pub(super) async fn count_unfinished(&self, namespace: &str) -> Result<Counts, StoreError> {
        let groups = call!(self.database, Mode::Unmanaged, |connection| {
            fetch!(
            connection,
            "SELECT namespace, {state}, count(*), {now} - min(received_at) FROM tower_webhook_queue AS q
               WHERE namespace = $1 AND state <> 'done' GROUP BY 1, 2
             UNION ALL SELECT namespace, state, count(*), {now} - min(received_at) FROM tower_webhook_inbox
               WHERE namespace = $1 AND state IN ('pending', 'running', 'dead') GROUP BY state, namespace",
            namespace,
        )
        })?;
        Ok(sum_counts(groups).pop().unwrap_or_default())
    }

    /// Lists the deliveries that `filter` selects, oldest first, in constant memory.
    ///
    /// ```
    /// use tower_webhook::{inbox::{Filter, State}, store::{SqlStore, StoreError}};
    ///
    /// async fn print_dead(store: &SqlStore) -> Result<(), StoreError> {
    ///     let mut dead = store.list(Filter::default().state(State::Dead)).await?;
    ///     while let Some(delivery) = dead.next().await? {
    ///         println!("{} {:?} {:?}", delivery.key, delivery.id, delivery.error);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database cannot be reached.
    pub async fn list(&self, filter: impl Into<Filter>) -> Result<Listing, StoreError> {
        let filter = filter.into();
        let connection = self.database.connect().await;
        Ok(Listing::start(
            connection.map_err(|error| self.database.classify(&error).1)?,
            filter,
        ))
    }

    /// Returns a delivery with its content, or `None` if there is no such key or the content has
    /// been erased.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn delivery(&self, key: DeliveryKey) -> Result<Option<Delivery>, StoreError> {
        let (namespaces, mut found): (Vec<(String,)>, Vec<JobRow>) = call!(
            self.database,
            Mode::Unmanaged,
            |connection| {
                let namespaces = fetch!(
                    connection,
                    "SELECT namespace FROM tower_webhook_inbox WHERE key = $1",
                    &key.0[..]
                )?;
                // The second half finds a row that is still in format version 1.
                let found = fetch!(
                connection,
                "SELECT q.seq, q.seq, q.key, q.attempts, q.crashes, q.received_at, q.order_key, q.size,
                        c.scheme, c.tenant, c.id, c.sent_at, c.path_and_query, c.headers, c.body
                 FROM tower_webhook_inbox AS i JOIN tower_webhook_queue AS q ON q.seq = i.seq AND q.key = i.key
                   JOIN tower_webhook_content AS c ON c.seq = q.seq WHERE i.key = $1
                 UNION ALL SELECT 0, 0, key, attempts, 0, received_at, NULL, 0,
                        scheme, tenant, id, sent_at, path_and_query, headers, body
                 FROM tower_webhook_inbox WHERE key = $1 AND state IN ('pending', 'running', 'dead')",
                &key.0[..],
            );
                found.map(|found| (namespaces, found))
            }
        )?;
        let Some((row, (namespace,))) = found.pop().zip(namespaces.first()) else {
            return Ok(None);
        };
        Ok(Some(
            rows::claimed(row, &Arc::from(&**namespace))?.job.delivery,
        ))
    }

    /// Makes the dead deliveries that `filter` selects pending again, with no attempts. Returns
    /// their number.
    ///
    /// ```
    /// use tower_webhook::{inbox::Filter, store::{SqlStore, StoreError}};
    ///
    /// async fn after_the_outage(store: &SqlStore) -> Result<u64, StoreError> {
    ///     store.retry(Filter::default().namespace("billing").error_contains("connection refused")).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database fails. Some deliveries may have been changed by then.
    pub async fn retry(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        self.change(Change::MakePending, filter.into(), State::Dead)
            .await
    }

    /// Makes the done deliveries that `filter` selects pending again, if their
    /// [content was kept](crate::inbox::Worker::keep_content). Returns their number.
    ///
    /// # Errors
    ///
    /// As for [`retry`](Self::retry).
    pub async fn replay(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        let filter = Filter {
            needs_content: true,
            ..filter.into()
        };
        self.change(Change::MakePending, filter, State::Done).await
    }

    /// Deletes the done and dead deliveries that `filter` selects, so that their ids count as new.
    /// Returns their number.
    ///
    /// # Errors
    ///
    /// As for [`retry`](Self::retry).
    pub async fn remove(&self, filter: impl Into<Filter>) -> Result<u64, StoreError> {
        let mut filter = filter.into();
        let dead = self
            .change(Change::Remove, filter.clone(), State::Dead)
            .await?;
        filter.limit = filter.limit.map(|limit| limit - dead);
        let done = self.change(Change::Remove, filter, State::Done).await?;
        self.database.finish_erasing().await?;
        Ok(dead + done)
    }

    /// Changes the deliveries in `state`, in batches. They come from one snapshot, so each is
    /// changed once even if it returns to that state.
    async fn change(
        &self,
        change: Change,
        filter: Filter,
        state: State,
    ) -> Result<u64, StoreError> {
        if filter.state.is_some_and(|selected| selected != state) {
            return Ok(0);
        }
        let (mut listing, mut changed) = (self.list(filter.state(state)).await?, 0);
        loop {
            let mut keys = Vec::new();
            while keys.len() < CHANGE_BATCH_LEN * size_of::<DeliveryKey>()
                && let Some(delivery) = listing.next().await?
            {
                keys.extend(delivery.key.0);
            }
            if keys.is_empty() {
                return Ok(changed);
            }
            changed += call!(self.database, Mode::Transaction, |connection| {
                apply(connection, change, &keys, state.as_str()).await
            })?;
        }
    }
}

/// `keys` is the keys' bytes, concatenated. The state is checked again, since it may have changed;
/// `|| ''` keeps the planner from preferring an index on it to the key.
async fn apply(
    connection: &mut Connection,
    change: Change,
    keys: &[u8],
    state: &str,
) -> sqlx::Result<u64> {
    // This moves dead rows of format version 1 to the queue.
    execute!(
        connection,
        "UPDATE tower_webhook_inbox SET state = 'dead' WHERE {keys} AND state || '' = 'dead'",
        keys
    )?;
    if let Change::Remove = change {
        execute!(
            connection,
            "DELETE FROM tower_webhook_queue WHERE {queued_keys} AND state || '' = $2",
            keys,
            state
        )?;
        return execute!(
            connection,
            "DELETE FROM tower_webhook_inbox WHERE {keys} AND state || '' IN ('stored', 'done') AND NOT {is_queued}",
            keys,
        );
    }
    execute!(
        connection,
        "UPDATE tower_webhook_queue
         SET state = CASE WHEN order_key IS NULL THEN 'ready' ELSE 'blocked' END, due_at = {now}, attempts = 0, crashes = 0
         WHERE {queued_keys} AND state || '' = $2",
        keys,
        state,
    )
}

fn sum_counts(groups: Vec<CountRow>) -> Vec<Counts> {
    let mut all = BTreeMap::new();
    for (namespace, state, count, age) in groups {
        let counts = all.entry(namespace.clone()).or_insert(Counts {
            namespace,
            ..Counts::default()
        });
        let state = rows::state(&state);
        if matches!(state, State::Pending | State::Running) {
            counts.backlog_age = counts.backlog_age.max(age.map(rows::duration));
        }
        let total = match state {
            State::Pending => &mut counts.pending,
            State::Running => &mut counts.running,
            State::Done => &mut counts.done,
            State::Dead => &mut counts.dead,
        };
        // A negative count may come before the one that it is subtracted from.
        *total = total.wrapping_add_signed(count);
    }
    all.into_values().collect()
}
