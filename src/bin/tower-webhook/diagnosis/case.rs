//! A refused delivery under diagnosis, and the limit on the work that it may take.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use http::request::Parts;
use tower_webhook::{Verifier, scheme::Scheme};

use super::finding::Finding;
use crate::{endpoint::Endpoint, outcome::Result, received::Received};

/// One signature check of 25 MB takes 15 ms, or half a second with a dozen Ed25519 signatures, so
/// only a time limit bounds both on any machine. This leaves room for one more step in two seconds.
const TIME_LIMIT: Duration = Duration::from_millis(1400);

/// The clock counts only after this much work, so that a usual delivery gets the same diagnosis
/// however busy the machine is.
const UNTIMED_BYTES: usize = 16 * 1024 * 1024;

/// A trial counts as at least this many bytes, for its key set-up and its signature check.
const MIN_TRIAL_BYTES: usize = 4 * 1024;

pub(crate) struct Case<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) received: &'a Received,
    bytes_tried: Cell<usize>,
    last_step: Cell<Instant>,
    slowest_step: Cell<Duration>,
    was_cut_short: Cell<bool>,
}

impl<'a> Case<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, received: &'a Received) -> Self {
        Self {
            endpoint,
            received,
            // The check that refused it.
            bytes_tried: received.body.len().into(),
            last_step: Instant::now().into(),
            slowest_step: Duration::ZERO.into(),
            was_cut_short: false.into(),
        }
    }

    /// The verifier that `endpoint` has for this delivery's URL.
    pub(super) fn verifier_of(&self, endpoint: &Endpoint) -> Result<Verifier> {
        endpoint.verifier(self.received.url.as_ref())
    }

    /// Whether `verifier` finds the signature right for the request as it arrived, however old.
    pub(super) fn is_signed_for(&self, verifier: Result<Verifier>) -> bool {
        let Received { head, body, .. } = self.received;
        verifier.is_ok_and(|verifier| self.matches(&verifier, head, body))
    }

    /// Checks the signature against one candidate. Returns `false` without trying once the time is
    /// up.
    pub(super) fn matches(&self, verifier: &Verifier, head: &Parts, body: &[u8]) -> bool {
        self.bytes_tried
            .update(|tried| tried.saturating_add(body.len().max(MIN_TRIAL_BYTES)));
        let at_any_time = verifier.clone().tolerance(Duration::MAX);
        let check = || at_any_time.verify_request(head, body).err();
        self.has_time() && check().is_none_or(|rejection| rejection.signature_matched())
    }

    /// The pitfalls of `scheme` that the request fits.
    pub(super) fn pitfalls(&self, scheme: &Scheme) -> Vec<Finding> {
        let Received { head, body, .. } = self.received;
        let fitting = scheme
            .summary()
            .pitfalls
            .iter()
            .filter(|it| (it.fits)(head, body));
        fitting.map(Finding::likely).collect()
    }

    /// Whether another step, as slow as the slowest so far, would end within the limit.
    pub(super) fn has_time(&self) -> bool {
        let now = Instant::now();
        let step = now - self.last_step.replace(now);
        self.slowest_step.update(|slowest| slowest.max(step));
        let end = now + self.slowest_step.get();
        if self.bytes_tried.get() > UNTIMED_BYTES && end > self.received.read_at + TIME_LIMIT {
            self.was_cut_short.set(true);
        }
        !self.was_cut_short()
    }

    pub(super) fn was_cut_short(&self) -> bool {
        self.was_cut_short.get()
    }
}
