//! The settings that a layer shares with its services and their futures.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::Response;

use super::{budget::Budget, response::ask_for_retry};
use crate::{scheme::rejection::Rejection, verify::verifier::Verifier};

pub(super) type OnRejection = dyn Fn(&Rejection) -> Response<Bytes> + Send + Sync;

pub(super) struct Config<L> {
    pub(super) verifier: Verifier<L>,
    pub(super) max_body_size: usize,
    pub(super) deadline: Duration,
    pub(super) budget: Budget,
    pub(super) on_rejection: Option<Arc<OnRejection>>,
}

impl<L> Config<L> {
    /// Returns the response of `on_rejection`, if that is set and `response` is a refusal.
    #[inline]
    pub(super) fn custom_refusal<B>(&self, response: &Response<B>) -> Option<Response<Bytes>> {
        let respond = self.on_rejection.as_ref()?;
        let rejection: &Rejection = response.extensions().get()?;
        let mut custom = ask_for_retry(respond(rejection));
        custom.extensions_mut().insert(rejection.clone());
        Some(custom)
    }
}

impl<L> Clone for Config<L> {
    fn clone(&self) -> Self {
        Self {
            verifier: self.verifier.clone(),
            budget: self.budget.clone(),
            on_rejection: self.on_rejection.clone(),
            ..*self
        }
    }
}

impl<L> fmt::Debug for Config<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("verifier", &self.verifier)
            .field("max_body_size", &self.max_body_size)
            .field("deadline", &self.deadline)
            .field("memory_budget", &self.budget.limit)
            .finish_non_exhaustive()
    }
}
