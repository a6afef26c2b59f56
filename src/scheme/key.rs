use std::{fmt, sync::Arc};

use zeroize::Zeroizing;

/// A secret or key as the sender shows it. Any string converts into one.
///
/// It is checked when it is given to a [`Verifier`](crate::Verifier) or a
/// [`Signer`](crate::Signer), never printed, and wiped on drop.
///
/// ```
/// use tower_webhook::{Key, Verifier};
///
/// let verifier = Verifier::with_keys([
///     Key::new("whsec_4YWiO+F83kohh/SGNr2zcgChkpVJ65ySVeV23Qabr2A=").named("2027"),
///     Key::new("whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=").named("2026"),
/// ])?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Key {
    pub(crate) form: Form,
    pub(crate) name: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) enum Form {
    Text(Zeroizing<String>),
    Raw(Zeroizing<Vec<u8>>),
    #[cfg(feature = "ed25519")]
    V1a(Zeroizing<String>),
    #[cfg(feature = "ed25519")]
    V2a {
        key: Zeroizing<String>,
        endpoint_id: String,
    },
}

/// Which end of a delivery holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Verify,
    Sign,
}

impl Key {
    /// A key in the scheme's own notation: `whsec_…` for Standard Webhooks.
    ///
    /// Whitespace around it and a byte-order mark, which files add, are dropped.
    pub fn new(text: impl AsRef<str>) -> Self {
        Form::Text(clean(text.as_ref())).unnamed()
    }

    /// An HMAC key's exact bytes, neither trimmed nor decoded.
    ///
    /// It may be a person's password, so an endpoint challenge is answered with it only once the
    /// request is verified.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Form::Raw(bytes.as_ref().to_vec().into()).unnamed()
    }

    /// A Standard Webhooks `v2a` key: `whpk_…` to verify, `whsk_…` to sign.
    ///
    /// The endpoint id is signed with each delivery. Take it from the sender's settings, never
    /// from a request. Needs the feature `ed25519`.
    #[cfg(feature = "ed25519")]
    pub fn v2a(key: impl AsRef<str>, endpoint_id: impl AsRef<str>) -> Self {
        let endpoint_id = clean(endpoint_id.as_ref()).to_string();
        Form::V2a {
            key: clean(key.as_ref()),
            endpoint_id,
        }
        .unnamed()
    }

    /// A Standard Webhooks `v1a` key, which Svix uses: `whpk_…` to verify, `whsk_…` to sign.
    ///
    /// Needs the feature `ed25519`.
    #[cfg(feature = "ed25519")]
    pub fn v1a(key: impl AsRef<str>) -> Self {
        Form::V1a(clean(key.as_ref())).unnamed()
    }

    /// Names the key, for [`Verified::key_name`](crate::Verified::key_name).
    #[must_use]
    pub fn named(mut self, name: impl AsRef<str>) -> Self {
        self.name = Some(name.as_ref().into());
        self
    }
}

pub(crate) fn clean(text: &str) -> Zeroizing<String> {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    text.trim_matches(is_padding).to_owned().into()
}

impl Form {
    fn unnamed(self) -> Key {
        Key {
            form: self,
            name: None,
        }
    }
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
