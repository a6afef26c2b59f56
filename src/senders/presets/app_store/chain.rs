//! Apple's chain: a P-256 leaf, a P-384 intermediate and a configured root. `webpki` checks the path.

use std::{
    ops::RangeInclusive,
    sync::{PoisonError, RwLock},
    time::{Duration, UNIX_EPOCH},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use p256::{
    ecdsa::{VerifyingKey, signature::Verifier},
    pkcs8::DecodePublicKey,
};
use rustls_pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
    TrustAnchor, UnixTime, alg_id,
};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter};
use x509_cert::{Certificate, der::Decode, spki::ObjectIdentifier};

use crate::signature::{Reason, Rejection, Timestamp, error::ConfigError, secret::malformed};

/// The root also issues other certificates, such as developers'. These mark the App Store's own.
pub(super) const LEAF_MARKER: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.11.1");
pub(super) const INTERMEDIATE_MARKER: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.2.1");

/// Apple uses one or two leaves at a time. Only a chain that has passed is kept, so an attacker
/// cannot evict one.
const CACHED_CHAINS: usize = 16;

pub(super) struct Root {
    anchor: TrustAnchor<'static>,
    passed: RwLock<Vec<Passed>>,
}

struct Passed {
    chain: [String; 2],
    key: VerifyingKey,
    /// When both certificates are valid, since the Unix epoch.
    validity: RangeInclusive<Duration>,
}

impl Root {
    pub(super) fn new(der: &[u8]) -> Result<Self, ConfigError> {
        let certificate = CertificateDer::from(der);
        let anchor = webpki::anchor_from_trusted_cert(&certificate);
        Ok(Self {
            anchor: anchor
                .map_err(|_| malformed("the key is not a root certificate"))?
                .to_owned(),
            passed: RwLock::default(),
        })
    }

    /// The leaf's key, if the chain leads to this root and was valid at `time`.
    pub(super) fn leaf_key(
        &self,
        chain: &[String; 2],
        time: Timestamp,
    ) -> Result<VerifyingKey, Rejection> {
        let untrusted = || {
            Rejection::new(
                Reason::NoMatchingSignature,
                "the certificates are not the App Store's under this root, or had expired",
            )
        };
        let time = time
            .to_system_time()
            .and_then(|it| it.duration_since(UNIX_EPOCH).ok())
            .ok_or_else(untrusted)?;
        let known = self.passed.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(passed) = known.iter().find(|passed| passed.chain == *chain) {
            return passed
                .validity
                .contains(&Duration::from_secs(time.as_secs()))
                .then_some(passed.key)
                .ok_or_else(untrusted);
        }
        drop(known);

        let passed = self.check(chain, time).ok_or_else(untrusted)?;
        let (key, mut known) = (
            passed.key,
            self.passed.write().unwrap_or_else(PoisonError::into_inner),
        );
        known.retain(|other| other.key != key);
        known.insert(0, passed);
        known.truncate(CACHED_CHAINS);
        Ok(key)
    }

    fn check(&self, chain: &[String; 2], time: Duration) -> Option<Passed> {
        let [leaf, intermediate] = chain
            .each_ref()
            .map(|text| BASE64_STANDARD.decode(text).ok().map(CertificateDer::from));
        let (leaf, intermediates) = (leaf?, [intermediate?]);
        let (end_entity, anchors) = (
            EndEntityCert::try_from(&leaf).ok()?,
            std::slice::from_ref(&self.anchor),
        );
        let time = UnixTime::since_unix_epoch(time);
        let path = end_entity
            .verify_for_usage(
                &[&P384Sha384],
                anchors,
                &intermediates,
                time,
                AnyUsage,
                None,
                None,
            )
            .ok()?;
        // A leaf that the root signed itself would leave the intermediate unchecked.
        path.intermediate_certificates().next()?;

        let [leaf_validity, intermediate_validity] = [
            (&leaf, LEAF_MARKER),
            (&intermediates[0], INTERMEDIATE_MARKER),
        ]
        .map(|(der, marker)| {
            let certificate = Certificate::from_der(der).ok()?;
            certificate
                .tbs_certificate()
                .extensions()?
                .iter()
                .find(|it| it.extn_id == marker)?;
            let validity = certificate.tbs_certificate().validity();
            Some((
                validity.not_before.to_unix_duration(),
                validity.not_after.to_unix_duration(),
            ))
        });
        let ((leaf_start, leaf_end), (start, end)) = leaf_validity.zip(intermediate_validity)?;
        Some(Passed {
            chain: chain.clone(),
            key: VerifyingKey::from_public_key_der(&end_entity.subject_public_key_info()).ok()?,
            validity: leaf_start.max(start)..=leaf_end.min(end),
        })
    }
}

/// Accepts any extended key usage, since Apple marks its certificates with the extensions above.
struct AnyUsage;

impl ExtendedKeyUsageValidator for AnyUsage {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}

#[derive(Debug)]
struct P384Sha384;

impl SignatureVerificationAlgorithm for P384Sha384 {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = p384::ecdsa::VerifyingKey::from_sec1_bytes(key).map_err(|_| InvalidSignature)?;
        let signature =
            p384::ecdsa::Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify(message, &signature)
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P384
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_SHA384
    }
}
