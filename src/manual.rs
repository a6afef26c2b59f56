//! The pages of `docs/`. Their code is compiled and run with the crate's tests.

#[cfg(feature = "senders")]
#[doc = include_str!("../docs/senders.md")]
pub mod senders {}

#[cfg(all(feature = "postgres", feature = "redis", feature = "sqlite"))]
#[doc = include_str!("../docs/delivery.md")]
pub mod delivery {}
