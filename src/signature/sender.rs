//! [`Sender`]: the trait behind every scheme, built in or custom.

use std::fmt;

use super::{ConfigError, HandshakeResponse, Head, Key, Match, Payload, Proof, Rejection};

/// How one sender's deliveries are verified. [`Scheme::from_sender`](super::Scheme::from_sender)
/// turns it into a scheme. To sign as well, implement [`Sign`](super::Sign).
///
/// A request goes through [`read_head`](Self::read_head), [`read_body`](Self::read_body),
/// [`check`](Self::check) with one key after another until one matches, and
/// [`finish`](Self::finish). Until `check` has returned a [`Match`], the request is untrusted
/// input: do work that is linear in its size, do not panic, and put none of it in a [`Rejection`].
///
/// The crate does the rest: it caps the body, refuses a [`Proof`] whose signed time is stale or
/// whose id is too long, and makes the [`Verified`](crate::Verified). `examples/custom_sender`
/// verifies a JWT with a key that it looks up.
///
/// ```
/// use base64::{Engine, prelude::BASE64_STANDARD};
/// use hmac::{Hmac, KeyInit, Mac};
/// use http::HeaderName;
/// use sha2::Sha384;
/// use tower_webhook::scheme::{Coverage, Head, Match, Payload, Proof, Scheme, Sender};
/// use tower_webhook::{ConfigError, Key, Reason, Rejection, Verifier};
///
/// static SIGNATURE: HeaderName = HeaderName::from_static("acme-signature");
///
/// struct Acme;
///
/// impl Sender for Acme {
///     type Key = Hmac<Sha384>;
///     type Pending = Vec<u8>;
///
///     fn read_key(&self, key: &Key) -> Result<Vec<Self::Key>, ConfigError> {
///         let keyed = Hmac::new_from_slice(key.expose_bytes()?);
///         Ok(vec![keyed.expect("HMAC takes a key of any length")])
///     }
///
///     fn read_head(&self, head: &Head<'_>) -> Result<Vec<u8>, Rejection> {
///         BASE64_STANDARD
///             .decode(head.header(&SIGNATURE)?)
///             .map_err(|_| Rejection::for_header(Reason::InvalidHeaders, &SIGNATURE, "is not base64"))
///     }
///
///     async fn check(
///         &self,
///         signature: &Vec<u8>,
///         key: &Self::Key,
///         _: &Head<'_>,
///         body: Payload<'_>,
///     ) -> Result<Match, Rejection> {
///         let mut mac = key.clone();
///         body.for_each_chunk(|chunk| mac.update(chunk)).await;
///         Match::equal(&mac.finalize().into_bytes(), signature)
///     }
///
///     fn finish<'a>(&self, _: &'a Vec<u8>, _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> {
///         Ok(Proof::new(Coverage::Body))
///     }
/// }
///
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["Jefe"])?;
/// let signature = "r0XS43ZIQDFhf3jStYprG5x+9GT1oBtH5C7Dc2MiRF6OIkDKXmnix4syOez6shZJ";
/// let headers = [(SIGNATURE.clone(), signature.parse()?)].into_iter().collect();
/// assert_eq!(verifier.verify(&headers, "what do ya want for nothing?")?.scheme(), "acme");
/// assert!(verifier.verify(&headers, "something else").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Sender: Send + Sync + 'static {
    /// A key that is ready for use, such as a keyed HMAC or a parsed public key.
    type Key: Send + Sync + 'static;
    /// The state between the steps: what has been parsed from one request, such as its signature.
    type Pending: Send + Sync + 'static;

    /// Parses a key, once and not for each request. `key` is never empty. If it holds several keys,
    /// as a JWK set does, return them all.
    ///
    /// # Errors
    ///
    /// If the key is malformed, weak or of the wrong kind. The message must not quote it.
    fn read_key(&self, key: &Key) -> Result<Vec<Self::Key>, ConfigError>;

    /// Parses the headers. A request that fails here costs no buffering and no key lookup. It may
    /// be called more than once for a request.
    ///
    /// # Errors
    ///
    /// If a header is missing or malformed, or [its time is stale](Head::check_timestamp).
    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection>;

    /// Reads what the check needs from the body, for a sender that signs fields or puts its
    /// signature there. It is not repeated for each key. Keep at most one copy of the body.
    ///
    /// # Errors
    ///
    /// If the body is malformed or is for another account.
    fn read_body(
        &self,
        pending: &mut Self::Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let _ = (pending, head, body);
        Ok(())
    }

    /// Returns the id of the key that the request claims to be signed with, for
    /// [`Verifier::with_key_lookup`](crate::Verifier::with_key_lookup).
    fn key_id<'p>(&self, pending: &'p Self::Pending) -> Option<&'p str> {
        let _ = pending;
        None
    }

    /// Returns the id that a request's headers claim, verified or not. The log of a rejection shows it,
    /// and [`SignWebhookLayer`](crate::SignWebhookLayer) keeps it.
    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        let _ = head;
        None
    }

    /// Whether checking against `key` may hold a working copy of the body. The layer's memory budget
    /// counts one unless this returns `false`.
    fn copies_body(&self, key: &Self::Key) -> bool {
        let _ = key;
        true
    }

    /// Checks the signature against one key.
    ///
    /// It is `async` so that [`Payload::for_each_chunk`] can let other tasks run between the chunks
    /// of a large body. It must await nothing else: keys that need I/O come from a lookup.
    ///
    /// # Errors
    ///
    /// If the signature does not match `key`. The next key is then tried.
    fn check(
        &self,
        pending: &Self::Pending,
        key: &Self::Key,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> impl Future<Output = Result<Match, Rejection>> + Send;

    /// Returns what the signature covers. It is called only after a [`Match`].
    ///
    /// # Errors
    ///
    /// If what was signed is not acceptable, such as a delivery for another account.
    fn finish<'a>(
        &self,
        pending: &'a Self::Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<Proof<'a>, Rejection>;

    /// Whether a request that `read_head` refused may be an unsigned handshake. If so, its body is
    /// kept for [`handshake`](Self::handshake).
    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        let _ = head;
        false
    }

    /// Answers a request by which the sender checks the endpoint, in place of the handler. Returns
    /// `None` for any other request.
    ///
    /// The layer calls it once the whole body has arrived, whether or not the request was
    /// [verified](Handshake::verified).
    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        let _ = request;
        None
    }
}

