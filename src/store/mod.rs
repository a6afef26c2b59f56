//! The stores that come with the crate, and the errors of any store.
//!
//! | Store | Feature | Dedupe | Inbox |
//! | --- | --- | --- | --- |
//! | `MemoryStore` | `dedupe` | one process | |
//! | `RedisStore` | `redis` | any number of machines | |
//! | `SqlStore` on SQLite | `sqlite` | one machine, with the feature `dedupe` | one machine |
//! | `SqlStore` on PostgreSQL | `postgres` | any number of machines, with the feature `dedupe` | any number of machines |
//!
//! Some constructors take types of `sqlx` 0.9 or `redis` 1, so this module re-exports those crates.
//! A move to an incompatible version of either is a breaking release of this crate.

#[cfg(feature = "dedupe")]
mod memory;
#[cfg(feature = "redis")]
mod redis_store;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "redis"))]
mod time;

#[cfg(feature = "dedupe")]
pub use memory::MemoryStore;
#[cfg(feature = "redis")]
pub use redis;
#[cfg(feature = "redis")]
pub use redis_store::RedisStore;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sql::{Completion, JobTransaction, Listing, SqlDialect, SqlStore};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sqlx;

pub use crate::delivery::error::{StoreError, StoreErrorKind, StoreFuture};
