//! Turns a sender's checks into a verdict: keys, freshness and `Verified`, with no I/O or tower.

pub(crate) mod keys;
pub(crate) mod lookup;
#[cfg(feature = "rotation")]
pub(crate) mod rotation;
pub(crate) mod rules;
pub(crate) mod verified;
pub(crate) mod verifier;