/// A fully buffered request, verified or not, that [`Sender::handshake`] may answer.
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
/// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
///     // Echoes a ping, but only a verified one.
///     fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
///         request.verified()?;
///         request.body().strip_prefix(b"ping ").map(HandshakeResponse::echo)
///     }
///     // …
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # use {http_body_util::BodyExt, tower::{Layer, ServiceExt}};
/// # let handler = tower::service_fn(async |_| http::Response::builder().body(String::new()));
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["secret"])?;
/// let service = VerifyWebhookLayer::new(verifier).layer(handler);
/// let ping = http::Request::post("/").header("authorization", "secret");
/// let response = service.oneshot(ping.body(String::from("ping 42"))?).await?;
/// assert_eq!(response.into_body().collect().await?.to_bytes(), "42");
/// # Ok(()) }
/// ```
pub struct Handshake<'a, S: Sender + ?Sized> {
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
    pub(crate) verified: Option<(&'a S::Pending, &'a S::Key)>,
    /// The key that verified the request, if it came from the newest entry in the list of keys.
    pub(crate) newest_match: Option<&'a S::Key>,
    pub(crate) keys: &'a [S::Key],
}

impl<'a, S: Sender + ?Sized> Handshake<'a, S> {
    /// The request's head.
    pub fn head(&self) -> &'a Head<'a> {
        self.head
    }

    /// The request's body.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Returns what was parsed from the request and the key that matched, or `None` if the request
    /// was not verified.
    pub fn verified(&self) -> Option<(&'a S::Pending, &'a S::Key)> {
        self.verified
    }

    /// Returns the keys, newest first. For an unverified request, keys that come from a lookup are
    /// left out, since the response would reveal which tenants exist.
    pub fn keys(&self) -> impl Iterator<Item = &'a S::Key> + use<'a, S> {
        // If one secret expands to several keys, the one that matched is the one that the sender
        // uses.
        self.newest_match.into_iter().chain(self.keys)
    }
}

impl<S: Sender + ?Sized> fmt::Debug for Handshake<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handshake").finish_non_exhaustive()
    }
}
