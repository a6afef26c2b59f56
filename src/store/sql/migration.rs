//! Creates the tables. Their version has a table of its own, apart from sqlx's migrations.

use super::database::{Database, on_pool};
use crate::delivery::{StoreError, error::StoreErrorKind};

/// Entry `n` takes the tables from version `n` to the next. One that is released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("format_1.sql")];

/// Brings the tables up to date if `may_change`, and fails unless they then are.
pub(super) async fn migrate(database: &Database, may_change: bool) -> Result<(), StoreError> {
    let version = on_pool!(database, |pool, dialect| {
        async {
            let begin = if may_change {
                dialect.begin_migration
            } else {
                "BEGIN"
            };
            let mut transaction = pool.begin_with(begin).await?;
            let tables = sqlx::query_scalar::<_, i64>(dialect.count_format_tables);
            let mut version = match tables.fetch_one(&mut *transaction).await? {
                0 => 0,
                _ => {
                    let version =
                        sqlx::query_scalar::<_, i64>("SELECT version FROM tower_webhook_format");
                    version
                        .fetch_one(&mut *transaction)
                        .await?
                        .try_into()
                        .unwrap_or(usize::MAX)
                }
            };
            while let Some(step) = MIGRATIONS.get(version).filter(|_| may_change) {
                sqlx::raw_sql(dialect.sql(step))
                    .execute(&mut *transaction)
                    .await?;
                version += 1;
            }
            transaction.commit().await.map(|()| version)
        }
        .await
    })?;
    let known = MIGRATIONS.len();
    match version {
        _ if version == known => Ok(()),
        _ if version > known => Err(StoreError::new(
            StoreErrorKind::NewerFormat,
            format_args!(
                "the tables have format version {version}, and this release knows only {known}: upgrade tower-webhook"
            ),
        )),
        _ => Err(StoreError::new(
            StoreErrorKind::UnknownFormat,
            format_args!("the database has no tower-webhook tables of format version {known}"),
        )),
    }
}
