//! RSA PKCS #1 v1.5.

use rsa::{
    BoxedUint, PrivateKey, PublicKey,
    pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey},
    pkcs8::{AssociatedOid, DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey},
    traits::PublicKeyParts,
};
use sha2::{Digest, Sha256};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

use super::{pair::PairKey, pem};
use crate::signature::{
    ConfigErrorKind, Match, Rejection,
    error::ConfigError,
    key::{Key, Role},
    secret::{KeyBytes, malformed},
};

const MIN_BITS: u32 = 2048;

pub(crate) struct RsaKey {
    pub(crate) public: PublicKey,
    private: Option<PrivateKey>,
}

impl RsaKey {
    pub(crate) fn private(key: &Key) -> Result<Self, ConfigError> {
        Self::new(&pem::first_block(key)?, Role::Sign)
    }

    pub(crate) fn all_public(key: &Key) -> Result<Vec<Self>, ConfigError> {
        let blocks = without_issuers(pem::blocks(key)?);
        blocks
            .iter()
            .map(|der| Self::new(der, Role::Verify))
            .collect()
    }

    /// Parses a DER key or certificate. A certificate is not validated: it is trusted because the
    /// user supplied it, or because it was fetched from the sender over HTTPS.
    pub(crate) fn new(der: &[u8], role: Role) -> Result<Self, ConfigError> {
        let private = PrivateKey::from_pkcs8_der(der)
            .ok()
            .or_else(|| PrivateKey::from_pkcs1_der(der).ok());
        let in_certificate = || {
            Certificate::from_der(der)
                .ok()?
                .tbs_certificate()
                .subject_public_key_info()
                .to_der()
                .ok()
        };
        let public =
            PublicKey::from_public_key_der(in_certificate().as_deref().unwrap_or(der)).ok();
        let wrong_kind =
            |message: &'static str| Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, message));
        match (
            role,
            public.or_else(|| PublicKey::from_pkcs1_der(der).ok()),
            private,
        ) {
            (Role::Verify, Some(public), _) => Self::checked(public, None),
            (Role::Sign, _, Some(private)) => Self::checked(private.to_public_key(), Some(private)),
            (Role::Verify, _, Some(_)) => {
                wrong_kind("a private key was given where a public key belongs")
            }
            (Role::Sign, Some(_), _) => {
                wrong_kind("a public key was given where a private key belongs")
            }
            _ => Err(malformed(
                "the key is not an RSA key or a certificate of one; was it cut off?",
            )),
        }
    }

    /// From a JWK's `n` and `e`.
    pub(crate) fn from_components(modulus: &[u8], exponent: &[u8]) -> Result<Self, ConfigError> {
        let [modulus, exponent] = [modulus, exponent].map(BoxedUint::from_be_slice_vartime);
        Self::checked(
            PublicKey::new(modulus, exponent)
                .map_err(|_| malformed("the JWK is not an RSA key"))?,
            None,
        )
    }

    fn checked(public: PublicKey, private: Option<PrivateKey>) -> Result<Self, ConfigError> {
        if public.n().bit_width() < MIN_BITS {
            let message = "the RSA key has under 2,048 bits";
            return Err(ConfigError::new(ConfigErrorKind::WeakKey, message));
        }
        Ok(Self { public, private })
    }

    pub(crate) fn verify_hash<D: Digest + AssociatedOid>(
        &self,
        hash: &[u8],
        signature: &[u8],
    ) -> Result<Match, Rejection> {
        Match::public_key(self.public.pkcs1v15_verify_prehash::<D>(hash, signature))
    }

    /// Returns `None` for a public key.
    pub(crate) fn sign_hash<D: Digest + AssociatedOid>(&self, hash: &[u8]) -> Option<Vec<u8>> {
        self.private.as_ref()?.pkcs1v15_sign_prehash::<D>(hash).ok()
    }
}

impl PairKey for RsaKey {
    fn verify(&self, hash: &[u8], signature: &[u8]) -> Result<Match, Rejection> {
        self.verify_hash::<Sha256>(hash, signature)
    }

    fn sign(&self, hash: &[u8]) -> Option<Vec<u8>> {
        self.sign_hash::<Sha256>(hash)
    }
}

/// Drops the authorities from a chain such as PayPal's, since their keys are not the sender's.
pub(crate) fn without_issuers(mut blocks: Vec<KeyBytes>) -> Vec<KeyBytes> {
    let names = |der: &KeyBytes| {
        let certificate = Certificate::from_der(der).ok()?;
        let fields = certificate.tbs_certificate();
        Some((fields.subject().clone(), fields.issuer().clone()))
    };
    let issued: Vec<_> = (blocks.iter().filter_map(names))
        .filter(|(subject, issuer)| subject != issuer)
        .collect();
    blocks.retain(|der| {
        names(der).is_none_or(|(subject, _)| issued.iter().all(|(_, issuer)| *issuer != subject))
    });
    blocks
}

/// A new private key and its public key, as [`RsaKey::new`] reads them.
pub(crate) fn generate() -> Result<(KeyBytes, Vec<u8>), ConfigError> {
    let pair = || {
        let private = PrivateKey::new(&mut getrandom::SysRng, MIN_BITS as usize).ok()?;
        let public = private.as_public_key().to_public_key_der().ok()?;
        Some((private.to_pkcs8_der().ok()?.to_bytes(), public.into_vec()))
    };
    pair().ok_or_else(|| {
        ConfigError::new(
            ConfigErrorKind::NoRandomness,
            "no random bytes for an RSA key",
        )
    })
}
