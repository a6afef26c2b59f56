use std::{borrow::Cow, error::Error, fmt};

/// A mistake in a key or a scheme, found at set-up. It names the cause and never the secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    kind: ConfigErrorKind,
    message: Cow<'static, str>,
}

/// What a [`ConfigError`](crate::ConfigError) is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// There is no key, or the key is empty.
    EmptyKey,
    /// The key is too short or all zero, so anyone could sign with it.
    WeakKey,
    /// The key is not written the way that the scheme writes its keys.
    MalformedKey,
    /// The key is of another kind than is needed: shared, public or private.
    WrongKindOfKey,
    /// The scheme's description is incomplete or unsafe.
    InvalidScheme,
    /// The public URL, endpoint id or verify token is missing or malformed.
    InvalidEndpoint,
    /// The operating system gave no random bytes for a new key.
    NoRandomness,
}

impl ConfigError {
    pub(crate) fn new(kind: ConfigErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    /// Says which of several keys is at fault.
    pub(crate) fn at_key(self, index: usize) -> Self {
        Self::new(self.kind, format!("key at index {index}: {}", self.message))
    }

    /// What the error is about.
    pub fn kind(&self) -> ConfigErrorKind {
        self.kind
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ConfigError {}
