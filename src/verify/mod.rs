//! The engine that verifies every scheme: no I/O, no async, no tower.

pub(crate) mod head;
pub(crate) mod keys;
pub(crate) mod rejection;
#[cfg(feature = "rotation")]
pub(crate) mod rotation;
pub(crate) mod search;
mod signatures;
pub(crate) mod verified;
pub(crate) mod verifier;
