//! [`Head`]: the parts of a request that a sender can check before the body arrives.

use std::fmt;

use http::{HeaderMap, HeaderName, Method, Uri, request::Parts};

use super::{Timestamp, headers::HeaderLines, rejection::Rejection, time::Window};

/// A request's headers, method and URI, with its time of arrival. None of it is verified yet.
///
/// ```
/// # use tower_webhook::{scheme::*, *};
/// # struct Acme;
/// impl Sender for Acme {
/// #   type Key = Vec<u8>;
/// #   type Pending = ();
/// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
/// #   async fn check(&self, _: &(), key: &Vec<u8>, head: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> {
/// #       Match::equal(key, head.header(&http::header::AUTHORIZATION)?)
/// #   }
/// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
///     fn read_head(&self, head: &Head<'_>) -> Result<(), Rejection> {
///         let name = http::HeaderName::from_static("acme-time");
///         let seconds = str::from_utf8(head.header(&name)?).ok().and_then(|it| it.parse().ok());
///         let invalid = || Rejection::for_header(Reason::InvalidTimestamp, &name, "is not a number");
///         head.check_timestamp(Timestamp::from_seconds(seconds.ok_or_else(invalid)?))
///     }
///     // …
/// }
///
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["secret"])?;
/// let request = http::Request::post("/").header("acme-time", "1").body(())?;
/// let rejection = verifier.verify(request.headers(), "{}").unwrap_err();
/// assert_eq!(rejection.reason(), Reason::TimestampTooOld);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub(crate) headers: &'a HeaderMap,
    pub(crate) target: Option<(&'a Method, &'a Uri)>,
    pub(crate) window: Window,
}

impl<'a> Head<'a> {
    #[inline]
    pub(crate) fn of(request: &'a Parts, window: Window) -> Self {
        Self {
            headers: &request.headers,
            target: Some((&request.method, &request.uri)),
            window,
        }
    }

    /// Every header, unchecked.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// Returns the value of a required header.
    ///
    /// # Errors
    ///
    /// If it is absent or empty, it is repeated with different values, or it is past the
    /// [limit](crate::limits::MAX_SIGNATURE_HEADER_LEN).
    pub fn header(&self, name: &HeaderName) -> Result<&'a [u8], Rejection> {
        HeaderLines::read(self.headers, name).single(name)
    }

    /// The method. It is POST for [`Verifier::verify`](crate::Verifier::verify), which takes only headers.
    pub fn method(&self) -> &'a Method {
        self.target.map_or(&Method::POST, |(method, _)| method)
    }

    /// The URI that the server saw, which a proxy or a nested router may have changed. It is `None`
    /// for [`Verifier::verify`](crate::Verifier::verify).
    pub fn uri(&self) -> Option<&'a Uri> {
        self.target.map(|(_, uri)| uri)
    }

    /// Refuses a stale request early, before its body is stored. The time in the
    /// [`Proof`](super::Proof) is checked in any case.
    ///
    /// # Errors
    ///
    /// If `time` is further from the time of arrival than the tolerance.
    #[inline]
    pub fn check_timestamp(&self, time: Timestamp) -> Result<(), Rejection> {
        self.window.check(Some(time), None)
    }
}

impl fmt::Debug for Head<'_> {
    // Headers and the URI can hold credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Head").finish_non_exhaustive()
    }
}
