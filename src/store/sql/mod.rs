//! SQLite and PostgreSQL. Each statement is written once, and a dialect fills in what differs.

mod database;
#[cfg(feature = "dedupe")]
mod dedupe;
mod dialect;
mod inbox;
mod migration;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(super) mod transaction;

pub use open::SqlStore;
