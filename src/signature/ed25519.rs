//! Ed25519, and the two versions of Standard Webhooks that use it.

use std::sync::Arc;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{
    BoxFuture, ConfigErrorKind, Match, Payload,
    error::ConfigError,
    key::{AsymmetricKey, Key, KeyKind, Role, trimmed},
    rejection::{Reason, Rejection},
    secret::{self, PRIVATE_PREFIX, PUBLIC_PREFIX, malformed},
};
use crate::limits::MAX_PUBLIC_KEY_CHECKS;

pub(crate) struct Ed25519Key {
    public: VerifyingKey,
    private: Option<SigningKey>,
}

impl Ed25519Key {
    pub(crate) fn new(bytes: &[u8], role: Role) -> Result<Self, ConfigError> {
        if role == Role::Sign {
            // The Standard Webhooks libraries keep the seed; Svix keeps the seed and the public key.
            let private = match bytes.try_into() {
                Ok(pair) => SigningKey::from_keypair_bytes(pair),
                Err(_) => SigningKey::try_from(bytes),
            };
            let private = private.map_err(|_| {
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

    pub(crate) fn verify(&self, message: &[u8], signature: &[u8]) -> Result<Match, Rejection> {
        let signature = Signature::from_slice(signature);
        Match::public_key(signature.and_then(|it| self.public.verify_strict(message, &it)))
    }

    /// Returns `None` for a public key.
    pub(crate) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        Some(self.private.as_ref()?.sign(message).to_bytes().to_vec())
    }
}

/// A new private key and its public key.
pub(crate) fn generate() -> Result<(secret::KeyBytes, Vec<u8>), ConfigError> {
    let seed = secret::random_bytes()?;
    let public = SigningKey::from_bytes(&seed).verifying_key();
    Ok((seed.to_vec().into(), public.to_bytes().to_vec()))
}

/// Like [`generate`], encoded as `whsk_…` and `whpk_…`.
pub(crate) fn generate_standard() -> Result<(String, String), ConfigError> {
    let (private, public) = generate()?;
    Ok((
        secret::encode(&private, PRIVATE_PREFIX),
        secret::encode(&public, PUBLIC_PREFIX),
    ))
}

impl Key {
    /// A Standard Webhooks `v2a` key: `whpk_…` to verify, `whsk_…` to sign.
    ///
    /// The endpoint id is signed with each delivery. Take it from the sender's settings, never
    /// from a request.
    pub fn v2a(key: impl AsRef<str>, endpoint_id: impl AsRef<str>) -> Self {
        Self::versioned(key.as_ref(), Some(trimmed(endpoint_id.as_ref()).to_owned()))
    }

    /// A Standard Webhooks `v1a` key, which Svix uses: `whpk_…` to verify, `whsk_…` to sign.
    pub fn v1a(key: impl AsRef<str>) -> Self {
        Self::versioned(key.as_ref(), None)
    }

    fn versioned(text: &str, endpoint_id: Option<String>) -> Self {
        let text = Zeroizing::new(trimmed(text).to_owned());
        Self::of(KeyKind::Asymmetric(Arc::new(move |role| {
            if endpoint_id
                .as_ref()
                .is_some_and(|id| id.is_empty() || id.contains('.'))
            {
                let message = "the endpoint id must not be empty or contain a dot";
                return Err(ConfigError::new(ConfigErrorKind::InvalidEndpoint, message));
            }
            let prefix = match role {
                Role::Verify => PUBLIC_PREFIX,
                Role::Sign => PRIVATE_PREFIX,
            };
            Ok(Box::new(Versioned {
                key: Ed25519Key::new(&secret::decode(&text, prefix)?, role)?,
                endpoint_id: endpoint_id.clone(),
            }))
        })))
    }
}

/// `v1a` signs what `v1` signs. `v2a` puts the endpoint id before that, and signs the SHA-256.
struct Versioned {
    key: Ed25519Key,
    endpoint_id: Option<String>,
}

fn v2a_hash(endpoint_id: &str, start: &[u8]) -> Sha256 {
    Sha256::new_with_prefix(endpoint_id)
        .chain_update(".")
        .chain_update(start)
}

impl AsymmetricKey for Versioned {
    fn label(&self) -> &'static str {
        match self.endpoint_id {
            Some(_) => "v2a,",
            None => "v1a,",
        }
    }

    fn check<'a>(
        &'a self,
        start: &'a [u8],
        body: Payload<'a>,
        signatures: Vec<Vec<u8>>,
    ) -> BoxFuture<'a, Result<Match, Rejection>> {
        Box::pin(async move {
            let message = match (signatures.len(), &self.endpoint_id) {
                (0, _) => return Err(Rejection::no_match()),
                (..=MAX_PUBLIC_KEY_CHECKS, None) => [start, body.bytes()].concat(),
                (..=MAX_PUBLIC_KEY_CHECKS, Some(endpoint_id)) => {
                    let mut hash = v2a_hash(endpoint_id, start);
                    body.for_each_chunk(|chunk| hash.update(chunk)).await;
                    hash.finalize().to_vec()
                }
                _ => {
                    let note = "there are too many public-key signatures";
                    return Err(Rejection::new(Reason::NoMatchingSignature, note));
                }
            };
            for signature in &signatures {
                if let Ok(matched) = self.key.verify(&message, signature) {
                    return Ok(matched);
                }
                // Plain Ed25519 hashes the whole message again for each signature.
                body.yield_now().await;
            }
            Err(Rejection::no_match())
        })
    }

    fn sign(&self, start: &[u8], body: &[u8]) -> Option<Vec<u8>> {
        match &self.endpoint_id {
            Some(endpoint_id) => self
                .key
                .sign(&v2a_hash(endpoint_id, start).chain_update(body).finalize()),
            None => self.key.sign(&[start, body].concat()),
        }
    }

    fn endpoint_key(&self) -> Option<Vec<u8>> {
        let endpoint_id = self.endpoint_id.as_ref()?.as_bytes();
        Some([self.key.public.as_bytes(), &b"."[..], endpoint_id].concat())
    }
}
