//! Checks at start-up that a PostgreSQL database can take deliveries.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    delivery::{StoreError, error::StoreErrorKind},
    store::sql::{
        connection::fetch,
        database::{Database, Mode, call},
        driver::error::USE_THE_PRIMARY,
        format,
    },
};

/// Checks that the database can take deliveries, and brings the tables up to date.
pub(crate) async fn prepare(database: &Database) -> Result<(), StoreError> {
    let settings: Vec<(String, String, String)> = call!(database, Mode::Unmanaged, |connection| {
        const SETTINGS: &str = "SELECT current_setting('synchronous_commit'),
            current_setting('transaction_read_only'), current_setting('default_transaction_isolation')";
        let settings = fetch!(connection, SETTINGS)?;
        // A pooler hands this the session that has just been used. If it does not keep track of
        // prepared statements, the name of this one is taken there.
        let second = &mut database.driver.connect().await?;
        fetch!(second, SETTINGS).map(|_: Vec<()>| settings)
    })?;
    for (synchronous_commit, read_only, isolation) in settings {
        if synchronous_commit == "off" {
            let message =
                "synchronous_commit must not be off, or a crash loses acknowledged deliveries";
            return Err(StoreError::new(StoreErrorKind::NotDurable, message));
        }
        if read_only == "on" {
            return Err(misconfigured(format_args!(
                "the database is read-only: {USE_THE_PRIMARY}"
            )));
        }
        database
            .always_begins
            .store(isolation != "read committed", Relaxed);
    }
    format::migrate(database).await?;
    ensure_granted(database).await
}

/// Fails with the `GRANT` statements for any privileges that the role lacks.
async fn ensure_granted(database: &Database) -> Result<(), StoreError> {
    let missing: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| {
        fetch!(
        connection,
        "SELECT format('GRANT %s ON %s TO %I;', string_agg(privilege, ', '), name, current_user)
         FROM unnest(ARRAY['dedupe', 'keys', 'deliveries', 'requests', 'order_changes', 'pauses']) AS suffix,
              concat('tower_webhook_', suffix) AS name,
              unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
         WHERE NOT has_table_privilege(name, privilege) GROUP BY name
         UNION ALL SELECT format('GRANT USAGE ON tower_webhook_seq TO %I;', current_user)
         WHERE NOT has_sequence_privilege('tower_webhook_seq', 'USAGE')
         UNION ALL SELECT format('GRANT SELECT ON tower_webhook_clock TO %I;', current_user)
         WHERE NOT has_table_privilege('tower_webhook_clock', 'SELECT')"
    )
    })?;
    if missing.is_empty() {
        return Ok(());
    }
    let grants: Vec<_> = missing.into_iter().map(|(grant,)| grant).collect();
    Err(misconfigured(format_args!(
        "the role lacks rights; have the tables' owner run: {}",
        grants.join(" ")
    )))
}

/// Returns the quoted name of the schema that holds the tables.
pub(crate) async fn schema(database: &Database) -> Result<String, StoreError> {
    let schemas: Vec<(String,)> = call!(database, Mode::Unmanaged, |connection| {
        fetch!(
            connection,
            "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'tower_webhook_deliveries'::regclass"
        )
    })?;
    Ok(schemas.into_iter().map(|(schema,)| schema).collect())
}

fn misconfigured(message: std::fmt::Arguments<'_>) -> StoreError {
    StoreError::new(StoreErrorKind::Misconfigured, message)
}
