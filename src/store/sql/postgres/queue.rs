//! The two statements that PostgreSQL needs in a form of its own: enqueueing and claiming.

use sqlx::PgConnection;

use crate::store::sql::{
    dialect::POSTGRES,
    rows::{ClaimValues, JobRow, MAX_INLINE_SIZE, NewRow},
};

/// Returns the keys that were new.
pub(crate) async fn enqueue(
    connection: &mut PgConnection,
    rows: &[NewRow<'_>],
) -> sqlx::Result<Vec<Vec<u8>>> {
    macro_rules! bind {
        ($file:literal, $value:ident) => {
            sqlx::query_scalar(POSTGRES.sql(include_str!($file)))
                .bind($value!(key))
                .bind($value!(namespace))
                .bind($value!(scheme))
                .bind($value!(tenant))
                .bind($value!(id))
                .bind($value!(sent_at))
                .bind($value!(received_at))
                .bind($value!(order_key))
                .bind($value!(path_and_query))
                .bind($value!(headers))
                .bind($value!(body))
        };
    }
    macro_rules! only {
        ($field:ident) => {
            &rows[0].$field
        };
    }
    macro_rules! column {
        ($field:ident) => {
            rows.iter().map(|row| &row.$field).collect::<Vec<_>>()
        };
    }
    let insert = match rows.len() {
        1 => bind!("enqueue_one.sql", only),
        _ => bind!("enqueue.sql", column),
    };
    insert.fetch_all(connection).await
}

pub(crate) async fn claim(
    connection: &mut PgConnection,
    values: &ClaimValues<'_>,
) -> sqlx::Result<Vec<JobRow>> {
    sqlx::query_as(POSTGRES.sql(include_str!("claim.sql")))
        .bind(values.namespace)
        .bind(&values.held)
        .bind(values.after_lane)
        .bind(&values.skip_lanes)
        .bind(values.limit)
        .bind(values.max_bytes)
        .bind(values.token_base)
        .bind(values.lease)
        .bind(MAX_INLINE_SIZE)
        .fetch_all(connection)
        .await
}
