//! `Verifier`, and the sources of its keys. Nothing here does I/O or depends on tower.

pub(crate) mod keys;
pub(crate) mod lookup;
pub(crate) mod prepared;
#[cfg(feature = "rotation")]
pub(crate) mod rotation;
pub(crate) mod verifier;
