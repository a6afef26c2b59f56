//! The queue in SQLite. Each function runs in a transaction that excludes every other writer.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use sqlx::{QueryBuilder, SqliteConnection};

use crate::{
    inbox::backend::UpdateStatus,
    store::sql::rows::{
        self, ClaimValues, JobRow, LeaseValues, MAX_INLINE_SIZE, NewRow, UpdateRow,
    },
};

/// Returns the keys that were new.
pub(super) async fn enqueue(
    connection: &mut SqliteConnection,
    rows: &[NewRow<'_>],
) -> sqlx::Result<Vec<Vec<u8>>> {
    const LAST_SEQ: &str = "(SELECT coalesce(max(seq), 0) FROM tower_webhook_deliveries) + ";
    let mut keys = QueryBuilder::new(
        "INSERT INTO tower_webhook_keys (seq, retained_from, key, received_at, repeats_until, namespace, scheme, tenant, id) ",
    );
    keys.push_values(
        rows.iter().zip(1..),
        |mut values, (row, place): (_, i64)| {
            values.push(LAST_SEQ).push_unseparated(place);
            values.push("(SELECT now FROM tower_webhook_clock)");
            values
                .push_bind(row.key)
                .push_bind(row.received_at)
                .push_bind(row.repeats_until)
                .push_bind(row.namespace);
            values
                .push_bind(row.scheme)
                .push_bind(row.tenant)
                .push_bind(row.id);
        },
    );
    let keys = keys
        .push(" ON CONFLICT DO NOTHING RETURNING key, seq, retained_from")
        .build_query_as();
    let fresh: Vec<(Vec<u8>, i64, i64)> = keys.fetch_all(&mut *connection).await?;
    let places: HashMap<_, _> = fresh
        .iter()
        .map(|(key, seq, now)| (&key[..], (*seq, *now)))
        .collect();
    let rows: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((row, *places.get(row.key)?)))
        .collect();
    let Some(&(_, (first_seq, _))) = rows.first() else {
        return Ok(Vec::new());
    };

    let mut insert = QueryBuilder::new(
        "INSERT INTO tower_webhook_requests (seq, sent_at, scheme, tenant, id, path_and_query, headers, body) ",
    );
    insert.push_values(&rows, |mut values, (row, (seq, _))| {
        values
            .push_bind(seq)
            .push_bind(row.sent_at)
            .push_bind(row.scheme)
            .push_bind(row.tenant)
            .push_bind(row.id);
        values
            .push_bind(row.path_and_query)
            .push_bind(&row.headers)
            .push_bind(row.body);
    });
    insert.push(
        "; INSERT INTO tower_webhook_deliveries (seq, due_at, received_at, size, order_key, key, namespace, tenant_prefix, state) ",
    );
    insert.push_values(&rows, |mut values, (row, (seq, now))| {
        let size = row.path_and_query.len() + row.headers.len() + row.body.len();
        values
            .push_bind(seq)
            .push_bind(now + row.wait)
            .push_bind(row.received_at)
            .push_bind(size as i64);
        values
            .push_bind(row.order_key)
            .push_bind(row.key)
            .push_bind(row.namespace);
        values.push_bind(rows::tenant_prefix(row.tenant.unwrap_or_default()));
        values.push_bind(row.state);
    });
    insert.push(
        "; INSERT INTO tower_webhook_order_changes (namespace, order_key)
           SELECT DISTINCT namespace, order_key FROM tower_webhook_deliveries WHERE order_key IS NOT NULL AND seq >= ",
    );
    insert
        .push_bind(first_seq)
        .build()
        .execute(connection)
        .await?;
    Ok(fresh.into_iter().map(|(key, ..)| key).collect())
}

/// Returns `None` if it claimed nothing, but another call may.
pub(super) async fn claim(
    connection: &mut SqliteConnection,
    values: &ClaimValues<'_>,
    lease: &LeaseValues<'_>,
) -> sqlx::Result<Option<Vec<JobRow>>> {
    let advance = sqlx::query(include_str!("advance.sql")).bind(lease.namespace);
    let has_advanced = advance.execute(&mut *connection).await?.rows_affected() > 0;
    let picked: String = sqlx::query_scalar(include_str!("pick.sql"))
        .bind(lease.namespace)
        .bind(json!(values.held).to_string())
        .bind(values.after_tenant)
        .bind(Value::from_iter(values.skip_tenants.iter().map(const_hex::encode)).to_string())
        .bind(values.limit)
        .bind(lease.max_bytes.max(1))
        .bind(MAX_INLINE_SIZE)
        .bind(values.max_size)
        .fetch_one(&mut *connection)
        .await?;
    if picked == "[]" {
        return Ok((!has_advanced).then(Vec::new));
    }
    let claim = sqlx::query_as(include_str!("lease.sql"))
        .bind(picked)
        .bind(lease.token_base);
    claim
        .bind(lease.millis)
        .bind(MAX_INLINE_SIZE)
        .fetch_all(connection)
        .await
        .map(Some)
}

/// Returns each update's status, and the seqs whose content is to be erased.
pub(super) async fn update(
    connection: &mut SqliteConnection,
    rows: &[UpdateRow<'_>],
    lease: &LeaseValues<'_>,
) -> sqlx::Result<(Vec<UpdateStatus>, Vec<i64>)> {
    let select = "
        INSERT INTO tower_webhook_order_changes (namespace, order_key)
        SELECT namespace, order_key FROM tower_webhook_deliveries
        WHERE seq IN (SELECT value FROM json_each($2)) AND order_key IS NOT NULL;

        SELECT seq, token, EXISTS (SELECT 1 FROM tower_webhook_pauses AS p WHERE p.namespace = d.namespace
                                   AND (NOT is_tenant OR p.tenant_prefix = d.tenant_prefix))
        FROM tower_webhook_deliveries AS d WHERE seq IN (SELECT value FROM json_each($1)) AND token IS NOT NULL";
    let freeing = rows.iter().filter(|row| !row.keeps_head);
    let found: Vec<(i64, i64, bool)> = sqlx::query_as(select)
        .bind(Value::from_iter(rows.iter().map(|row| row.seq)).to_string())
        .bind(Value::from_iter(freeing.map(|row| row.seq)).to_string())
        .fetch_all(&mut *connection)
        .await?;
    let found: HashSet<_> = found.into_iter().collect();

    let (mut statuses, mut changes, mut erased) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let [is_active, is_paused] =
            [false, true].map(|is_paused| found.contains(&(row.seq, row.token, is_paused)));
        if !is_active && (!is_paused || row.state == "start") {
            statuses.push(if is_paused {
                UpdateStatus::Deferred
            } else {
                UpdateStatus::Lost
            });
            continue;
        }
        statuses.push(UpdateStatus::Applied);
        let is_erased = (row.state, row.wait) == ("done", Some(0));
        erased.extend(is_erased.then_some(row.seq));
        // The key's row counts one attempt already.
        if !is_erased || row.attempts != 1 {
            changes.push(json!([
                row.seq,
                row.state,
                row.wait,
                row.keeps_head,
                row.attempts,
                row.crashes,
                row.error
            ]));
        }
    }
    if !changes.is_empty() {
        let update = sqlx::query(include_str!("update.sql")).bind(Value::from(changes).to_string());
        update.bind(lease.millis).execute(connection).await?;
    }
    Ok((statuses, erased))
}
