//! `Verifier`, and the sources of its keys. Nothing here does I/O or depends on tower.

pub(crate) mod lookup;
#[cfg(feature = "rotation")]
pub(crate) mod rotation;
pub(crate) mod verifier;
