//! The store for SQLite and PostgreSQL. `docs/format.md` explains its tables.
//!
//! Each module imports only from those before it here:
//!
//! 1. `connection`, `driver` and `database` run statements, and `rows` converts their values.
//! 2. `format` and `setup` prepare the database. `prune`, `queue`, `listing` and `transaction` hold
//!    statements that need no store.
//! 3. `open` has `SqlStore`. `pauses`, `counts`, `operator`, `inbox` and `dedupe` add its methods.

mod connection;
mod counts;
mod database;
#[cfg(feature = "dedupe")]
mod dedupe;
mod driver;
mod format;
mod inbox;
mod listing;
mod open;
mod operator;
mod pauses;
mod prune;
mod queue;
mod rows;
mod setup;
mod transaction;

pub use connection::SqlDialect;
pub use listing::Listing;
pub use open::SqlStore;
pub use transaction::{Completion, JobTransaction};
