//! A worker's settings, and their defaults.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{retry::RetryPolicy, scheduler};
use crate::{
    delivery::claim::DEFAULT_LEASE,
    inbox::{Job, JobError, JobReport},
};

type Handler = dyn Fn(Job) -> BoxFuture<'static, Result<(), JobError>> + Send + Sync;
type Callback = dyn Fn(&JobReport<'_>) + Send + Sync;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) handler: Arc<Handler>,
    pub(super) on_outcome: Option<Arc<Callback>>,
    pub(super) concurrency: usize,
    pub(super) retries: RetryPolicy,
    pub(super) dead_blocks_key: bool,
    pub(super) deadline: Duration,
    pub(super) lease: Duration,
    pub(super) retention: Option<Duration>,
    pub(super) keep_content: Duration,
    pub(super) poll_interval: Duration,
    pub(super) shutdown_grace: Duration,
}

impl Settings {
    pub(super) fn new(handler: Arc<Handler>) -> Self {
        Self {
            handler,
            on_outcome: None,
            // Below the 10 connections of a sqlx pool, so that each handler can hold one.
            concurrency: 8,
            retries: RetryPolicy::default(),
            dead_blocks_key: true,
            deadline: Duration::from_mins(15),
            lease: DEFAULT_LEASE,
            retention: None,
            keep_content: Duration::ZERO,
            poll_interval: Duration::from_millis(500),
            // Kubernetes kills after 30 s.
            shutdown_grace: Duration::from_secs(20),
        }
    }

    pub(super) fn scheduler(&self, namespace: &str) -> scheduler::Config {
        scheduler::Config {
            namespace: namespace.to_owned(),
            concurrency: self.concurrency,
            lease: self.lease,
            poll_interval: self.poll_interval,
            keep_content: self.keep_content,
        }
    }
}
