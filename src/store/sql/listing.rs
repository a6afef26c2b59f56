//! Selects deliveries by a [`Filter`], and reads them a few at a time.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, TryStreamExt};
use sqlx::AssertSqlSafe;
use tokio::{sync::mpsc, task::JoinHandle};

use super::{
    connection::{Connection, SqlDialect, on_driver},
    prune::HAS_CONTENT,
    rows::{self, STATE, SummaryRow},
};
use crate::{
    delivery::StoreError,
    inbox::{DeliverySummary, Filter, State},
};

/// A [`Stream`] of the deliveries that [`SqlStore::list`](super::SqlStore::list) found, oldest first.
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

/// Narrows a listing to the deliveries that a change applies to.
pub(super) struct Scope<'a> {
    /// A condition on `tower_webhook_deliveries AS d`.
    pub(super) stored: &'a str,
    pub(super) has_erased: bool,
}

impl Scope<'_> {
    pub(super) const ALL: Self = Self {
        stored: "true",
        has_erased: true,
    };
}

impl Listing {
    pub(super) fn start(mut connection: Connection, filter: Filter, scope: Scope<'_>) -> Self {
        let sql = AssertSqlSafe(selection(connection.dialect(), &filter, scope));
        let (sender, found) = mpsc::channel(256);
        let reader = tokio::spawn(async move {
            let read = async {
                on_driver!(&mut connection, |driver| {
                    let mut found =
                        bind_filter!(sqlx::query_as::<_, SummaryRow>(sql), filter).fetch(driver);
                    while let Some(row) = found.try_next().await.map_err(StoreError::caused_by)? {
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

    /// Returns the next delivery, or `None` after the last. It is `try_next`, with no trait to import.
    ///
    /// # Errors
    ///
    /// If the database fails. The listing then ends.
    pub async fn next(&mut self) -> Result<Option<DeliverySummary>, StoreError> {
        self.try_next().await
    }
}

impl Stream for Listing {
    type Item = Result<DeliverySummary, StoreError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let next = ready!(self.found.poll_recv(cx));
        let next = next.unwrap_or_else(|| Err(StoreError::unavailable("the listing was cut off")));
        self.has_ended = !matches!(next, Ok(Some(_)));
        Poll::Ready(next.transpose())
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
/// It has one half for the deliveries with content and one for the others, so that finding the dead
/// ones does not read all that are done.
fn selection(dialect: SqlDialect, filter: &Filter, scope: Scope<'_>) -> String {
    let conditions = [
        (filter.key.is_some(), " AND key = $1"),
        (filter.id.is_some(), " AND id = $2"),
        (filter.namespace.is_some(), " AND namespace = $3"),
        (filter.tenant.is_some(), " AND tenant = $4"),
        (filter.since.is_some(), " AND received_at >= $5"),
        (filter.before.is_some(), " AND received_at < $6"),
    ];
    let conditions = String::from_iter(
        conditions
            .into_iter()
            .filter_map(|(is_set, sql)| is_set.then_some(sql)),
    );
    let mut stored = scope.stored.to_owned();
    if let Some(state) = filter.state {
        stored += &format!(" AND {STATE} = '{}'", state.as_str());
    }
    if filter.error.is_some() {
        stored += match dialect {
            SqlDialect::Postgres => " AND strpos(lower(d.error), lower($7)) > 0",
            SqlDialect::Sqlite => " AND instr(lower(d.error), lower($7)) > 0",
        };
    }
    let has_erased = scope.has_erased
        && filter.error.is_none()
        && filter.state.is_none_or(|state| state == State::Done);
    format!(
        "SELECT key, namespace, state, scheme, tenant, id, received_at, attempts, retry_at, error, blocked_by, is_paused, has_content, crashes
         FROM (
           SELECT k.key, k.namespace, {STATE} AS state, k.scheme, k.tenant, k.id, k.received_at, k.seq, d.attempts,
                  CASE WHEN d.state = 'waiting' THEN d.due_at END AS retry_at, d.error,
                  CASE WHEN d.state IN ('blocked', 'requeued') THEN coalesce(
                    (SELECT key FROM tower_webhook_deliveries WHERE line_end IS NOT NULL AND order_key = d.order_key LIMIT 1),
                    CASE WHEN d.state = 'blocked' THEN nullif((
                      SELECT key FROM tower_webhook_deliveries WHERE state = 'blocked' AND order_key BETWEEN d.order_key AND d.order_key
                      ORDER BY order_key, seq LIMIT 1), d.key) END) END AS blocked_by,
                  EXISTS (SELECT 1 FROM tower_webhook_pauses AS p WHERE p.namespace = d.namespace
                          AND (NOT p.is_tenant OR p.tenant_prefix = d.tenant_prefix)) AS is_paused,
                  true AS has_content, d.crashes
           FROM tower_webhook_deliveries AS d JOIN tower_webhook_keys AS k ON k.key = d.key AND k.seq = d.seq
           WHERE {stored}
           UNION ALL
           SELECT key, namespace, 'done', scheme, tenant, id, received_at, seq, attempts, NULL, NULL, NULL, false, false, 0
           FROM tower_webhook_keys WHERE {has_erased} AND NOT {HAS_CONTENT}
         ) AS found WHERE true{conditions} ORDER BY received_at, seq, key LIMIT $8"
    )
}
