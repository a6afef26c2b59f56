//! ECDSA on P-256, with keys and signatures in DER.

use p256::{
    ecdsa::{
        Signature, SigningKey, VerifyingKey,
        signature::hazmat::{PrehashSigner, PrehashVerifier},
    },
    pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey},
};

use super::pair::PairKey;
use crate::signature::{
    Match, Rejection,
    error::ConfigError,
    key::Role,
    secret::{KeyBytes, malformed, random_bytes},
};

pub(crate) struct EcdsaKey {
    public: VerifyingKey,
    private: Option<SigningKey>,
}

impl EcdsaKey {
    pub(crate) fn new(der: &[u8], role: Role) -> Result<Self, ConfigError> {
        let (public, private) = match role {
            Role::Verify => {
                let message = "the key is not a P-256 public key (DER SubjectPublicKeyInfo)";
                (
                    VerifyingKey::from_public_key_der(der).map_err(|_| malformed(message))?,
                    None,
                )
            }
            Role::Sign => {
                let message = "the key is not a P-256 private key (DER PKCS #8)";
                let private = SigningKey::from_pkcs8_der(der).map_err(|_| malformed(message))?;
                (*private.verifying_key(), Some(private))
            }
        };
        Ok(Self { public, private })
    }
}

/// A new private key and its public key, as [`EcdsaKey::new`] reads them.
pub(crate) fn generate() -> Result<(KeyBytes, Vec<u8>), ConfigError> {
    let seed = random_bytes::<32>()?;
    let pair = || {
        let private = SigningKey::from_slice(&*seed).ok()?;
        let public = private.verifying_key().to_public_key_der().ok()?;
        Some((private.to_pkcs8_der().ok()?.to_bytes(), public.into_vec()))
    };
    pair().ok_or_else(|| malformed("the random bytes are no P-256 key; try again"))
}

impl PairKey for EcdsaKey {
    /// High-S signatures pass, because SendGrid sends them.
    fn verify(&self, hash: &[u8], signature: &[u8]) -> Result<Match, Rejection> {
        let signature = Signature::from_der(signature);
        Match::public_key(signature.and_then(|it| self.public.verify_prehash(hash, &it)))
    }

    fn sign(&self, hash: &[u8]) -> Option<Vec<u8>> {
        let signature: Signature = self.private.as_ref()?.sign_prehash(hash).ok()?;
        Some(signature.to_der().as_bytes().to_vec())
    }
}
