//! Passes a body to a hasher in chunks, so that a large one does not block an executor's thread.

use std::{fmt, future::poll_fn, mem, pin::Pin, task::Poll};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The bytes that are hashed between two yields: about 0.15 ms with SHA extensions, 1 ms without.
pub(crate) const CHUNK_LEN: usize = 256 * 1024;

/// The request body, for [`Sender::check`](super::Sender::check) to hash without blocking the
/// executor.
///
/// ```
/// # use hmac::{Hmac, KeyInit, Mac};
/// # use tower_webhook::{scheme::*, *};
/// # struct Acme;
/// impl Sender for Acme {
/// #   type Key = Vec<u8>;
/// #   type Pending = ();
/// #   fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> { Ok(vec![key.expose_bytes()?.into()]) }
/// #   fn read_head(&self, _: &Head<'_>) -> Result<(), Rejection> { Ok(()) }
/// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Body)) }
///     async fn check(
///         &self,
///         _: &(),
///         key: &Vec<u8>,
///         head: &Head<'_>,
///         body: Payload<'_>,
///     ) -> Result<Match, Rejection> {
///         let mut mac = Hmac::<sha2::Sha256>::new_from_slice(key).expect("any length will do");
///         body.for_each_chunk(|chunk| mac.update(chunk)).await;
///         let expected = const_hex::encode(mac.finalize().into_bytes());
///         Match::equal(expected.as_bytes(), head.header(&http::header::AUTHORIZATION)?)
///     }
///     // …
/// }
///
/// let verifier = Verifier::for_scheme(Scheme::from_sender("acme", Acme), ["Jefe"])?;
/// let signature = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
/// let request = http::Request::post("/").header("authorization", signature).body(())?;
/// assert!(verifier.verify(request.headers(), "what do ya want for nothing?").is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub(crate) bytes: &'a [u8],
    /// Whether to yield. It is `false` for a small body, and outside the layer.
    pub(crate) yields: bool,
}

impl<'a> Payload<'a> {
    /// A payload that is hashed in one step.
    #[inline]
    pub(crate) fn unyielding(bytes: &'a [u8]) -> Self {
        let yields = false;
        Self { bytes, yields }
    }

    /// Calls `update` with each chunk of the body in order. For a large body it yields to other
    /// tasks in between.
    #[inline]
    pub async fn for_each_chunk(self, mut update: impl FnMut(&[u8])) {
        if !self.yields {
            return update(self.bytes);
        }
        for (index, chunk) in self.bytes.chunks(CHUNK_LEN).enumerate() {
            if index > 0 {
                self.yield_now().await;
            }
            update(chunk);
        }
    }

    /// Yields to other tasks if the body is large. Call it after a long step that cannot be split
    /// into chunks.
    pub async fn yield_now(self) {
        let mut is_due = self.yields;
        poll_fn(|cx| {
            if !mem::take(&mut is_due) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Returns the whole body.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Returns a payload of `bytes` that yields as this one does, for a sender that signs a
    /// canonical form of the body, such as a form's sorted fields.
    pub fn with_bytes(self, bytes: &[u8]) -> Payload<'_> {
        let yields = self.yields;
        Payload { bytes, yields }
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let len = self.bytes.len();
        f.debug_struct("Payload").field("len", &len).finish()
    }
}
