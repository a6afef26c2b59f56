//! The algorithms behind one interface: hash a message, then sign it or check a signature.

use hmac::{
    Hmac, KeyInit, Mac,
    digest::{CtOutput, Update},
};
use sha2::{Sha256, Sha512};

#[cfg(feature = "ecdsa")]
use super::ecdsa;
#[cfg(feature = "ed25519")]
use super::ed25519;
use super::{ConfigErrorKind, error::ConfigError, key::Role, template::Message};

/// The algorithm that makes a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// HMAC with SHA-256.
    HmacSha256,
    /// HMAC with SHA-512.
    HmacSha512,
    /// HMAC with SHA-1. Needs the feature `senders`.
    #[cfg(feature = "senders")]
    HmacSha1,
    /// Ed25519, verified strictly. Needs the feature `ed25519`.
    #[cfg(feature = "ed25519")]
    Ed25519,
    /// Ed25519 over the content's SHA-256, as in Standard Webhooks' `v2a`. Needs `ed25519`.
    #[cfg(feature = "ed25519")]
    Ed25519OverSha256,
    /// ECDSA on P-256 with SHA-256. Signatures and keys are DER. Needs the feature `ecdsa`.
    #[cfg(feature = "ecdsa")]
    EcdsaP256Sha256,
}

impl Algorithm {
    /// Whether the receiver holds a public key, not a secret that it shares with the sender.
    #[inline]
    pub fn uses_public_key(self) -> bool {
        match self {
            Self::HmacSha256 | Self::HmacSha512 => false,
            #[cfg(feature = "senders")]
            Self::HmacSha1 => false,
            #[cfg(feature = "ed25519")]
            Self::Ed25519 | Self::Ed25519OverSha256 => true,
            #[cfg(feature = "ecdsa")]
            Self::EcdsaP256Sha256 => true,
        }
    }
}

/// A key, set up once for its algorithm. Each variant wipes its secret on drop.
pub(crate) enum Material {
    HmacSha256(Hmac<Sha256>),
    HmacSha512(Hmac<Sha512>),
    #[cfg(feature = "senders")]
    HmacSha1(Hmac<sha1::Sha1>),
    #[cfg(feature = "ed25519")]
    Ed25519(Box<ed25519::Key>),
    #[cfg(feature = "ed25519")]
    Ed25519OverSha256(Box<ed25519::Key>),
    #[cfg(feature = "ecdsa")]
    Ecdsa(Box<ecdsa::Key>),
}

/// A message on its way through an algorithm's hash.
pub(crate) enum Hasher {
    HmacSha256(Hmac<Sha256>),
    HmacSha512(Hmac<Sha512>),
    #[cfg(feature = "senders")]
    HmacSha1(Hmac<sha1::Sha1>),
    #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
    Sha256(Sha256),
    /// Plain Ed25519 hashes the signature before the message, so it takes the message whole.
    #[cfg(feature = "ed25519")]
    Whole(Vec<u8>),
}

/// All that an algorithm needs of a message, however many signatures it is checked against.
pub(crate) enum Hashed {
    HmacSha256(CtOutput<Hmac<Sha256>>),
    HmacSha512(CtOutput<Hmac<Sha512>>),
    #[cfg(feature = "senders")]
    HmacSha1(CtOutput<Hmac<sha1::Sha1>>),
    #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
    Sha256([u8; 32]),
    #[cfg(feature = "ed25519")]
    Whole(Vec<u8>),
}

