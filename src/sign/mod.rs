//! Signing, from the same schemes that verification reads.

pub(crate) mod generate;
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
pub(crate) mod key_pair;
pub(crate) mod signer;
