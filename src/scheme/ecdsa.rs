use p256::{
    ecdsa::{
        Signature, SigningKey, VerifyingKey,
        signature::hazmat::{PrehashSigner, PrehashVerifier},
    },
    pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey},
};
use zeroize::Zeroizing;

use super::{ConfigErrorKind, error::ConfigError, key::Role};

pub(crate) struct Key {
    public: VerifyingKey,
    private: Option<SigningKey>,
}

impl Key {
    pub(crate) fn new(der: &[u8], role: Role) -> Result<Self, ConfigError> {
        match role {
            Role::Verify => VerifyingKey::from_public_key_der(der)
                .map(|public| Self {
                    public,
                    private: None,
                })
                .map_err(|_| {
                    malformed("the key is not a P-256 public key (DER SubjectPublicKeyInfo)")
                }),
            Role::Sign => SigningKey::from_pkcs8_der(der)
                .map(Self::from)
                .map_err(|_| malformed("the key is not a P-256 private key (DER PKCS #8)")),
        }
    }

    pub(crate) fn from_seed(seed: &[u8; 32]) -> Result<Self, ConfigError> {
        SigningKey::from_slice(seed)
            .map(Self::from)
            .map_err(|_| malformed("the random bytes are no P-256 key; try again"))
    }

    /// The private and the public key, as [`Key::new`] reads them.
    pub(crate) fn to_der(&self) -> Option<(Zeroizing<Vec<u8>>, Vec<u8>)> {
        let private = self.private.as_ref()?.to_pkcs8_der().ok()?.to_bytes();
        Some((private, self.public.to_public_key_der().ok()?.into_vec()))
    }

    /// High-S signatures pass, because SendGrid sends them.
    pub(crate) fn accepts(&self, hash: &[u8], signature: &[u8]) -> bool {
        Signature::from_der(signature)
            .and_then(|signature| self.public.verify_prehash(hash, &signature))
            .is_ok()
    }

    pub(crate) fn sign(&self, hash: &[u8]) -> Option<Vec<u8>> {
        let signature: Signature = self.private.as_ref()?.sign_prehash(hash).ok()?;
        Some(signature.to_der().as_bytes().to_vec())
    }
}

impl From<SigningKey> for Key {
    fn from(private: SigningKey) -> Self {
        Self {
            public: *private.verifying_key(),
            private: Some(private),
        }
    }
}

fn malformed(message: &'static str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::MalformedKey, message)
}
