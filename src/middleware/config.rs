//! The settings that a layer shares with its services and their futures.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::Response;

use super::{budget::Budget, report::Subject, response::with_retry_after};
use crate::{signature::Rejection, verify::verifier::Verifier};

pub(super) type OnRejection = dyn Fn(&Rejection) -> Response<Bytes> + Send + Sync;

#[derive(Clone)]
pub(super) struct Config {
    pub(super) verifier: Verifier,
    pub(super) name: Option<Arc<str>>,
    pub(super) max_body_size: usize,
    pub(super) deadline: Duration,
    pub(super) budget: Arc<Budget>,
    pub(super) on_rejection: Option<Arc<OnRejection>>,
}

impl Config {
    #[inline]
    pub(super) fn subject(&self, scheme_index: usize) -> Subject<'_> {
        Subject {
            layer: self.name.as_ref(),
            scheme: Some(&self.verifier.schemes[scheme_index].profile.id),
            ..Subject::default()
        }
    }

    /// Returns the response of `on_rejection`, if that is set.
    pub(super) fn custom_response(
        &self,
        scheme_index: usize,
        rejection: &Rejection,
    ) -> Option<Response<Bytes>> {
        let scheme = &self.verifier.schemes[scheme_index].profile;
        let mut custom = with_retry_after(self.on_rejection.as_ref()?(rejection), Some(scheme));
        custom.extensions_mut().insert(rejection.clone());
        Some(custom)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("verifier", &self.verifier)
            .field("name", &self.name)
            .field("max_body_size", &self.max_body_size)
            .field("deadline", &self.deadline)
            .field("memory_budget", &self.budget.limit)
            .finish_non_exhaustive()
    }
}
