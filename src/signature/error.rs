//! Configuration and signing errors. A request that fails verification gets a
//! [`Rejection`](crate::Rejection) instead.

use std::{borrow::Cow, error::Error, fmt};

/// An error in a key or a scheme, found at set-up. Its message states the cause, and never contains
/// the secret.
///
/// ```
/// use tower_webhook::{Verifier, scheme::ConfigErrorKind};
///
/// let error = Verifier::new("").unwrap_err();
/// assert_eq!(error.kind(), ConfigErrorKind::EmptyKey);
/// assert_eq!(error.to_string(), "the key is empty; is its variable or file unset?");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    kind: ConfigErrorKind,
    cause: Cow<'static, str>,
    advice: Option<&'static str>,
}

/// The kind of a [`ConfigError`].
///
/// ```
/// use tower_webhook::{Verifier, scheme::ConfigErrorKind};
///
/// assert_eq!(Verifier::new("").unwrap_err().kind(), ConfigErrorKind::EmptyKey);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// There is no key, or the key is empty.
    EmptyKey,
    /// The key is too short or all zero, so anyone could sign with it.
    WeakKey,
    /// The key is not in the scheme's key format.
    MalformedKey,
    /// The key is of another kind than is needed: shared, public or private.
    WrongKindOfKey,
    /// The scheme's description is incomplete or unsafe.
    InvalidScheme,
    /// The public URL, endpoint id or verify token is missing or malformed.
    InvalidEndpoint,
    /// The operating system returned no random bytes for a new key.
    NoRandomness,
    /// A preset's setting, such as the account, is missing, malformed or unknown.
    InvalidSetting,
    /// The system has no root certificates for HTTPS.
    NoRootCertificates,
}

impl ConfigError {
    /// An error from a [`Sender`](super::Sender) of your own. Keep the key out of `cause`.
    pub fn new(kind: ConfigErrorKind, cause: impl Into<Cow<'static, str>>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            advice: None,
        }
    }

    /// Appends a hint about which API to call instead.
    pub(crate) fn advise(mut self, advice: &'static str) -> Self {
        self.advice = Some(advice);
        self
    }

    /// Says which of several keys is at fault.
    pub(crate) fn at_key(mut self, index: usize) -> Self {
        self.cause = format!("key at index {index}: {}", self.cause).into();
        self
    }

    /// Returns the kind of error, to match on.
    pub fn kind(&self) -> ConfigErrorKind {
        self.kind
    }

    /// Returns the message without any hint about this crate's API, for a tool whose users write no
    /// Rust.
    pub fn problem(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.advice.map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl Error for ConfigError {}

/// A delivery that cannot be signed so that a receiver would accept it.
///
/// ```
/// use tower_webhook::{Signer, scheme::SignErrorKind};
///
/// let signer = Signer::new(Signer::generate_secret()?)?;
/// let error = signer.sign("", std::time::SystemTime::now(), "{}").unwrap_err();
/// assert_eq!(error.kind(), SignErrorKind::InvalidId);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignError {
    kind: SignErrorKind,
    message: Cow<'static, str>,
}

/// The kind of a [`SignError`].
///
/// ```
/// use std::time::SystemTime;
/// use tower_webhook::{Signer, scheme::SignErrorKind};
///
/// let signer = Signer::new(Signer::generate_secret()?)?;
/// let error = signer.sign("", SystemTime::now(), "{}").unwrap_err();
/// assert_eq!(error.kind(), SignErrorKind::InvalidId);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignErrorKind {
    /// A receiver would refuse the id.
    InvalidId,
    /// The time is out of range for the scheme's format.
    InvalidTime,
    /// The method, URL or a header is not one that the sender could sign.
    InvalidRequest,
    /// The body is not in the format that the sender signs.
    InvalidBody,
    /// The signature goes in the URL or the body, which the method that was called cannot change.
    NeedsWholeRequest,
    /// The key cannot make the signature.
    InvalidKey,
}

pub(crate) fn cannot_sign() -> SignError {
    SignError::new(SignErrorKind::InvalidKey, "the key cannot sign")
}

impl SignError {
    /// An error from a sender of your own that can [`Sign`](super::Sign).
    pub fn new(kind: SignErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    /// Returns the kind of error, to match on.
    pub fn kind(&self) -> SignErrorKind {
        self.kind
    }
}

impl fmt::Display for SignError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for SignError {}
