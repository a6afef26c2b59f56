//! The algorithms that senders sign with, and the formats of their keys.

pub(crate) mod algorithm;
#[cfg(feature = "ecdsa")]
pub(crate) mod ecdsa;
#[cfg(feature = "ed25519")]
mod ed25519;
pub(crate) mod key_format;
mod pair;
pub(crate) mod pem;
#[cfg(feature = "rsa")]
pub(crate) mod rsa;
