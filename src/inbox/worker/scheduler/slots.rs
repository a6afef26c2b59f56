//! What running handlers hold, and each tenant's share of it.
//!
//! A *slot* is the capacity to run one handler. A job whose body was too large to come with its
//! claim also needs memory for it.

use std::{collections::BTreeMap, time::Duration};

use super::{
    demand::WINDOW,
    process::Permit,
    queue::{Queue, tenant_of},
};
use crate::{delivery::Claim, inbox::backend::Claimed};

/// For the large bodies of running jobs: three of GitHub's largest.
const MEMORY: usize = 80 * 1024 * 1024;

/// Only a tenant with no large body in memory may use this last part.
const RESERVED_MEMORY: usize = MEMORY / 3;

pub(super) struct Slots {
    concurrency: usize,
    taken: BTreeMap<Claim, Slot>,
    /// Only tenants that have something running.
    tenants: BTreeMap<String, Usage>,
    bytes: usize,
}

pub(super) enum Shortage {
    /// No slot is free, or only what is reserved for other tenants.
    Share,
    Memory,
}

struct Slot {
    tenant: String,
    bytes: usize,
    taken_at: Duration,
    _permit: Permit,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    jobs: usize,
    bytes: usize,
    last_start: Duration,
}

impl Slots {
    pub(super) fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            taken: BTreeMap::new(),
            tenants: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub(super) fn free(&self) -> usize {
        self.concurrency - self.taken.len()
    }

    pub(super) fn running(&self, tenant: &str) -> usize {
        self.tenants.get(tenant).map_or(0, |usage| usage.jobs)
    }

    /// The largest body that there is memory for. One that exceeds all of it passes alone.
    pub(super) fn max_size(&self) -> usize {
        match self.bytes {
            0 => usize::MAX,
            in_use => MEMORY.saturating_sub(in_use),
        }
    }

    /// Says what a job lacks, if anything.
    pub(super) fn shortage(&self, claimed: &Claimed) -> Option<Shortage> {
        let bytes = bytes_to_read(claimed);
        if bytes > self.max_size() {
            return Some(Shortage::Memory);
        }
        (self.free() == 0 || self.exceeds_share(tenant_of(claimed), bytes))
            .then_some(Shortage::Share)
    }

    /// Returns the tenants that may start nothing more, and have started nothing lately.
    pub(super) fn stalled_tenants(&self, queue: &Queue, now: Duration) -> Vec<String> {
        let stalled = self.tenants.iter().filter(|(tenant, usage)| {
            now >= usage.last_start + WINDOW
                && self.exceeds_share(tenant, queue.first_of(tenant).map_or(0, bytes_to_read))
        });
        stalled.map(|(tenant, _)| tenant.clone()).collect()
    }

    pub(super) fn take(&mut self, claimed: &Claimed, permit: Permit, now: Duration) {
        let slot = Slot {
            tenant: tenant_of(claimed).to_owned(),
            bytes: bytes_to_read(claimed),
            taken_at: now,
            _permit: permit,
        };
        let usage = self.tenants.entry(slot.tenant.clone()).or_default();
        usage.jobs += 1;
        usage.bytes += slot.bytes;
        usage.last_start = now;
        self.bytes += slot.bytes;
        self.taken.insert(claimed.job.claim, slot);
    }

    /// Returns when the claim took its slot, if it had one.
    pub(super) fn give_back(&mut self, claim: Claim) -> Option<Duration> {
        let slot = self.taken.remove(&claim)?;
        self.bytes -= slot.bytes;
        let usage = self.tenants.get_mut(&slot.tenant)?;
        usage.jobs -= 1;
        usage.bytes -= slot.bytes;
        if usage.jobs == 0 {
            self.tenants.remove(&slot.tenant);
        }
        Some(slot.taken_at)
    }

    /// An eighth of the slots is reserved for tenants with none, and a third of the memory
    /// likewise. Deliveries without a tenant may use everything.
    fn exceeds_share(&self, tenant: &str, bytes: usize) -> bool {
        let usage = self.tenants.get(tenant).filter(|_| !tenant.is_empty());
        usage.is_some_and(|usage| {
            let takes_reserved_memory = self.bytes.saturating_add(bytes) > MEMORY - RESERVED_MEMORY;
            self.free() <= self.concurrency.div_ceil(8)
                || (bytes > 0 && usage.bytes > 0 && takes_reserved_memory)
        })
    }
}

fn bytes_to_read(claimed: &Claimed) -> usize {
    if claimed.has_body { 0 } else { claimed.size }
}
