//! Selects deliveries by a [`Filter`], and reads them a few at a time.

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;
use tokio::{sync::mpsc, task::JoinHandle};

use super::{
    connection::{Connection, on_driver},
    dialect::Dialect,
    rows::{self, SummaryRow},
};
use crate::{
    delivery::StoreError,
    inbox::{DeliverySummary, Filter, State},
};

/// A stream of the deliveries that [`SqlStore::list`](super::SqlStore::list) found, oldest first.
///
/// It buffers only a few hundred, and has a connection of its own that is closed when it is
/// dropped. Until then the database keeps the listing's snapshot.
///
/// ```
/// # use tower_webhook::inbox::{Delivery, Filter, InboxStore};
/// # use tower_webhook::{delivery::DeliveryKey, store::SqlStore};
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = format!("sqlite://{}/inbox.db", folder.path().display());
/// let (store, key) = (SqlStore::connect(&url).await?, DeliveryKey::new("forms", None, "1"));
/// store.enqueue(&[Delivery::new(key, "forms", "{}")]).await?;
///
/// let mut listing = store.list(Filter::default().namespace("forms")).await?;
/// assert_eq!(listing.next().await?.map(|summary| summary.key), Some(key));
/// assert_eq!(listing.next().await?, None);
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "sqlite"))]
/// # fn main() {}
/// ```
#[derive(Debug)]
#[must_use = "a listing is read with `next`"]
pub struct Listing {
    /// Ends with an error or `Ok(None)`, so that a reader that died is not taken for the end.
    found: mpsc::Receiver<Result<Option<DeliverySummary>, StoreError>>,
    has_ended: bool,
    reader: JoinHandle<()>,
}

impl Listing {
    pub(super) fn start(mut connection: Connection, filter: Filter) -> Self {
        let (sender, found) = mpsc::channel(256);
        let reader = tokio::spawn(async move {
            let sql = AssertSqlSafe(selection(connection.dialect(), &filter));
            let read = async {
                on_driver!(&mut connection, |driver| {
                    let mut found =
                        bind_filter!(sqlx::query_as::<_, SummaryRow>(sql), filter).fetch(driver);
                    while let Some(row) = found.try_next().await.map_err(StoreError::unavailable)? {
                        let sent = sender.send(Ok(Some(rows::summary(row)?))).await;
                        sent.map_err(StoreError::unavailable)?;
                    }
                });
                Ok(None)
            };
            // The listing may have been dropped.
            let _ = sender.send(read.await).await;
        });
        Self {
            found,
            has_ended: false,
            reader,
        }
    }

    /// Returns the next delivery, or `None` after the last.
    ///
    /// # Errors
    ///
    /// If the database fails. The listing then ends.
    pub async fn next(&mut self) -> Result<Option<DeliverySummary>, StoreError> {
        if self.has_ended {
            return Ok(None);
        }
        let next = self.found.recv().await;
        let next = next.unwrap_or_else(|| Err(StoreError::unavailable("the listing was cut off")));
        self.has_ended = !matches!(next, Ok(Some(_)));
        next
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// Binds the values that [`selection`] refers to.
macro_rules! bind_filter {
    ($query:expr, $filter:expr) => {
        $query
            .bind($filter.key.map(|key| key.0.to_vec()))
            .bind($filter.id.as_deref().map(str::as_bytes))
            .bind($filter.namespace.as_deref())
            .bind($filter.tenant.as_deref().map(str::as_bytes))
            .bind($filter.since.map(rows::unix_millis))
            .bind($filter.before.map(rows::unix_millis))
            .bind($filter.error.as_deref())
            .bind(
                $filter
                    .limit
                    .and_then(|limit| i64::try_from(limit).ok())
                    .unwrap_or(i64::MAX),
            )
    };
}
use bind_filter;

/// The statement for the `SummaryRow`s that `filter` selects. It holds none of the filter's text.
///
/// It has one half for the deliveries in the queue and one for the others, so that finding the dead
/// ones does not read all that are done.
fn selection(dialect: &Dialect, filter: &Filter) -> String {
    let conditions = |error: &'static str| {
        let all = [
            (filter.key.is_some(), " AND i.key = $1"),
            (filter.id.is_some(), " AND i.id = $2"),
            (filter.namespace.is_some(), " AND i.namespace = $3"),
            (filter.tenant.is_some(), " AND i.tenant = $4"),
            (filter.since.is_some(), " AND i.received_at >= $5"),
            (filter.before.is_some(), " AND i.received_at < $6"),
            (filter.error.is_some(), error),
        ];
        let set = all.into_iter().filter(|(is_set, _)| *is_set);
        set.map(|(_, condition)| dialect.sql(condition).0)
            .collect::<String>()
    };
    let (queue_state, [in_queue, outside]) = (
        dialect.sql("{state}").0,
        [
            " AND {position}(q.error, $7) > 0",
            " AND {position}(i.error, $7) > 0",
        ]
        .map(conditions),
    );
    let (state_in_queue, state_outside) = match filter.state.map(State::as_str) {
        None => ("true".to_owned(), "true".to_owned()),
        Some("done") if filter.needs_content => ("q.state = 'done'".to_owned(), "false".to_owned()),
        Some("done") => (
            "q.state = 'done'".to_owned(),
            "i.state IN ('stored', 'done')".to_owned(),
        ),
        Some(state) => (
            format!("{queue_state} = '{state}'"),
            format!("i.state = '{state}'"),
        ),
    };
    format!(
        "SELECT key, namespace, state, scheme, tenant, id, received_at, attempts, retry_at, error FROM (
           SELECT i.key, i.namespace, {queue_state} AS state, i.scheme, i.tenant, i.id, i.received_at, q.seq,
                  q.attempts + CASE WHEN q.state = 'done' AND q.crashes < 2 THEN 1 ELSE 0 END AS attempts,
                  CASE WHEN q.state = 'waiting' THEN q.due_at END AS retry_at, q.error
           FROM tower_webhook_queue AS q JOIN tower_webhook_inbox AS i ON i.key = q.key AND i.seq = q.seq
           WHERE {state_in_queue}{in_queue}
           UNION ALL
           SELECT i.key, i.namespace, i.state, i.scheme, i.tenant, i.id, i.received_at, i.seq, i.attempts, NULL, i.error
           FROM tower_webhook_inbox AS i WHERE {state_outside}{outside}
             AND NOT EXISTS (SELECT 1 FROM tower_webhook_queue AS q WHERE q.seq = i.seq AND q.key = i.key)
         ) AS found ORDER BY received_at, seq, key LIMIT $8"
    )
}