impl Material {
    #[cfg_attr(
        not(any(feature = "ed25519", feature = "ecdsa")),
        expect(unused_variables, reason = "both ends of an HMAC hold the same key")
    )]
    pub(crate) fn new(algorithm: Algorithm, key: &[u8], role: Role) -> Result<Self, ConfigError> {
        Ok(match algorithm {
            Algorithm::HmacSha256 => Self::HmacSha256(keyed(key)?),
            Algorithm::HmacSha512 => Self::HmacSha512(keyed(key)?),
            #[cfg(feature = "senders")]
            Algorithm::HmacSha1 => Self::HmacSha1(keyed(key)?),
            #[cfg(feature = "ed25519")]
            Algorithm::Ed25519 => Self::Ed25519(ed25519::Key::new(key, role)?.into()),
            #[cfg(feature = "ed25519")]
            Algorithm::Ed25519OverSha256 => {
                Self::Ed25519OverSha256(ed25519::Key::new(key, role)?.into())
            }
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256Sha256 => Self::Ecdsa(ecdsa::Key::new(key, role)?.into()),
        })
    }

    /// The signing key that follows from 32 bytes.
    pub(crate) fn from_seed(algorithm: Algorithm, seed: &[u8; 32]) -> Result<Self, ConfigError> {
        match algorithm {
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256Sha256 => Ok(Self::Ecdsa(ecdsa::Key::from_seed(seed)?.into())),
            _ => Self::new(algorithm, seed, Role::Sign),
        }
    }

    #[inline]
    pub(crate) fn hasher(&self) -> Hasher {
        match self {
            Self::HmacSha256(keyed) => Hasher::HmacSha256(keyed.clone()),
            Self::HmacSha512(keyed) => Hasher::HmacSha512(keyed.clone()),
            #[cfg(feature = "senders")]
            Self::HmacSha1(keyed) => Hasher::HmacSha1(keyed.clone()),
            #[cfg(feature = "ed25519")]
            Self::Ed25519(_) => Hasher::Whole(Vec::new()),
            #[cfg(feature = "ed25519")]
            Self::Ed25519OverSha256(_) => Hasher::Sha256(Sha256::default()),
            #[cfg(feature = "ecdsa")]
            Self::Ecdsa(_) => Hasher::Sha256(Sha256::default()),
        }
    }

    /// The one place where a signature is judged. MACs are compared whole and in constant time.
    #[inline]
    pub(crate) fn accepts(&self, message: &Hashed, signature: &[u8]) -> bool {
        match (self, message) {
            (_, Hashed::HmacSha256(tag)) => equals(tag, signature),
            (_, Hashed::HmacSha512(tag)) => equals(tag, signature),
            #[cfg(feature = "senders")]
            (_, Hashed::HmacSha1(tag)) => equals(tag, signature),
            #[cfg(feature = "ed25519")]
            (Self::Ed25519(key) | Self::Ed25519OverSha256(key), _) => {
                key.accepts(message.as_bytes(), signature)
            }
            #[cfg(feature = "ecdsa")]
            (Self::Ecdsa(key), _) => key.accepts(message.as_bytes(), signature),
            #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
            _ => false,
        }
    }

    /// Gives nothing for a public key.
    pub(crate) fn sign(&self, message: &Hashed) -> Option<Vec<u8>> {
        match self {
            #[cfg(feature = "ed25519")]
            Self::Ed25519(key) | Self::Ed25519OverSha256(key) => key.sign(message.as_bytes()),
            #[cfg(feature = "ecdsa")]
            Self::Ecdsa(key) => key.sign(message.as_bytes()),
            _ => Some(message.as_bytes().to_vec()),
        }
    }

    #[inline]
    pub(crate) fn hash(&self, message: &Message<'_>) -> Hashed {
        // Nearly every sender's algorithm is spared the moves and dispatch of a `Hasher`.
        if let Self::HmacSha256(keyed) = self {
            let mut mac = keyed.clone();
            message.feed(&mut mac);
            return Hashed::HmacSha256(mac.finalize());
        }
        let mut hasher = self.hasher();
        message.feed(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn hash_bytes(&self, bytes: &[u8]) -> Hashed {
        self.hasher().chain(bytes).finish()
    }
}

impl Update for Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::HmacSha256(mac) => Update::update(mac, bytes),
            Self::HmacSha512(mac) => Update::update(mac, bytes),
            #[cfg(feature = "senders")]
            Self::HmacSha1(mac) => Update::update(mac, bytes),
            #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
            Self::Sha256(hash) => hash.update(bytes),
            #[cfg(feature = "ed25519")]
            Self::Whole(message) => message.extend_from_slice(bytes),
        }
    }
}

impl Hasher {
    #[inline]
    pub(crate) fn finish(self) -> Hashed {
        match self {
            Self::HmacSha256(mac) => Hashed::HmacSha256(mac.finalize()),
            Self::HmacSha512(mac) => Hashed::HmacSha512(mac.finalize()),
            #[cfg(feature = "senders")]
            Self::HmacSha1(mac) => Hashed::HmacSha1(mac.finalize()),
            #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
            Self::Sha256(hash) => Hashed::Sha256(sha2::Digest::finalize(hash).into()),
            #[cfg(feature = "ed25519")]
            Self::Whole(message) => Hashed::Whole(message),
        }
    }
}

impl Hashed {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::HmacSha256(tag) => tag.as_bytes(),
            Self::HmacSha512(tag) => tag.as_bytes(),
            #[cfg(feature = "senders")]
            Self::HmacSha1(tag) => tag.as_bytes(),
            #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
            Self::Sha256(hash) => hash,
            #[cfg(feature = "ed25519")]
            Self::Whole(message) => message,
        }
    }
}

fn keyed<M: KeyInit>(key: &[u8]) -> Result<M, ConfigError> {
    M::new_from_slice(key).map_err(|_| {
        ConfigError::new(
            ConfigErrorKind::MalformedKey,
            "HMAC refused the key's length",
        )
    })
}

#[inline]
fn equals<M: Mac>(tag: &CtOutput<M>, signature: &[u8]) -> bool {
    signature
        .try_into()
        .is_ok_and(|signature| CtOutput::new(signature) == *tag)
}
