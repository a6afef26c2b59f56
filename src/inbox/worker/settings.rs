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
    pub(super) scheduler: scheduler::Config,
    pub(super) retries: RetryPolicy,
    pub(super) dead_blocks_key: bool,
    pub(super) deadline: Duration,
    pub(super) retention: Option<Duration>,
    pub(super) shutdown_grace: Duration,
}

impl Settings {
    pub(super) fn new(namespace: &str, handler: Arc<Handler>) -> Self {
        Self {
            handler,
            on_outcome: None,
            scheduler: scheduler::Config {
                namespace: namespace.to_owned(),
                // Below the 10 connections of a sqlx pool, so that each handler can hold one.
                concurrency: 8,
                lease: DEFAULT_LEASE,
                poll_interval: Duration::from_millis(500),
                keep_content: Duration::ZERO,
            },
            retries: RetryPolicy::default(),
            dead_blocks_key: true,
            deadline: Duration::from_mins(15),
            retention: None,
            // Kubernetes kills after 30 s.
            shutdown_grace: Duration::from_secs(20),
        }
    }
}
