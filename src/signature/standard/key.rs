//! The kinds of key that Standard Webhooks has.

use sha2::Sha256;

use crate::signature::{
    ConfigError, Key,
    key::{AsymmetricKey, KeyKind, Role},
    mac::MacKey,
    secret::{self, SECRET_PREFIX},
};

pub(super) const V1: &str = "v1,";

pub(crate) enum StandardKey {
    V1 {
        mac: MacKey<Sha256>,
        /// It may be a password, so nothing derived from it may be sent to an unauthenticated
        /// client.
        guessable: bool,
    },
    Asymmetric(Box<dyn AsymmetricKey>),
}

impl StandardKey {
    pub(super) fn new(key: &Key, role: Role) -> Result<Self, ConfigError> {
        Ok(match &key.kind {
            KeyKind::Text(text) => Self::V1 {
                mac: MacKey::new(&secret::decode(text, SECRET_PREFIX)?),
                // Without its prefix, a secret may be a password that happens to be base64.
                guessable: !secret::without_label(text).starts_with(SECRET_PREFIX),
            },
            KeyKind::Raw(bytes) => Self::V1 {
                mac: MacKey::new(secret::check_raw(bytes)?),
                guessable: true,
            },
            KeyKind::Asymmetric(read) => Self::Asymmetric(read(role)?),
        })
    }

    /// What its signatures start with.
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::V1 { .. } => V1,
            Self::Asymmetric(key) => key.label(),
        }
    }
}
