use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::Response;

use super::{budget::Budget, decoys::Decoys};
use crate::verify::{rejection::Rejection, verifier::Verifier};

pub(super) type OnRejection = dyn Fn(&Rejection) -> Response<Bytes> + Send + Sync;

/// What a layer, its services and their futures share.
pub(super) struct Config<L> {
    pub(super) verifier: Verifier<L>,
    pub(super) limits: BodyLimits,
    pub(super) decoys: Arc<Decoys>,
    pub(super) on_rejection: Option<Arc<OnRejection>>,
}

#[derive(Clone)]
pub(super) struct BodyLimits {
    pub(super) cap: usize,
    pub(super) deadline: Duration,
    pub(super) memory: usize,
    pub(super) budget: Budget,
}

impl<L> Clone for Config<L> {
    fn clone(&self) -> Self {
        Self {
            verifier: self.verifier.clone(),
            limits: self.limits.clone(),
            decoys: self.decoys.clone(),
            on_rejection: self.on_rejection.clone(),
        }
    }
}

impl<L> fmt::Debug for Config<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("verifier", &self.verifier)
            .field("max_body_size", &self.limits.cap)
            .field("deadline", &self.limits.deadline)
            .field("memory_budget", &self.limits.memory)
            .finish_non_exhaustive()
    }
}
