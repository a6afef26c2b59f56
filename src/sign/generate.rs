//! New keys, from the operating system's random bytes.

use zeroize::Zeroizing;

use super::signer::Signer;
use crate::scheme::{ConfigErrorKind, KeyFormat, error::ConfigError, key_format::SECRET_PREFIX};

impl Signer {
    /// A new `whsec_…` secret of 32 random bytes. It also serves schemes whose keys are text.
    ///
    /// # Errors
    ///
    /// If the operating system gives no random bytes.
    pub fn generate_secret() -> Result<String, ConfigError> {
        Ok(KeyFormat::Standard.write(&*random_bytes::<32>()?, SECRET_PREFIX))
    }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<Zeroizing<[u8; N]>, ConfigError> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|error| {
        ConfigError::new(
            ConfigErrorKind::NoRandomness,
            format!("no random bytes: {error}"),
        )
    })?;
    Ok(bytes)
}
