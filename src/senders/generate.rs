//! Generates keys in the format of a preset or a described scheme.

use crate::{
    signature::{
        Scheme,
        error::ConfigError,
        secret::{SECRET_PREFIX, random_bytes},
    },
    signer::Signer,
};

impl Signer {
    /// Generates a shared secret in `scheme`'s key format.
    ///
    /// ```
    /// use tower_webhook::{Signer, Verifier, senders};
    ///
    /// let secret = Signer::generate_secret_for(&senders::github())?;
    /// let verifier = Verifier::for_scheme(senders::github(), [secret])?;
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the operating system returns no random bytes.
    pub fn generate_secret_for(scheme: &Scheme) -> Result<String, ConfigError> {
        let secret = scheme
            .summary()
            .key_format
            .write(&*random_bytes::<32>()?, SECRET_PREFIX);
        Ok(
            match scheme.summary().signature_prefix == super::presets::BASIC {
                true => format!("user:{secret}"),
                false => secret,
            },
        )
    }
}

/// A private key and its public key, or `None` for a scheme with a shared secret.
#[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
pub(crate) fn key_pair(scheme: &Scheme) -> Result<Option<(String, String)>, ConfigError> {
    use super::{crypto::algorithm::Algorithm, summary::Summary};
    use crate::signature::secret::{PRIVATE_PREFIX, PUBLIC_PREFIX};

    let Summary {
        algorithm,
        key_format,
        generate_key_pair,
        ..
    } = scheme.summary();
    if let Some(generate) = generate_key_pair {
        return generate().map(Some);
    }
    let (private, public) = match algorithm {
        #[cfg(feature = "ed25519")]
        Algorithm::Ed25519 | Algorithm::Ed25519OverSha256 => crate::signature::ed25519::generate()?,
        #[cfg(feature = "ecdsa")]
        Algorithm::EcdsaP256Sha256 => super::crypto::ecdsa::generate()?,
        #[cfg(feature = "rsa")]
        Algorithm::RsaSha256 => super::crypto::rsa::generate()?,
        _ => return Ok(None),
    };
    Ok(Some((
        key_format.write(&private, PRIVATE_PREFIX),
        key_format.write(&public, PUBLIC_PREFIX),
    )))
}
