//! `Verifier`, and where its keys come from. There is no I/O or tower here.

pub(crate) mod keys;
pub(crate) mod lookup;
pub(crate) mod prepared;
#[cfg(feature = "rotation")]
pub(crate) mod rotation;
pub(crate) mod verifier;
