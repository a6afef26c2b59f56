//! Ed25519 for described senders. The key itself is Standard Webhooks'.

use super::pair::PairKey;
use crate::signature::{Match, Rejection, ed25519::Ed25519Key};

impl PairKey for Ed25519Key {
    fn verify(&self, message: &[u8], signature: &[u8]) -> Result<Match, Rejection> {
        self.verify(message, signature)
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        self.sign(message)
    }
}
