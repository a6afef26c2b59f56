//! The layer's log lines and metrics.
//!
//! No label comes from a request, so an attacker cannot raise the cardinality. The path is never
//! logged, since it may hold a secret.

#![cfg_attr(
    not(all(feature = "metrics", feature = "tracing")),
    allow(
        dead_code,
        unused_variables,
        reason = "nothing is reported without those features"
    )
)]

use std::sync::Arc;

#[cfg(feature = "metrics")]
use metrics::Label;

use crate::signature::{Rejection, Verified};

/// Real ids have under 50 bytes.
const MAX_LOGGED_ID_LEN: usize = 128;

/// A response extension: dedupe or the inbox found the delivery to be a duplicate.
#[derive(Clone, Copy)]
pub(crate) struct Duplicate;

/// Whose request a log line or a count is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    pub(crate) layer: Option<&'a Arc<str>>,
    pub(crate) scheme: Option<&'a Arc<str>>,
    pub(crate) tenant: Option<&'a str>,
    /// Untrusted, unless the request was verified.
    pub(crate) id: Option<&'a [u8]>,
    /// The real fault, where the sender is told only that no signature matched.
    pub(crate) hidden_cause: Option<&'a Rejection>,
}

impl Subject<'_> {
    /// `suppressed` is the number of such lines that a rate limit has left out.
    pub(crate) fn log_rejection(self, rejection: &Rejection, suppressed: Option<u64>) {
        let cut = |id: &[u8]| {
            id[..id.len().min(MAX_LOGGED_ID_LEN)]
                .escape_ascii()
                .to_string()
        };
        #[cfg(feature = "tracing")]
        tracing::warn!(
            target: "tower_webhook",
            reason = rejection.reason().as_str(),
            layer = self.layer.map(|name| &**name),
            scheme = self.scheme.map(|id| &**id),
            tenant = self.tenant,
            id = self.id.map(cut),
            status = rejection.status().as_u16(),
            suppressed,
            "webhook refused: {}",
            self.hidden_cause.unwrap_or(rejection)
        );
    }

    #[cold]
    pub(super) fn log_inner_limit(self) {
        #[cfg(feature = "tracing")]
        tracing::warn!(
            target: "tower_webhook",
            layer = self.layer.map(|name| &**name),
            scheme = self.scheme.map(|id| &**id),
            "the inner service answered a verified delivery with 413; \
             read the body from Verified::body, which has no limit of its own"
        );
    }

    #[inline]
    pub(super) fn count(self, outcome: &'static str) {
        #[cfg(feature = "metrics")]
        self.increment(
            "tower_webhook_deliveries_total",
            Label::new("outcome", outcome),
        );
    }

    #[inline]
    pub(super) fn count_key(self, verified: &Verified) {
        #[cfg(feature = "metrics")]
        if let Some(name) = verified.key_name() {
            self.increment(
                "tower_webhook_key_matches_total",
                Label::new("key", name.to_owned()),
            );
        }
    }

    #[cfg(feature = "metrics")]
    fn increment(self, counter: &'static str, last: Label) {
        let labels = [("layer", self.layer), ("scheme", self.scheme)].into_iter();
        let labels = labels.filter_map(|(name, value)| Some(Label::new(name, value?.clone())));
        metrics::counter!(counter, labels.chain([last]).collect::<Vec<_>>()).increment(1);
    }
}
