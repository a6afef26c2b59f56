//! Every algorithm behind one interface: sign a message, or check signatures of it.

use hmac::EagerHash;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::pair::PairKey;
use crate::{
    limits::MAX_PUBLIC_KEY_CHECKS,
    senders::template::Message,
    signature::{Match, Reason, Rejection, error::ConfigError, key::Role, mac::MacKey},
};

/// The algorithm that makes a signature.
///
/// ```
/// use tower_webhook::{Signer, scheme::{Algorithm, Encoding, Scheme}};
///
/// let scheme = Scheme::new("acme", "acme-signature", Encoding::Hex).algorithm(Algorithm::HmacSha512);
/// let headers = Signer::for_scheme(scheme, ["a secret"])?.sign("", std::time::UNIX_EPOCH, "{}")?;
/// assert_eq!(headers["acme-signature"].len(), 128);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// HMAC with SHA-256.
    HmacSha256,
    /// HMAC with SHA-512.
    HmacSha512,
    /// HMAC with SHA-1.
    HmacSha1,
    /// Ed25519, verified strictly.
    #[cfg(feature = "ed25519")]
    Ed25519,
    /// Ed25519 over the content's SHA-256, as in Standard Webhooks' `v2a`.
    #[cfg(feature = "ed25519")]
    Ed25519OverSha256,
    /// ECDSA on P-256 with SHA-256. Signatures and keys are DER.
    #[cfg(feature = "ecdsa")]
    EcdsaP256Sha256,
    /// RSA PKCS #1 v1.5 with SHA-256, and keys of at least 2,048 bits.
    #[cfg(feature = "rsa")]
    RsaSha256,
}

impl Algorithm {
    /// Whether the receiver holds a public key, not a secret that it shares with the sender.
    pub fn uses_public_key(self) -> bool {
        !matches!(self, Self::HmacSha256 | Self::HmacSha512 | Self::HmacSha1)
    }
}

/// A key, set up once for its algorithm. Each variant wipes its secret on drop.
pub(crate) enum PreparedKey {
    HmacSha256(MacKey<Sha256>),
    HmacSha512(MacKey<Sha512>),
    HmacSha1(MacKey<Sha1>),
    #[cfg_attr(
        not(any(feature = "ecdsa", feature = "ed25519", feature = "rsa")),
        expect(dead_code, reason = "each public-key algorithm has a feature")
    )]
    Pair {
        key: Box<dyn PairKey>,
        signs_sha256: bool,
    },
}

impl PreparedKey {
    pub(crate) fn new(algorithm: Algorithm, key: &[u8], role: Role) -> Result<Self, ConfigError> {
        let _ = role;
        Ok(match algorithm {
            Algorithm::HmacSha256 => Self::HmacSha256(MacKey::new(key)),
            Algorithm::HmacSha512 => Self::HmacSha512(MacKey::new(key)),
            Algorithm::HmacSha1 => Self::HmacSha1(MacKey::new(key)),
            #[cfg(feature = "ed25519")]
            Algorithm::Ed25519 | Algorithm::Ed25519OverSha256 => Self::Pair {
                key: Box::new(crate::signature::ed25519::Ed25519Key::new(key, role)?),
                signs_sha256: algorithm == Algorithm::Ed25519OverSha256,
            },
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256Sha256 => Self::Pair {
                key: Box::new(super::ecdsa::EcdsaKey::new(key, role)?),
                signs_sha256: true,
            },
            #[cfg(feature = "rsa")]
            Algorithm::RsaSha256 => Self::Pair {
                key: Box::new(super::rsa::RsaKey::new(key, role)?),
                signs_sha256: true,
            },
        })
    }

    /// Whether a check copies the message, as plain Ed25519 must.
    pub(crate) fn joins_message(&self) -> bool {
        matches!(self, Self::Pair { signs_sha256, .. } if !signs_sha256)
    }

    /// The message is hashed once for all signatures, and not at all if there are none.
    #[inline]
    pub(crate) async fn check(
        &self,
        message: &Message<'_>,
        signatures: &[impl AsRef<[u8]> + Sync],
    ) -> Result<Match, Rejection> {
        match self {
            _ if signatures.is_empty() => Err(Rejection::no_match()),
            Self::HmacSha256(mac) => check_mac(mac, message, signatures).await,
            Self::HmacSha512(mac) => check_mac(mac, message, signatures).await,
            Self::HmacSha1(mac) => check_mac(mac, message, signatures).await,
            Self::Pair { .. } if signatures.len() > MAX_PUBLIC_KEY_CHECKS => {
                let note = "there are too many public-key signatures";
                Err(Rejection::new(Reason::NoMatchingSignature, note))
            }
            Self::Pair { key, signs_sha256 } => {
                let signed = if *signs_sha256 {
                    let mut hash = Sha256::new();
                    message.for_each_chunk(|chunk| hash.update(chunk)).await;
                    hash.finalize().to_vec()
                } else {
                    message.parts().concat()
                };
                for signature in signatures {
                    if let Ok(matched) = key.verify(&signed, signature.as_ref()) {
                        return Ok(matched);
                    }
                    message.body.yield_now().await;
                }
                Err(Rejection::no_match())
            }
        }
    }

    /// [`check`](Self::check) for a MAC over a body that is too small to yield for, without the
    /// cost of its futures. Returns `None` for anything else.
    #[inline(always)]
    pub(crate) fn check_now(
        &self,
        message: &Message<'_>,
        signatures: &[impl AsRef<[u8]>],
    ) -> Option<Result<Match, Rejection>> {
        match self {
            _ if message.body.yields => None,
            Self::HmacSha256(mac) => Some(check_mac_now(mac, message, signatures)),
            Self::HmacSha1(mac) => Some(check_mac_now(mac, message, signatures)),
            Self::HmacSha512(mac) => Some(check_mac_now(mac, message, signatures)),
            Self::Pair { .. } => None,
        }
    }

    /// Returns `None` for a public key.
    pub(crate) fn sign(&self, message: &Message<'_>) -> Option<Vec<u8>> {
        match self {
            Self::HmacSha256(mac) => Some(mac.sign(&message.parts())),
            Self::HmacSha512(mac) => Some(mac.sign(&message.parts())),
            Self::HmacSha1(mac) => Some(mac.sign(&message.parts())),
            Self::Pair {
                key,
                signs_sha256: false,
            } => key.sign(&message.parts().concat()),
            Self::Pair { key, .. } => key.sign(
                &message
                    .parts()
                    .iter()
                    .fold(Sha256::new(), Sha256::chain_update)
                    .finalize(),
            ),
        }
    }
}

#[inline]
async fn check_mac(
    key: &MacKey<impl EagerHash>,
    message: &Message<'_>,
    signatures: &[impl AsRef<[u8]>],
) -> Result<Match, Rejection> {
    let mut mac = key.start();
    message.for_each_chunk(|chunk| mac.update(chunk)).await;
    Match::any(mac.finish(), signatures)
}

#[inline(always)]
fn check_mac_now(
    key: &MacKey<impl EagerHash>,
    message: &Message<'_>,
    signatures: &[impl AsRef<[u8]>],
) -> Result<Match, Rejection> {
    let mut mac = key.start();
    message.for_each_chunk_now(|chunk| mac.update(chunk));
    Match::any(mac.finish(), signatures)
}
