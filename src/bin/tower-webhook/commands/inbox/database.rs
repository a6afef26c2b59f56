//! Opens the inbox that the commands work on.

use std::env;

use tower_webhook::store::SqlStore;

use crate::outcome::{Context, Error, Result};

/// Not a flag, since it may hold a password.
pub(super) const DATABASE_URL: &str = "DATABASE_URL";

pub(super) async fn open() -> Result<SqlStore> {
    let unset = |_| {
        Error::new(format!(
            "set {DATABASE_URL} to sqlite://PATH or postgres://…"
        ))
    };
    let url = env::var(DATABASE_URL).map_err(unset)?;
    SqlStore::connect_existing(url.trim())
        .await
        .context(DATABASE_URL)
}
