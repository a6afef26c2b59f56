//! The two statements that SQLite needs in a form of its own: enqueueing and claiming.

use sqlx::{QueryBuilder, SqliteConnection};

use crate::store::sql::{
    dialect::SQLITE,
    rows::{ClaimValues, JobRow, MAX_INLINE_SIZE, NewRow},
};

/// Returns the keys that were new.
pub(crate) async fn enqueue(
    connection: &mut SqliteConnection,
    rows: &[NewRow<'_>],
) -> sqlx::Result<Vec<Vec<u8>>> {
    let mut insert = QueryBuilder::new("INSERT INTO tower_webhook_arrivals ");
    let now = SQLITE.sql("{now}").0;
    insert.push_values(rows, |mut values, row| {
        values
            .push_bind(row.key)
            .push_bind(row.namespace)
            .push_bind(row.scheme)
            .push_bind(row.tenant)
            .push_bind(row.id)
            .push_bind(row.sent_at)
            .push_bind(row.received_at)
            .push_bind(row.order_key)
            .push_bind(row.path_and_query)
            .push_bind(&row.headers)
            .push_bind(row.body)
            .push(&now);
    });
    insert
        .push(" RETURNING key")
        .build_query_scalar()
        .fetch_all(connection)
        .await
}

pub(crate) async fn claim(
    connection: &mut SqliteConnection,
    values: &ClaimValues<'_>,
) -> sqlx::Result<Vec<JobRow>> {
    let skip_lanes: serde_json::Value = values.skip_lanes.iter().map(const_hex::encode).collect();
    let picked: String = sqlx::query_scalar(SQLITE.sql(include_str!("pick.sql")))
        .bind(values.namespace)
        .bind(&values.held)
        .bind(values.after_lane)
        .bind(skip_lanes.to_string())
        .bind(values.limit)
        .bind(values.max_bytes)
        .bind(MAX_INLINE_SIZE)
        .fetch_one(&mut *connection)
        .await?;
    if picked == "[]" {
        return Ok(Vec::new());
    }
    let claim = "
        UPDATE tower_webhook_queue SET token = $2 + seq, lease_until = {now} + $3, crashes = max(crashes, token IS NOT NULL)
        WHERE seq IN (SELECT value FROM json_each($1));
        SELECT seq, token, key, attempts, crashes, received_at, order_key, size,
               scheme, tenant, id, sent_at, path_and_query, headers, iif(size <= $4, body, NULL)
        FROM tower_webhook_queue JOIN tower_webhook_content USING (seq) WHERE seq IN (SELECT value FROM json_each($1))";
    sqlx::query_as(SQLITE.sql(claim))
        .bind(picked)
        .bind(values.token_base)
        .bind(values.lease)
        .bind(MAX_INLINE_SIZE)
        .fetch_all(connection)
        .await
}
