//! [`Key`]: a secret or public key as the user supplies it, before a scheme parses it.

use std::{fmt, sync::Arc};

use zeroize::Zeroizing;

use super::{BoxFuture, ConfigError, ConfigErrorKind, Match, Payload, Rejection, secret};

/// A secret or key as the sender shows it. Any string converts into one.
///
/// It is checked when it is given to a [`Verifier`](crate::Verifier) or a
/// [`Signer`](crate::Signer), never printed, and wiped on drop.
///
/// ```
/// use std::time::SystemTime;
/// use tower_webhook::{Key, Signer, Verifier};
///
/// let new = Key::new("whsec_4YWiO+F83kohh/SGNr2zcgChkpVJ65ySVeV23Qabr2A=").named("2027");
/// let old = Key::new("whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=").named("2026");
/// let verifier = Verifier::with_keys([new, old.clone()])?;
///
/// let headers = Signer::new(old)?.sign("msg_1", SystemTime::now(), "{}")?;
/// assert_eq!(verifier.verify(&headers, "{}")?.key_name(), Some("2026"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Key {
    pub(crate) kind: KeyKind,
    pub(crate) name: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) enum KeyKind {
    Text(Zeroizing<String>),
    Raw(Zeroizing<Vec<u8>>),
    #[cfg_attr(
        not(feature = "ed25519"),
        expect(dead_code, reason = "that feature makes them")
    )]
    Asymmetric(Arc<ReadAsymmetric>),
}

type ReadAsymmetric = dyn Fn(Role) -> Result<Box<dyn AsymmetricKey>, ConfigError> + Send + Sync;

/// What a key is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Verify,
    Sign,
}

/// A key for one of Standard Webhooks' public-key versions. `start` is `{id}.{timestamp}.`.
pub(crate) trait AsymmetricKey: Send + Sync {
    /// What its signatures start with, such as `v2a,`.
    fn label(&self) -> &'static str;
    fn check<'a>(
        &'a self,
        start: &'a [u8],
        body: Payload<'a>,
        signatures: Vec<Vec<u8>>,
    ) -> BoxFuture<'a, Result<Match, Rejection>>;
    /// Returns `None` for a public key.
    fn sign(&self, start: &[u8], body: &[u8]) -> Option<Vec<u8>>;
    /// The key for endpoint challenges, if the version has them.
    fn endpoint_key(&self) -> Option<Vec<u8>>;
}

impl Key {
    /// A key in the scheme's own format: `whsec_…` for Standard Webhooks.
    ///
    /// Whitespace around it and a byte-order mark, which files add, are dropped.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self::of(KeyKind::Text(trimmed(text.as_ref()).to_owned().into()))
    }

    /// An HMAC key's exact bytes, neither trimmed nor decoded. For a sender whose keys are PEM, it is the
    /// bytes of a PEM or DER file, such as a `.cer`.
    ///
    /// An HMAC key may be a person's password, so an endpoint challenge is answered with it only once the
    /// request is verified.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::of(KeyKind::Raw(bytes.as_ref().to_vec().into()))
    }

    pub(crate) fn of(kind: KeyKind) -> Self {
        Self { kind, name: None }
    }

    /// Names the key, for [`Verified::key_name`](crate::Verified::key_name).
    #[must_use]
    pub fn named(mut self, name: impl AsRef<str>) -> Self {
        self.name = Some(name.as_ref().into());
        self
    }

    /// The key's bytes, for an HMAC in [`Sender::read_key`](super::Sender::read_key): those of
    /// [`Key::raw`], or the text of [`Key::new`].
    ///
    /// # Errors
    ///
    /// If the key is one of Standard Webhooks' public-key kinds.
    pub fn expose_bytes(&self) -> Result<&[u8], ConfigError> {
        match &self.kind {
            KeyKind::Raw(bytes) => Ok(bytes),
            _ => self.expose_text().map(str::as_bytes),
        }
    }

    /// The key's text, for [`Sender::read_key`](super::Sender::read_key).
    ///
    /// # Errors
    ///
    /// If the key was not made from text with [`Key::new`].
    pub fn expose_text(&self) -> Result<&str, ConfigError> {
        let message = "v1a and v2a keys are for Standard Webhooks, and this is another scheme";
        match &self.kind {
            KeyKind::Text(text) => Ok(text),
            KeyKind::Raw(_) => Err(raw_key_refused()),
            KeyKind::Asymmetric(_) => {
                Err(ConfigError::new(ConfigErrorKind::WrongKindOfKey, message))
            }
        }
    }
}

pub(crate) fn raw_key_refused() -> ConfigError {
    let message = "these bytes could only be an HMAC key, and this scheme takes another kind";
    ConfigError::new(ConfigErrorKind::WrongKindOfKey, message)
}

/// Trims whitespace and a byte-order mark, which files and copying add around a secret or a
/// setting.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Whether `text` is `${NAME}`, `$(NAME)`, `{{ name }}`, `$UPPER_CASE` or `%UPPER_CASE%`. As a key, anyone
/// could guess it.
pub(crate) fn is_variable(text: &str) -> bool {
    let is_upper_case = |name: &[u8]| {
        let is_allowed = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        name.first().is_some_and(u8::is_ascii_uppercase) && name.iter().all(is_allowed)
    };
    match text.as_bytes() {
        [b'$' | b'{', b'{', .., b'}'] | [b'$', b'(', .., b')'] => true,
        [b'$', name @ ..] | [b'%', name @ .., b'%'] => is_upper_case(name),
        _ => false,
    }
}

/// Reads each key of a list. An empty list or key is refused here, so that no sender can accept one:
/// an unset variable is the commonest way for a receiver to let everyone in.
pub(crate) fn read_each<T>(
    keys: &[Key],
    read: impl Fn(&Key) -> Result<T, ConfigError>,
) -> Result<Vec<T>, ConfigError> {
    if keys.is_empty() {
        let message = "the list of keys is empty";
        return Err(ConfigError::new(ConfigErrorKind::EmptyKey, message));
    }
    let read = |(index, key): (usize, &Key)| {
        let outcome = match &key.kind {
            KeyKind::Text(text) if text.is_empty() => Err(secret::empty()),
            KeyKind::Raw(bytes) if bytes.is_empty() => Err(secret::empty()),
            KeyKind::Text(text) if is_variable(text) => Err(secret::malformed(
                "the key is a variable's name that nothing has replaced with its value",
            )
            .advise("use Key::raw if this really is the key")),
            _ => read(key),
        };
        outcome.map_err(|error| match keys.len() {
            1 => error,
            _ => error.at_key(index),
        })
    };
    keys.iter().enumerate().map(read).collect()
}

impl<T: AsRef<str>> From<T> for Key {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
