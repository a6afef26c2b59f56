//! The claimed deliveries that wait for a slot, in a queue for each tenant.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::{delivery::Claim, inbox::backend::Claimed};

/// With more bytes than this waiting, nothing more is claimed.
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// A delivery without a tenant belongs to the tenant `""`.
pub(super) fn tenant_of(claimed: &Claimed) -> &str {
    claimed.job.delivery.tenant.as_deref().unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Queue {
    /// Only tenants that have something waiting.
    tenants: BTreeMap<Arc<str>, VecDeque<Claimed>>,
    /// The same tenants, in round-robin order.
    rotation: VecDeque<Arc<str>>,
    len: usize,
    bytes: usize,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn len_of(&self, tenant: &str) -> usize {
        self.tenants.get(tenant).map_or(0, VecDeque::len)
    }

    pub(super) fn first_of(&self, tenant: &str) -> Option<&Claimed> {
        self.tenants.get(tenant)?.front()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub(super) fn push(&mut self, claimed: Claimed) {
        self.len += 1;
        self.bytes += bytes_in_memory(&claimed);
        match self.tenants.get_mut(tenant_of(&claimed)) {
            Some(waiting) => waiting.push_back(claimed),
            None => {
                let tenant = Arc::<str>::from(tenant_of(&claimed));
                self.rotation.push_back(tenant.clone());
                self.tenants.insert(tenant, [claimed].into());
            }
        }
    }

    /// Returns each tenant's first delivery, in round-robin order.
    pub(super) fn firsts(&self) -> impl Iterator<Item = &Claimed> {
        self.rotation
            .iter()
            .filter_map(|tenant| self.first_of(tenant))
    }

    /// Takes the delivery at this place in [`firsts`](Self::firsts). Its tenant goes to the back.
    pub(super) fn pop(&mut self, place: usize) -> Option<Claimed> {
        let tenant = self.rotation.remove(place)?;
        let waiting = self.tenants.get_mut(&tenant)?;
        let claimed = waiting.pop_front()?;
        if waiting.is_empty() {
            self.tenants.remove(&tenant);
        } else {
            self.rotation.push_back(tenant);
        }
        self.len -= 1;
        self.bytes -= bytes_in_memory(&claimed);
        Some(claimed)
    }

    pub(super) fn retain(&mut self, mut is_kept: impl FnMut(Claim) -> bool) {
        self.tenants.retain(|_, waiting| {
            waiting.retain(|claimed| is_kept(claimed.job.claim));
            !waiting.is_empty()
        });
        self.rotation
            .retain(|tenant| self.tenants.contains_key(tenant));
        self.len = self.tenants.values().map(VecDeque::len).sum();
        self.bytes = self.tenants.values().flatten().map(bytes_in_memory).sum();
    }
}

fn bytes_in_memory(claimed: &Claimed) -> usize {
    if claimed.has_body { claimed.size } else { 0 }
}
