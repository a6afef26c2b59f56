//! A delivery as it arrived.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::request::Parts;
use tower_webhook::{Reason, Verifier};

use crate::{outcome::Result, url::Url};

#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// The URL that the sender called, as far as it is known.
    pub(crate) url: Option<Url>,
    /// The body is not the length, or not in the chunks, that the head announces.
    pub(crate) is_misframed: bool,
    pub(crate) now: SystemTime,
}

impl Received {
    /// Sets the clock of `verifier` to the time of arrival.
    pub(crate) fn on_arrival(&self, verifier: Verifier) -> Verifier {
        let now = self.now;
        verifier.clock(move || now)
    }

    /// Whether the signature matches, however old it is. For a diagnosis, never for a verdict.
    pub(crate) fn is_signed_for(&self, verifier: Result<Verifier>) -> bool {
        verifier.is_ok_and(|verifier| self.signature_covers(&self.body, &verifier))
    }

    /// Like [`Self::is_signed_for`], with `body` in place of the one that arrived.
    pub(crate) fn signature_covers(&self, body: &[u8], verifier: &Verifier) -> bool {
        match verifier
            .clone()
            .tolerance(Duration::MAX)
            .verify_request(&self.head, body)
        {
            Ok(_) => true,
            // A time in the body is read only once the signature has matched.
            Err(rejection) => {
                rejection.reason() == Reason::InvalidTimestamp && rejection.header().is_none()
            }
        }
    }
}
