//! The stores that come with the crate, and the errors of any store.
//!
//! | Store | Feature | Dedupe | Inbox |
//! | --- | --- | --- | --- |
//! | `MemoryStore` | `dedupe` | one process | |
//! | `RedisStore` | `redis` | any number of machines | |
//! | `SqlStore` on SQLite | `sqlite` | one machine, with the feature `dedupe` | one machine |
//! | `SqlStore` on PostgreSQL | `postgres` | any number of machines | any number of machines |

#[cfg(feature = "dedupe")]
mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "redis"))]
mod time;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
#[cfg(feature = "dedupe")]
pub use memory::MemoryStore;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sql::{JobTransaction, Listing, SqlDialect, SqlStore};

pub use crate::delivery::error::{StoreError, StoreErrorKind, StoreFuture};
