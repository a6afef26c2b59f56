//! A worker's settings, and their defaults.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::retry::RetryPolicy;
use crate::{
    delivery::claim::{DEFAULT_LEASE, DEFAULT_RETENTION},
    inbox::{Job, JobError, JobReport},
};

type Handler = dyn Fn(Job) -> BoxFuture<'static, Result<(), JobError>> + Send + Sync;
type Callback = dyn Fn(&JobReport<'_>) + Send + Sync;

pub(super) struct Settings {
    pub(super) handler: Box<Handler>,
    pub(super) on_outcome: Option<Arc<Callback>>,
    pub(super) concurrency: usize,
    pub(super) retries: RetryPolicy,
    pub(super) deadline: Duration,
    pub(super) lease: Duration,
    pub(super) retention: Duration,
    pub(super) keep_content: Duration,
    pub(super) poll_interval: Duration,
    pub(super) shutdown_grace: Duration,
}

impl Settings {
    pub(super) fn new(handler: Box<Handler>) -> Self {
        Self {
            handler,
            on_outcome: None,
            // Below the 10 connections of a sqlx pool, so that each handler can hold one.
            concurrency: 8,
            retries: RetryPolicy::default(),
            deadline: Duration::from_mins(15),
            lease: DEFAULT_LEASE,
            retention: DEFAULT_RETENTION,
            keep_content: Duration::ZERO,
            poll_interval: Duration::from_millis(500),
            // Kubernetes kills after 30 s.
            shutdown_grace: Duration::from_secs(20),
        }
    }

    /// The delay before a failed store call is retried, and between checks of the leases.
    pub(super) fn tick(&self) -> Duration {
        (self.lease / 30).clamp(Duration::from_millis(1), Duration::from_millis(250))
    }
}
