//! When a worker claims, and how many deliveries beyond its free slots.
//!
//! Claiming only for free slots costs a round trip for every few jobs. Claiming more than the
//! handlers will soon finish keeps work from other workers. So a worker claims ahead four times as
//! many as have run from start to end within the last eighth of a second, or during its last
//! claim if that took longer.

use std::{collections::VecDeque, time::Duration};

use super::queue::tenant_of;
use crate::inbox::backend::{ClaimRequest, Claimed};

pub(super) const WINDOW: Duration = Duration::from_millis(125);
const AHEAD_PER_JOB: usize = 4;

/// A larger claim saves no more time, and a crash would leave more waiting for their leases to end.
const MAX_AHEAD: usize = 1024;

pub(super) struct Demand {
    /// When the jobs that ran within the window started.
    recent_starts: VecDeque<Duration>,
    /// How long a start stays recent.
    window: Duration,
    /// Whether anything may have come due since the last claim began.
    expects_work: bool,
    is_claiming: bool,
    /// Whether the last claim left out a tenant or a size, which a freed slot may make room for.
    was_narrowed: bool,
    /// Counted from the end of the last claim, so that a slow claim is not always followed by one.
    next_poll: Duration,
    /// The time before which a claim that failed is not made again.
    retry_at: Duration,
    /// The round-robin cursor: the tenant that the last claim served last.
    last_tenant: String,
}

impl Demand {
    pub(super) fn new() -> Self {
        Self {
            recent_starts: VecDeque::new(),
            window: WINDOW,
            expects_work: true,
            is_claiming: false,
            was_narrowed: false,
            next_poll: Duration::ZERO,
            retry_at: Duration::ZERO,
            last_tenant: String::new(),
        }
    }

    pub(super) fn ahead(&self) -> usize {
        self.recent_starts.len() * AHEAD_PER_JOB
    }

    pub(super) fn expect_work(&mut self) {
        self.expects_work = true;
    }

    pub(super) fn expects_work(&self) -> bool {
        self.expects_work
    }

    pub(super) fn is_claiming(&self) -> bool {
        self.is_claiming
    }

    pub(super) fn next_poll(&self) -> Duration {
        self.next_poll
    }

    pub(super) fn is_claim_due(&self, now: Duration) -> bool {
        self.expects_work && !self.is_claiming && now >= self.retry_at
    }

    pub(super) fn advance_to(&mut self, now: Duration) {
        if !self.is_claiming {
            let is_old = |start: &mut Duration| *start + self.window < now;
            while self.recent_starts.pop_front_if(is_old).is_some() {}
            self.expects_work |= now >= self.next_poll;
        }
    }

    /// `ran_since` is `None` if the slot's handler did not get to its end.
    pub(super) fn slot_freed(&mut self, ran_since: Option<Duration>, now: Duration) {
        self.expects_work |= self.was_narrowed;
        self.recent_starts
            .extend(ran_since.filter(|&start| start + WINDOW >= now));
        if self.ahead() > MAX_AHEAD {
            self.recent_starts.pop_front();
        }
    }

    /// Returns the request with its cursor. A call that reports the result must follow.
    pub(super) fn begin_claim(&mut self, request: ClaimRequest) -> ClaimRequest {
        (self.expects_work, self.is_claiming) = (false, true);
        self.was_narrowed = !request.skip_tenants.is_empty() || request.max_size < usize::MAX;
        ClaimRequest {
            after_tenant: self.last_tenant.clone(),
            ..request
        }
    }

    pub(super) fn claim_returned(
        &mut self,
        found: &[Claimed],
        took: Duration,
        next_poll: Duration,
    ) {
        self.window = WINDOW.max(took + took / 4);
        (self.is_claiming, self.next_poll) = (false, next_poll);
        self.expects_work |= !found.is_empty();
        // Names that sort at or before the cursor were served after the wrap-around, and so last.
        let tenants = found.iter().map(tenant_of);
        if let Some(last) = tenants.max_by_key(|&tenant| (tenant <= &*self.last_tenant, tenant)) {
            self.last_tenant = last.to_owned();
        }
    }

    pub(super) fn claim_failed(&mut self, retry_at: Duration) {
        (self.expects_work, self.is_claiming, self.retry_at) = (true, false, retry_at);
    }
}
