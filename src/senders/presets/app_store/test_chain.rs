//! A chain shaped like Apple's under a root of one's own, so that a signer can make test deliveries.

use std::{error::Error, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use p256::{
    ecdsa::signature::Signer,
    pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey},
};
use p384::ecdsa::{DerSignature, SigningKey};
use x509_cert::{
    builder::{Builder, CertificateBuilder, profile::BuilderProfile},
    certificate::TbsCertificate,
    der::{
        Encode,
        asn1::{Null, UtcTime},
    },
    ext::{Extension, pkix::BasicConstraints},
    name::Name,
    spki::{ObjectIdentifier, SubjectPublicKeyInfo, SubjectPublicKeyInfoRef},
    time::{Time, Validity},
};

use super::chain::{INTERMEDIATE_MARKER, LEAF_MARKER};
use crate::{
    senders::{crypto::pem, summary::NewKeyPair},
    signature::{
        error::ConfigError,
        secret::{malformed, random_bytes},
    },
};

const ROOT: &str = "CN=Test root";
const INTERMEDIATE: &str = "CN=Test intermediate";
const LEAF: &str = "CN=Test leaf";

pub(super) struct TestChain {
    /// The leaf, the intermediate and the root, in base64.
    pub(super) certificates: [String; 3],
    leaf: p256::ecdsa::SigningKey,
}

impl TestChain {
    /// Issues a new intermediate and leaf with a root's private key.
    pub(super) fn under(root: &[u8]) -> Result<Self, ConfigError> {
        let (intermediate, leaf) = (random_bytes::<48>()?, random_bytes::<32>()?);
        let issue_all = || -> Result<Self, Box<dyn Error>> {
            let root = SigningKey::from_pkcs8_der(root)?;
            let intermediate = SigningKey::from_slice(&*intermediate)?;
            let leaf = p256::ecdsa::SigningKey::from_slice(&*leaf)?;
            let certificates = [
                issue(
                    LEAF,
                    leaf.verifying_key(),
                    Some(LEAF_MARKER),
                    INTERMEDIATE,
                    &intermediate,
                )?,
                issue(
                    INTERMEDIATE,
                    intermediate.verifying_key(),
                    Some(INTERMEDIATE_MARKER),
                    ROOT,
                    &root,
                )?,
                issue(ROOT, root.verifying_key(), None, ROOT, &root)?,
            ];
            Ok(Self {
                certificates: certificates.map(|der| BASE64_STANDARD.encode(der)),
                leaf,
            })
        };
        issue_all().map_err(|_| malformed("the key is not a test root's P-384 private key"))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        let signature: p256::ecdsa::Signature = self.leaf.sign(message);
        signature.to_vec()
    }
}

/// A test root's private key and its certificate.
pub(super) fn generate_root() -> NewKeyPair {
    let seed = random_bytes::<48>()?;
    let generate = || -> Result<_, Box<dyn Error>> {
        let key = SigningKey::from_slice(&*seed)?;
        let certificate = issue(ROOT, key.verifying_key(), None, ROOT, &key)?;
        Ok((
            pem::encode("PRIVATE KEY", key.to_pkcs8_der()?.as_bytes()),
            pem::encode("CERTIFICATE", &certificate),
        ))
    };
    generate().map_err(|_| malformed("the random bytes are no P-384 key; try again"))
}

/// A certificate that is valid at any time that a test may set.
fn issue(
    subject: &str,
    key: &impl EncodePublicKey,
    marker: Option<ObjectIdentifier>,
    issuer: &str,
    issuer_key: &SigningKey,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let validity = Validity::new(
        UtcTime::from_unix_duration(Duration::ZERO)?.into(),
        Time::INFINITY,
    );
    let names = Names {
        subject: subject.parse()?,
        issuer: issuer.parse()?,
    };
    let mut builder = CertificateBuilder::new(
        names,
        1u32.into(),
        validity,
        SubjectPublicKeyInfo::from_key(key)?,
    )?;
    builder.add_extension(&BasicConstraints {
        ca: subject != LEAF,
        path_len_constraint: None,
    })?;
    if let Some(marker) = marker {
        builder.add_extension((marker, false, &Null))?;
    }
    Ok(builder.build::<_, DerSignature>(issuer_key)?.to_der()?)
}

struct Names {
    subject: Name,
    issuer: Name,
}

impl BuilderProfile for Names {
    fn get_issuer(&self, _: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef<'_>,
        _: SubjectPublicKeyInfoRef<'_>,
        _: &TbsCertificate,
    ) -> x509_cert::builder::Result<Vec<Extension>> {
        Ok(Vec::new())
    }
}
