use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use super::{ConfigErrorKind, error::ConfigError, key::Role};

pub(crate) struct Key {
    public: VerifyingKey,
    private: Option<SigningKey>,
}

impl Key {
    pub(crate) fn new(bytes: &[u8], role: Role) -> Result<Self, ConfigError> {
        let malformed =
            |message: &'static str| ConfigError::new(ConfigErrorKind::MalformedKey, message);
        if role == Role::Sign {
            // The Standard Webhooks libraries keep the seed; Svix keeps the seed and the public key.
            let private = match bytes.try_into() {
                Ok(pair) => SigningKey::from_keypair_bytes(pair),
                Err(_) => SigningKey::try_from(bytes),
            }
            .map_err(|_| {
                malformed(
                    "an Ed25519 private key is a 32-byte seed, alone or followed by its public key",
                )
            })?;
            return Ok(Self {
                public: private.verifying_key(),
                private: Some(private),
            });
        }
        let public = VerifyingKey::try_from(bytes).map_err(|_| {
            malformed("the key is not a 32-byte Ed25519 public key; was it cut off?")
        })?;
        if public.is_weak() {
            let message = "the Ed25519 public key has small order, so anyone could sign for it";
            return Err(ConfigError::new(ConfigErrorKind::WeakKey, message));
        }
        Ok(Self {
            public,
            private: None,
        })
    }

    pub(crate) fn public_bytes(&self) -> &[u8] {
        self.public.as_bytes()
    }

    pub(crate) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .and_then(|signature| self.public.verify_strict(message, &signature))
            .is_ok()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        Some(self.private.as_ref()?.sign(message).to_bytes().to_vec())
    }
}
