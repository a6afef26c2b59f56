//! What the public-key algorithms have in common.

use crate::signature::{Match, Rejection};

/// A public key, with its private key if it is for signing. `message` is a hash where the algorithm
/// signs one.
pub(crate) trait PairKey: Send + Sync {
    fn verify(&self, message: &[u8], signature: &[u8]) -> Result<Match, Rejection>;
    /// Returns `None` for a public key.
    fn sign(&self, message: &[u8]) -> Option<Vec<u8>>;
}
