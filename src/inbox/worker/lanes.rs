//! Fair scheduling between tenants.
//!
//! A *slot* is the capacity to run one handler. A *lane* is one tenant's queue of claimed
//! deliveries that wait for a slot.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::retry::SUSPECT_MIN_CRASHES;
use crate::inbox::backend::Claimed;

/// A tenant's name, or `""` for deliveries without one.
pub(super) type Tenant = Arc<str>;

pub(super) fn tenant_of(claimed: &Claimed) -> &str {
    claimed.job.delivery.tenant.as_deref().unwrap_or_default()
}

pub(super) struct Waiting {
    pub(super) claimed: Claimed,
    size: usize,
    since: Instant,
}

struct Lane {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    running: usize,
    last_start: Instant,
}

pub(super) struct Lanes {
    /// Only tenants that have something waiting or running.
    lanes: HashMap<Tenant, Lane>,
    /// The tenants that have something waiting, in round-robin order.
    turns: VecDeque<Tenant>,
    /// Suspected poison messages, which may have killed a process. They stay here until they have
    /// run.
    suspects: VecDeque<Claimed>,
    /// The number of free slots.
    free: usize,
    /// Slots that only a tenant with nothing running may take.
    reserved: usize,
}

/// What waits in the lanes.
#[derive(Default)]
pub(super) struct Load {
    pub(super) jobs: usize,
    pub(super) bytes: usize,
    /// Tenants that hold all the slots that they may, and are not finishing. Their waiting
    /// deliveries are not counted, so that they do not keep others from being claimed.
    pub(super) stuck: Vec<String>,
}

impl Lanes {
    pub(super) fn new(concurrency: usize) -> Self {
        Self {
            lanes: HashMap::new(),
            turns: VecDeque::new(),
            suspects: VecDeque::new(),
            free: concurrency,
            reserved: concurrency.div_ceil(8),
        }
    }

    pub(super) fn free(&self) -> usize {
        self.free
    }

    pub(super) fn push(&mut self, claimed: Claimed, now: Instant) {
        if claimed.crashes >= SUSPECT_MIN_CRASHES {
            return self.suspects.push_back(claimed);
        }
        let tenant = self.intern(tenant_of(&claimed));
        let lane = Self::lane(&mut self.lanes, &tenant, now);
        if lane.waiting.is_empty() {
            self.turns.push_back(tenant);
        }
        let size = claimed.job.delivery.size();
        lane.bytes += size;
        lane.waiting.push_back(Waiting {
            claimed,
            size,
            since: now,
        });
    }

    /// Takes a slot for a suspect, if one is waiting.
    pub(super) fn start_suspect(&mut self, now: Instant) -> Option<(Tenant, Claimed)> {
        if self.free == 0 {
            return None;
        }
        let claimed = self.suspects.pop_front()?;
        let tenant = self.intern(tenant_of(&claimed));
        Self::lane(&mut self.lanes, &tenant, now).running += 1;
        self.free -= 1;
        Some((tenant, claimed))
    }

    /// Takes a slot for the tenant with the fewest handlers running. Ties go round-robin.
    pub(super) fn start(&mut self, now: Instant) -> Option<(Tenant, Claimed)> {
        if self.free == 0 {
            return None;
        }
        let mut best = None;
        for (turn, tenant) in self.turns.iter().enumerate() {
            let running = self.lanes.get(tenant)?.running;
            if !self.is_at_limit(tenant, running) && best.is_none_or(|(_, fewest)| running < fewest)
            {
                best = Some((turn, running));
            }
            if running == 0 {
                break;
            }
        }
        let tenant = self.turns.remove(best?.0)?;
        let lane = self.lanes.get_mut(&tenant)?;
        let Waiting { claimed, size, .. } = lane.waiting.pop_front()?;
        lane.bytes -= size;
        lane.running += 1;
        lane.last_start = now;
        self.free -= 1;
        if !lane.waiting.is_empty() {
            self.turns.push_back(tenant.clone());
        }
        Some((tenant, claimed))
    }

    /// Frees the slot that a start took.
    pub(super) fn finish(&mut self, tenant: &str) {
        self.free += 1;
        if let Some(lane) = self.lanes.get_mut(tenant) {
            lane.running -= 1;
            if lane.running == 0 && lane.waiting.is_empty() {
                self.lanes.remove(tenant);
            }
        }
    }

    /// Sums up what waits. A tenant at its limit is stuck if it has started nothing for
    /// `stuck_after`.
    pub(super) fn load(&self, stuck_after: Duration, now: Instant) -> Load {
        let mut load = Load::default();
        for (tenant, lane) in &self.lanes {
            let is_slow = now.duration_since(lane.last_start) >= stuck_after;
            if is_slow && self.is_at_limit(tenant, lane.running) {
                load.stuck.push(tenant.to_string());
            } else {
                load.jobs += lane.waiting.len();
                load.bytes += lane.bytes;
            }
        }
        load
    }

    /// Empties each lane whose first delivery has waited for `max_wait`.
    pub(super) fn take_stale(&mut self, max_wait: Duration) -> Vec<Claimed> {
        let mut stale = Vec::new();
        self.lanes.retain(|_, lane| {
            if lane
                .waiting
                .front()
                .is_some_and(|first| first.since.elapsed() >= max_wait)
            {
                stale.extend(lane.waiting.drain(..).map(|waiting| waiting.claimed));
                lane.bytes = 0;
            }
            lane.running > 0 || !lane.waiting.is_empty()
        });
        let lanes = &self.lanes;
        (self.turns).retain(|tenant| {
            lanes
                .get(tenant)
                .is_some_and(|lane| !lane.waiting.is_empty())
        });
        stale
    }

    /// Removes every waiting delivery.
    pub(super) fn take_all(&mut self) -> Vec<Claimed> {
        let mut all = self.take_stale(Duration::ZERO);
        all.extend(self.suspects.drain(..));
        all
    }

    /// Whether only reserved slots are left, and this tenant may not take one.
    fn is_at_limit(&self, tenant: &str, running: usize) -> bool {
        running > 0 && self.free <= self.reserved && !tenant.is_empty()
    }

    /// Returns the lane's own copy of the name if there is one, to save an allocation.
    fn intern(&self, tenant: &str) -> Tenant {
        let known = self.lanes.get_key_value(tenant);
        known.map_or_else(|| tenant.into(), |(name, _)| name.clone())
    }

    fn lane<'a>(
        lanes: &'a mut HashMap<Tenant, Lane>,
        tenant: &Tenant,
        now: Instant,
    ) -> &'a mut Lane {
        lanes.entry(tenant.clone()).or_insert_with(|| Lane {
            waiting: VecDeque::new(),
            bytes: 0,
            running: 0,
            last_start: now,
        })
    }
}
