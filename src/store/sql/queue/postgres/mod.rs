//! The queue in PostgreSQL. `format/postgres_functions.sql` has the functions that this calls.

use std::collections::HashMap;

use sqlx::{FromRow, PgConnection, Row, postgres::PgRow};

use crate::{
    inbox::backend::UpdateStatus,
    store::sql::rows::{ClaimValues, JobRow, LeaseValues, MAX_INLINE_SIZE, NewRow, UpdateRow},
};

/// Returns the keys that were new.
pub(super) async fn enqueue(
    connection: &mut PgConnection,
    rows: &[NewRow<'_>],
) -> sqlx::Result<Vec<Vec<u8>>> {
    sqlx::query_scalar(include_str!("enqueue.sql"))
        .bind(column(rows, |row| row.key))
        .bind(column(rows, |row| row.namespace))
        .bind(column(rows, |row| row.scheme))
        .bind(column(rows, |row| row.tenant))
        .bind(column(rows, |row| row.id))
        .bind(column(rows, |row| row.sent_at))
        .bind(column(rows, |row| row.received_at))
        .bind(column(rows, |row| row.repeats_until))
        .bind(column(rows, |row| row.order_key))
        .bind(column(rows, |row| row.path_and_query))
        .bind(column(rows, |row| &row.headers))
        .bind(column(rows, |row| row.body))
        .bind(column(rows, |row| row.state))
        .bind(column(rows, |row| row.wait))
        .fetch_all(connection)
        .await
}

/// Returns `None` if it claimed nothing, but another call may.
pub(super) async fn claim(
    connection: &mut PgConnection,
    values: &ClaimValues<'_>,
    lease: &LeaseValues<'_>,
) -> sqlx::Result<Option<Vec<JobRow>>> {
    const CLAIM: &str = "SELECT * FROM tower_webhook_lease(
        tower_webhook_pick($1, $2, $3, $4, $5, $6, $7, $10), NULL, $8, $9, $10)";
    let replies = sqlx::query(CLAIM)
        .bind(lease.namespace)
        .bind(&values.held)
        .bind(values.after_tenant)
        .bind(&values.skip_tenants)
        .bind(values.limit)
        .bind(lease.max_bytes.max(1))
        .bind(values.max_size)
        .bind(lease.millis)
        .bind(lease.token_base)
        .bind(MAX_INLINE_SIZE)
        .fetch_all(connection)
        .await?;
    if let [only] = &replies[..]
        && note(only)?.is_some()
    {
        return Ok(None);
    }
    replies
        .iter()
        .map(|reply| JobRow::from_row(reply).map(Some))
        .collect()
}

/// Returns each update's status, and the successors.
pub(super) async fn update(
    connection: &mut PgConnection,
    rows: &[UpdateRow<'_>],
    lease: &LeaseValues<'_>,
) -> sqlx::Result<(Vec<UpdateStatus>, Vec<JobRow>)> {
    let replies = sqlx::query("SELECT * FROM tower_webhook_update($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)")
        .bind(lease.namespace)
        .bind(column(rows, |row| row.seq))
        .bind(column(rows, |row| row.token))
        .bind(column(rows, |row| row.state))
        .bind(column(rows, |row| row.wait))
        .bind(column(rows, |row| row.keeps_head))
        .bind(column(rows, |row| row.attempts))
        .bind(column(rows, |row| row.crashes))
        .bind(column(rows, |row| row.error))
        .bind(lease.max_bytes)
        .bind(lease.millis)
        .bind(lease.token_base)
        .bind(MAX_INLINE_SIZE)
        .fetch_all(connection)
        .await?;
    let (mut unapplied, mut successors) = (HashMap::<i64, _>::new(), Vec::new());
    for reply in &replies {
        let status = match note(reply)? {
            Some("lost") => UpdateStatus::Lost,
            Some(_) => UpdateStatus::Deferred,
            None => {
                successors.push(JobRow::from_row(reply)?);
                continue;
            }
        };
        unapplied.insert(reply.try_get("token")?, status);
    }
    let status = |row: &UpdateRow<'_>| *unapplied.get(&row.token).unwrap_or(&UpdateStatus::Applied);
    Ok((column(rows, status), successors))
}

fn note(reply: &PgRow) -> sqlx::Result<Option<&str>> {
    reply.try_get(reply.len() - 1)
}

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}
