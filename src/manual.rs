//! The pages of `docs/`. Their code is compiled and run with the crate's tests.

#[cfg(feature = "senders")]
#[doc = include_str!("../docs/senders.md")]
pub mod senders {}
