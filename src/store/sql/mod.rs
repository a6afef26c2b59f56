//! The store for SQLite and PostgreSQL.
//!
//! A statement is written once where it can be, and `dialect` fills in what differs. `format/2.sql`
//! explains the tables. `database` owns the connections; `dedupe`, `inbox` and `operator` hold the
//! statements for each use.

mod connection;
mod database;
#[cfg(feature = "dedupe")]
mod dedupe;
mod dialect;
mod format;
mod inbox;
mod listing;
mod open;
mod operator;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
mod transaction;

pub use format::SqlDialect;
pub use listing::Listing;
pub use open::SqlStore;
pub use transaction::JobTransaction;
