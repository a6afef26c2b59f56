//! The idempotency key under which a store keeps a delivery.

use std::{
    error::Error,
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
};

use sha2::{Digest, Sha256};

/// A delivery's idempotency key: a SHA-256 of its namespace, its tenant and its id.
///
/// It is displayed and parsed as 64 hex digits. Its 32 bytes are public because the [stored
/// format](crate::manual::format) fixes them.
///
/// ```
/// use tower_webhook::delivery::DeliveryKey;
///
/// let key = DeliveryKey::new("billing", None, "msg_1");
/// assert_ne!(key, DeliveryKey::new("billing", Some("acme"), "msg_1"));
/// assert_eq!(key.to_string().parse(), Ok(key));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeliveryKey(pub [u8; 32]);

impl DeliveryKey {
    /// Returns the key of a delivery whose id is signed, or comes from a `key_by` function.
    pub fn new(namespace: &str, tenant: Option<&str>, id: impl AsRef<[u8]>) -> Self {
        Self::from_digests(namespace, tenant, [Some(Sha256::digest(id).into()), None])
    }

    /// Returns the key of a delivery whose id is not signed. The body is part of it, so that a
    /// replayed body cannot take another event's id.
    pub fn with_body(
        namespace: &str,
        tenant: Option<&str>,
        id: impl AsRef<[u8]>,
        body: &[u8],
    ) -> Self {
        let digests = [id.as_ref(), body].map(|part| Some(Sha256::digest(part).into()));
        Self::from_digests(namespace, tenant, digests)
    }

    /// Returns the key of a delivery whose [`EventKey`](crate::scheme::EventKey) is its body.
    ///
    /// Here and in [`with_body`](Self::with_body), `body` is the
    /// [stable part](crate::Verified::stable_body), which for most senders is all of it.
    pub fn from_body(namespace: &str, tenant: Option<&str>, body: &[u8]) -> Self {
        Self::from_digests(namespace, tenant, [None, Some(Sha256::digest(body).into())])
    }

    /// Each part is length-prefixed or marked as absent, so that the encoding is unambiguous.
    pub(super) fn from_digests(
        namespace: &str,
        tenant: Option<&str>,
        [id, body]: [Option<[u8; 32]>; 2],
    ) -> Self {
        let mut hash = Sha256::new();
        for part in [
            Some(namespace.as_bytes()),
            tenant.map(str::as_bytes),
            id.as_ref().map(|digest| &digest[..]),
            body.as_ref().map(|digest| &digest[..]),
        ] {
            hash.update([u8::from(part.is_some())]);
            if let Some(part) = part {
                hash.update((part.len() as u64).to_be_bytes());
                hash.update(part);
            }
        }
        Self(hash.finalize().into())
    }
}

/// A key is a hash already, so a map need not hash all of it again.
impl Hash for DeliveryKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0[..8]);
    }
}

impl fmt::Display for DeliveryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&const_hex::encode(self.0))
    }
}

impl fmt::Debug for DeliveryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeliveryKey({self})")
    }
}

impl FromStr for DeliveryKey {
    type Err = ParseDeliveryKeyError;

    fn from_str(text: &str) -> Result<Self, ParseDeliveryKeyError> {
        const_hex::decode_to_array(text)
            .map(Self)
            .map_err(|_| ParseDeliveryKeyError)
    }
}

/// The error returned when parsing a [`DeliveryKey`] fails.
///
/// ```
/// use tower_webhook::delivery::DeliveryKey;
///
/// let error = "msg_1".parse::<DeliveryKey>().unwrap_err();
/// assert_eq!(error.to_string(), "a key is 64 hex digits");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseDeliveryKeyError;

impl fmt::Display for ParseDeliveryKeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key is 64 hex digits")
    }
}

impl Error for ParseDeliveryKeyError {}
