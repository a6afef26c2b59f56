//! [`Sign`]: what a sender adds to [`Sender`] so that a signer can use it.

use std::{fmt, sync::Arc, time::SystemTime};

use http::{HeaderMap, Method, Uri};

use super::{ConfigError, Head, Key, Sender, SignError, key::read_each};

/// How a [`Sender`]'s deliveries are signed, for tests of a handler or for sending them.
/// [`Scheme::from_signing_sender`](super::Scheme::from_signing_sender) turns it into a scheme.
///
/// ```
/// # use tower_webhook::{scheme::*, *};
/// # struct Acme;
/// # impl Sender for Acme {
/// #   type Key = Vec<u8>;
/// #   type Pending = ();
/// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
/// #   fn read_head(&self, _: &Head<'_>) -> Result<(), Rejection> { Ok(()) }
/// #   async fn check(&self, _: &(), key: &Vec<u8>, head: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> {
/// #       Match::equal(key, head.header(&http::header::AUTHORIZATION)?)
/// #   }
/// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
/// # }
/// // This sender presents a token.
/// impl Sign for Acme {
///     type SigningKey = http::HeaderValue;
///
///     fn read_signing_key(&self, key: &Key) -> Result<Self::SigningKey, ConfigError> {
///         let malformed = |_| ConfigError::new(ConfigErrorKind::MalformedKey, "the token has a line break");
///         key.expose_text()?.parse().map_err(malformed)
///     }
///
///     fn sign(&self, keys: &[Self::SigningKey], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
///         request.headers.insert("authorization", keys[0].clone());
///         Ok(None)
///     }
/// }
///
/// let scheme = Scheme::from_signing_sender("acme", Acme);
/// let headers = Signer::for_scheme(scheme.clone(), ["token"])?.sign("", std::time::UNIX_EPOCH, "{}")?;
/// assert!(Verifier::for_scheme(scheme, ["token"])?.verify(&headers, "{}").is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Sign: Sender {
    /// A secret or a private key that is ready for use.
    type SigningKey: Send + Sync + 'static;

    /// Parses a key, which is never empty.
    ///
    /// # Errors
    ///
    /// If the key is malformed, weak or of the wrong kind. The message must not quote it.
    fn read_signing_key(&self, key: &Key) -> Result<Self::SigningKey, ConfigError>;

    /// Adds the signature to `request`, or returns a new body if that is where it goes. `keys` is
    /// newest first, and never empty.
    ///
    /// # Errors
    ///
    /// If a receiver would refuse the delivery.
    fn sign(
        &self,
        keys: &[Self::SigningKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError>;
}

/// A delivery that is about to be signed. See [`Sign`] for an example.
#[non_exhaustive]
pub struct Outgoing<'a> {
    /// The request's headers.
    pub headers: &'a mut HeaderMap,
    /// The request's method.
    pub method: &'a Method,
    /// The request's URI, or `None` for [`Signer::sign`](crate::Signer::sign), which has none.
    pub uri: Option<&'a mut Uri>,
    /// The delivery's id.
    pub id: &'a str,
    /// The time of this attempt.
    pub time: SystemTime,
    /// The event.
    pub body: &'a [u8],
}

/// [`SigningKeysOf`] any sender, so that `Signer` needs no type parameter.
pub(crate) trait SigningKeys: Send + Sync {
    /// The same sender with other keys.
    fn with_keys(&self, keys: &[Key]) -> Result<Arc<dyn SigningKeys>, ConfigError>;
    fn sign(&self, request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError>;
    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]>;
}

struct SigningKeysOf<S: Sign>(Arc<S>, Vec<S::SigningKey>);

pub(super) fn without_keys(sender: Arc<impl Sign>) -> Arc<dyn SigningKeys> {
    Arc::new(SigningKeysOf(sender, Vec::new()))
}

impl<S: Sign> SigningKeys for SigningKeysOf<S> {
    fn with_keys(&self, keys: &[Key]) -> Result<Arc<dyn SigningKeys>, ConfigError> {
        let keys = read_each(keys, |key| self.0.read_signing_key(key))?;
        Ok(Arc::new(Self(self.0.clone(), keys)))
    }

    fn sign(&self, request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        self.0.sign(&self.1, request)
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        self.0.claimed_id(head)
    }
}

impl fmt::Debug for Outgoing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").finish_non_exhaustive()
    }
}
