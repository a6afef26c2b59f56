//! One simulated worker: the real scheduler, and an independent account of what it holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use tower_webhook::{
    delivery::Claim,
    inbox::backend::{Claimed, UpdateRequest, UpdateStatus, Updated},
};

use crate::{
    plan::{NAMESPACES, Plan, ms},
    scheduler::{Config, Process, Scheduler},
};

/// The limits that the manual gives.
const MAX_LARGE_BYTES: usize = 80 << 20;
const MAX_WAITING_BYTES: usize = 24 << 20;
const MAX_REPEATED: usize = 1024;

pub(crate) struct Worker {
    pub(crate) scheduler: Scheduler,
    pub(crate) jobs: BTreeMap<Claim, Job>,
    pub(crate) wake_at: Duration,
    /// The last time at which `run_until_idle` would have returned.
    pub(crate) idle_at: Duration,
    /// The bodies that came with a claim and have not started, each with the size that it stands for.
    waiting: BTreeMap<Claim, (Bytes, usize)>,
    /// What has started, and whose outcome the store has not confirmed.
    unrecorded: BTreeSet<Claim>,
}

pub(crate) struct Job {
    pub(crate) claimed: Claimed,
    pub(crate) started_at: Duration,
    /// `false` while its body is read.
    pub(crate) is_running: bool,
}

impl Worker {
    pub(crate) fn new(plan: &Plan, namespace: usize, process: &Arc<Process>) -> Self {
        let config = Config {
            namespace: NAMESPACES[namespace].to_owned(),
            concurrency: plan.concurrency,
            lease: plan.lease,
            poll_interval: ms(500),
            keep_content: Duration::ZERO,
        };
        Self {
            scheduler: Scheduler::new(config, process.clone()),
            jobs: BTreeMap::new(),
            wake_at: Duration::ZERO,
            idle_at: Duration::ZERO,
            waiting: BTreeMap::new(),
            unrecorded: BTreeSet::new(),
        }
    }

    pub(crate) fn note_claimed(&mut self, found: &mut [Claimed]) {
        if found.is_empty() {
            return;
        }
        // A body that is unique here has been dropped by the scheduler.
        self.waiting.retain(|_, (body, _)| !body.is_unique());
        for claimed in found.iter_mut().filter(|claimed| claimed.has_body) {
            let body = Bytes::from(vec![0]);
            claimed.job.delivery.body = body.clone();
            self.waiting.insert(claimed.job.claim, (body, claimed.size));
        }
        let bytes: usize = self.waiting.values().map(|(_, size)| size).sum();
        assert!(
            bytes <= MAX_WAITING_BYTES,
            "{bytes} bytes are claimed ahead"
        );
    }

    pub(crate) fn note_updated(&mut self, request: &UpdateRequest, updated: &mut Updated) {
        for (update, status) in request.updates.iter().zip(&updated.statuses) {
            if *status != UpdateStatus::Deferred && update.ends_claim() {
                self.unrecorded.remove(&update.claim);
            }
        }
        self.note_claimed(&mut updated.successors);
    }

    pub(crate) fn add_job(&mut self, claimed: Claimed, concurrency: usize, now: Duration) {
        let claim = claimed.job.claim;
        self.waiting.remove(&claim);
        self.unrecorded.insert(claim);
        assert!(
            self.unrecorded.len() <= MAX_REPEATED,
            "a crash would repeat too many"
        );
        assert!(
            self.jobs
                .insert(
                    claim,
                    Job {
                        claimed,
                        started_at: now,
                        is_running: false
                    }
                )
                .is_none()
        );
        assert!(self.jobs.len() <= concurrency, "too many jobs run");
        let large = || self.jobs.values().filter(|job| !job.claimed.has_body);
        let bytes: usize = large().map(|job| job.claimed.size).sum();
        assert!(
            bytes <= MAX_LARGE_BYTES || large().count() == 1,
            "{bytes} bytes of large bodies are in memory"
        );
    }
}
