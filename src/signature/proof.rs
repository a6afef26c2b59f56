//! What a [`Sender`](super::Sender) returns: a [`Match`] for a valid signature, and a [`Proof`] of
//! what it covers.

use std::borrow::Cow;

use ctutils::CtEq;
use tinyvec::TinyVec;

use super::{Timestamp, rejection::Rejection};

/// Evidence that a signature matched a key. Only a comparison or a signature check makes one.
///
/// ```
/// use tower_webhook::scheme::Match;
///
/// assert!(Match::equal(b"expected", b"expected").is_ok());
/// assert!(Match::equal(b"expected", b"expect").is_err());
/// assert!(Match::equal(b"", b"").is_err());
/// ```
#[derive(Debug)]
pub struct Match(());

impl Match {
    /// Compares a MAC or a hash with the one in the request, at full length and in constant time.
    ///
    /// # Errors
    ///
    /// `no_matching_signature`, if they differ or are empty.
    #[inline]
    pub fn equal(expected: &[u8], offered: &[u8]) -> Result<Self, Rejection> {
        Self::any(expected, [offered])
    }

    /// Like [`equal`](Self::equal), for a request that lists several signatures.
    ///
    /// # Errors
    ///
    /// `no_matching_signature`, if none is equal.
    #[inline]
    pub fn any(
        expected: &[u8],
        offered: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self, Rejection> {
        let mut offered = offered.into_iter();
        match !expected.is_empty() && offered.any(|it| expected.ct_eq(it.as_ref()).to_bool()) {
            true => Ok(Self(())),
            false => Err(Rejection::no_match()),
        }
    }

    /// Takes the outcome of a library's public-key verification.
    ///
    /// # Errors
    ///
    /// `no_matching_signature`, if it failed.
    pub fn public_key<E>(outcome: Result<(), E>) -> Result<Self, Rejection> {
        outcome.map(Self).map_err(|_| Rejection::no_match())
    }
}

/// How much of a delivery its signature covers.
///
/// ```
/// # use tower_webhook::{Signer, Verifier, scheme::Coverage};
/// # let secret = Signer::generate_secret()?;
/// # let headers = Signer::new(&secret)?.sign("msg_1", std::time::SystemTime::now(), "{}")?;
/// let verified = Verifier::new(secret)?.verify(&headers, "{}")?;
/// assert_eq!(verified.coverage(), Coverage::Body);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every byte of the body.
    Body,
    /// Some fields of the body, which the scheme's documentation names. Trust no others.
    Fields,
    /// Only a checksum of the body. Whoever has seen one delivery can forge another body with the
    /// same checksum.
    Checksum,
    /// Only the caller's identity. Whoever has seen one delivery can send any body with its
    /// credential.
    Caller,
}

/// Holds a UUID, a ULID or a hex hash without an allocation. A copy, unlike a `HeaderValue`, does
/// not keep the connection's read buffer alive.
pub(crate) type Id = TinyVec<[u8; 64]>;

/// What a matching signature proves, as [`Sender::finish`](super::Sender::finish) reports it.
///
/// ```
/// # use tower_webhook::{scheme::*, *};
/// # struct Acme;
/// impl Sender for Acme {
/// #   type Key = Vec<u8>;
/// #   type Pending = ();
/// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
/// #   fn read_head(&self, _: &Head<'_>) -> Result<(), Rejection> { Ok(()) }
/// #   async fn check(&self, _: &(), key: &Vec<u8>, head: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> {
/// #       Match::equal(key, head.header(&http::header::AUTHORIZATION)?)
/// #   }
///     // This sender has a token and signs nothing, so its id is not signed either.
///     fn finish<'a>(&self, _: &'a (), head: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> {
///         let id = head.header(&http::HeaderName::from_static("acme-id"))?;
///         Ok(Proof::new(Coverage::Caller).unsigned_id(id.to_vec()))
///     }
///     // …
/// }
///
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["secret"])?;
/// let request = http::Request::post("/").header("authorization", "secret").header("acme-id", "7");
/// let verified = verifier.verify(request.body(())?.headers(), "{}")?;
/// assert_eq!((verified.id(), verified.id_is_signed()), (Some("7"), false));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Proof<'a> {
    /// Empty if there is none.
    pub(crate) id: Cow<'a, [u8]>,
    pub(crate) details: ProofDetails,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProofDetails {
    pub(crate) coverage: Coverage,
    pub(crate) id_is_signed: bool,
    pub(crate) time: Option<Timestamp>,
    pub(crate) time_is_signed: bool,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) query_is_signed: bool,
}

impl<'a> Proof<'a> {
    /// A proof with no id and no time.
    #[inline]
    pub fn new(coverage: Coverage) -> Self {
        let details = ProofDetails {
            coverage,
            id_is_signed: false,
            time: None,
            time_is_signed: false,
            expires: None,
            query_is_signed: false,
        };
        Self {
            id: Cow::Borrowed(&[]),
            details,
        }
    }

    /// Sets the delivery's id, if the signature covers it. It must stay the same on a retry.
    #[inline]
    #[must_use]
    pub fn signed_id(mut self, id: impl Into<Cow<'a, [u8]>>) -> Self {
        (self.id, self.details.id_is_signed) = (id.into(), true);
        self
    }

    /// Sets an id that the signature does not cover, so that a replay could change it.
    #[inline]
    #[must_use]
    pub fn unsigned_id(mut self, id: impl Into<Cow<'a, [u8]>>) -> Self {
        (self.id, self.details.id_is_signed) = (id.into(), false);
        self
    }

    /// Sets the signed timestamp. The delivery is refused unless that is within the tolerance.
    #[inline]
    #[must_use]
    pub fn signed_timestamp(mut self, time: Timestamp) -> Self {
        (self.details.time, self.details.time_is_signed) = (Some(time), true);
        self
    }

    /// Sets a timestamp that the signature does not cover. It is reported, and not checked.
    #[must_use]
    pub fn unsigned_timestamp(mut self, time: Timestamp) -> Self {
        (self.details.time, self.details.time_is_signed) = (Some(time), false);
        self
    }

    /// Sets the signed expiry, such as a JWT's `exp`. The delivery is then fresh until this time
    /// plus the tolerance, however long ago it was signed.
    #[must_use]
    pub fn expires(mut self, time: Timestamp) -> Self {
        self.details.expires = Some(time);
        self
    }

    /// Declares that the signature covers the request's whole query.
    #[must_use]
    pub fn signed_query(mut self) -> Self {
        self.details.query_is_signed = true;
        self
    }
}
