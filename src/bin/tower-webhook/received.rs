//! A delivery as it arrived.

use std::time::{Instant, SystemTime};

use bytes::Bytes;
use http::request::Parts;
use tower_webhook::Verifier;

use crate::{capture::BodyLoss, url::Url};

pub(crate) struct Received {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// The URL that the sender called, as far as it is known.
    pub(crate) url: Option<Url>,
    /// Set if the capture shows that `body` may not be the bytes that were sent.
    pub(crate) body_loss: Option<BodyLoss>,
    /// The capture kept the query's fields, and not its text.
    pub(crate) is_query_rebuilt: bool,
    /// The verifier's clock.
    pub(crate) now: SystemTime,
    /// When its last byte was read. A diagnosis's time limit counts from then.
    pub(crate) read_at: Instant,
}

impl Received {
    /// Sets the clock of `verifier` to the time of arrival.
    pub(crate) fn with_arrival_clock(&self, verifier: Verifier) -> Verifier {
        let now = self.now;
        verifier.clock(move || now)
    }
}
