//! A model of the contract of `InboxStore`, and of the operator's commands.

use std::{collections::BTreeMap, time::Duration};

use tower_webhook::{
    delivery::{Claim, DeliveryKey},
    inbox::{
        Delivery, Job,
        backend::{ClaimRequest, Claimed, NextState, Update, UpdateRequest, UpdateStatus, Updated},
    },
};

use crate::{
    history::Id,
    plan::{NAMESPACES, Planned},
};

const MAX_INLINE_SIZE: usize = 256 * 1024;

#[derive(Default)]
pub(crate) struct Store {
    /// Only the deliveries that are not done.
    pub(crate) rows: BTreeMap<Id, Row>,
    /// For each order key, the one delivery that may run.
    heads: BTreeMap<i64, Id>,
    /// A namespace, its tenant if it is only one, and the pause's start and end.
    pub(crate) pauses: Vec<(usize, Option<&'static str>, Duration, Duration)>,
    pub(crate) gives_successors: bool,
    /// The claims that were ended by a takeover or a skip, for the world to collect.
    pub(crate) taken: Vec<Claim>,
    tokens: u128,
}

pub(crate) struct Row {
    planned: Planned,
    due_at: Duration,
    pub(crate) is_dead: bool,
    attempts: u32,
    crashes: u32,
    claim: Option<Claim>,
    lease_until: Duration,
    locked_until: Duration,
    is_committed: bool,
}

pub(crate) fn id_of(claim: Claim) -> Id {
    Id::from_be_bytes(*claim.key.0.first_chunk().unwrap())
}

impl Store {
    pub(crate) fn enqueue(&mut self, id: Id, planned: Planned) {
        let row = Row {
            planned,
            due_at: planned.arrives_at,
            is_dead: false,
            attempts: 0,
            crashes: 0,
            claim: None,
            lease_until: Duration::ZERO,
            locked_until: Duration::ZERO,
            is_committed: false,
        };
        self.rows.insert(id, row);
    }

    pub(crate) fn claim(&mut self, request: &ClaimRequest, now: Duration) -> Vec<Claimed> {
        self.choose_heads();
        let mut due: Vec<_> = (self.rows.iter())
            .filter(|&(&id, row)| {
                let Planned {
                    namespace,
                    tenant,
                    size,
                    ..
                } = row.planned;
                let is_free = |claim| row.lease_until <= now && !request.held.contains(&claim);
                NAMESPACES[namespace] == request.namespace
                    && row.claim.is_none_or(is_free)
                    && self.is_due(id, now)
                    && size <= request.max_size.max(MAX_INLINE_SIZE)
                    && !request.skip_tenants.iter().any(|skipped| skipped == tenant)
            })
            .map(|(&id, row)| {
                (
                    row.planned.tenant <= &*request.after_tenant,
                    row.planned.tenant,
                    row.due_at,
                    id,
                )
            })
            .collect();
        due.sort_unstable();
        let by_tenant = || due.chunk_by(|a, b| a.1 == b.1);
        let share = request.limit.div_ceil(by_tenant().count().max(1));
        let picked = by_tenant()
            .flat_map(|rows| rows.iter().take(share))
            .take(request.limit);
        self.lease(
            picked.map(|&(.., id)| id),
            request.max_bytes,
            request.lease,
            now,
        )
    }

    pub(crate) fn update(&mut self, request: &UpdateRequest, now: Duration) -> Updated {
        let (mut statuses, mut freed) = (Vec::new(), Vec::new());
        for update in &request.updates {
            let id = id_of(update.claim);
            let order_key = self.rows.get(&id).and_then(|row| row.planned.order_key);
            statuses.push(self.apply(update, request.lease, now));
            freed.extend(
                order_key.filter(|_| self.gives_successors && !self.rows.contains_key(&id)),
            );
        }
        if !freed.is_empty() {
            self.choose_heads();
        }
        freed.sort_unstable();
        freed.dedup();
        let heads = freed.iter().filter_map(|key| self.heads.get(key).copied());
        let next: Vec<_> = heads
            .filter(|&id| self.is_due(id, now) && self.rows[&id].claim.is_none())
            .collect();
        let successors = self.lease(next, request.max_bytes, request.lease, now);
        Updated {
            statuses,
            successors,
        }
    }

    pub(crate) fn has_lease(&self, claim: Claim, now: Duration) -> bool {
        self.row_of(claim).is_some_and(|row| row.lease_until > now)
    }

    /// Completes a delivery as a handler's transaction does. Returns `false` if that is fenced out.
    pub(crate) fn commit(&mut self, claim: Claim) -> bool {
        let row = self.rows.get_mut(&id_of(claim));
        row.is_some_and(|row| {
            row.claim == Some(claim) && !std::mem::replace(&mut row.is_committed, true)
        })
    }

    pub(crate) fn lock(&mut self, claim: Claim, until: Duration) {
        if let Some(row) = self
            .rows
            .get_mut(&id_of(claim))
            .filter(|row| row.claim == Some(claim))
        {
            row.locked_until = until;
        }
    }

    /// When the earliest pause that now applies to a delivery began.
    pub(crate) fn paused_since(&self, planned: &Planned, now: Duration) -> Option<Duration> {
        let applying = self.pauses.iter().filter(|(namespace, tenant, _, end)| {
            *namespace == planned.namespace
                && tenant.is_none_or(|name| name == planned.tenant)
                && now < *end
        });
        applying.map(|(_, _, start, _)| *start).min()
    }

    /// Returns `true` if it was dead.
    pub(crate) fn retry(&mut self, id: Id, now: Duration) -> bool {
        let Some(row) = self.rows.get_mut(&id) else {
            return false;
        };
        row.due_at = row.due_at.min(now);
        if row.is_dead {
            (row.attempts, row.crashes) = (0, 0);
        }
        std::mem::take(&mut row.is_dead)
    }

    /// Returns `true` if it was pending or dead.
    pub(crate) fn skip(&mut self, id: Id, now: Duration) -> bool {
        let is_idle =
            |row: &Row| (row.claim.is_none() || row.lease_until <= now) && row.locked_until <= now;
        let is_skipped = self.rows.get(&id).is_some_and(is_idle);
        if is_skipped {
            self.taken.extend(self.rows.remove(&id).unwrap().claim);
            self.heads.retain(|_, head| *head != id);
        }
        is_skipped
    }

    fn row_of(&self, claim: Claim) -> Option<&Row> {
        self.rows
            .get(&id_of(claim))
            .filter(|row| row.claim == Some(claim))
    }

    fn choose_heads(&mut self) {
        for (&id, row) in self.rows.iter().filter(|(_, row)| !row.is_dead) {
            if let Some(key) = row.planned.order_key {
                self.heads.entry(key).or_insert(id);
            }
        }
    }

    fn is_due(&self, id: Id, now: Duration) -> bool {
        let row = &self.rows[&id];
        !row.is_dead
            && row.due_at.max(row.locked_until) <= now
            && row
                .planned
                .order_key
                .is_none_or(|key| self.heads.get(&key) == Some(&id))
            && self.paused_since(&row.planned, now).is_none()
    }

    fn lease(
        &mut self,
        ids: impl IntoIterator<Item = Id>,
        max_bytes: usize,
        lease: Duration,
        now: Duration,
    ) -> Vec<Claimed> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        for id in ids {
            if bytes >= max_bytes {
                break;
            }
            let row = self.rows.get_mut(&id).unwrap();
            let Planned {
                namespace,
                tenant,
                order_key,
                size,
                ..
            } = row.planned;
            bytes += size.min(MAX_INLINE_SIZE);
            self.tokens += 1;
            let mut key = DeliveryKey([0; 32]);
            *key.0.first_chunk_mut().unwrap() = id.to_be_bytes();
            let claim = Claim::new(key, self.tokens.to_be_bytes());
            if let Some(old) = row.claim.replace(claim) {
                row.crashes += u32::from(row.crashes < 2);
                self.taken.push(old);
            }
            row.lease_until = now + lease;
            let mut delivery = Delivery::new(key, NAMESPACES[namespace], "");
            delivery.tenant = (!tenant.is_empty()).then(|| tenant.to_owned());
            delivery.order_key = order_key;
            found.push(Claimed {
                job: Job::new(delivery, row.attempts + 1, claim),
                crashes: row.crashes,
                size,
                has_body: size <= MAX_INLINE_SIZE,
                is_committed: row.is_committed,
            });
        }
        found
    }

    fn apply(&mut self, update: &Update, lease: Duration, now: Duration) -> UpdateStatus {
        let Some(row) = self.row_of(update.claim) else {
            return UpdateStatus::Lost;
        };
        let is_paused =
            update.next == NextState::Start && self.paused_since(&row.planned, now).is_some();
        if is_paused || row.locked_until > now {
            return UpdateStatus::Deferred;
        }
        let id = id_of(update.claim);
        let row = self.rows.get_mut(&id).unwrap();
        match update.next {
            NextState::Renew => row.lease_until = now + lease,
            NextState::Start => (row.lease_until, row.crashes) = (now + lease, update.crashes),
            NextState::Done { .. } => {
                self.rows.remove(&id);
                self.heads.retain(|_, head| *head != id);
            }
            _ if row.is_committed => row.claim = None,
            NextState::Retry(wait) => {
                (row.claim, row.attempts, row.crashes) = (None, update.attempts, update.crashes);
                if !wait.is_zero() {
                    row.due_at = now + wait;
                }
            }
            NextState::Dead { blocks_key } => {
                (row.claim, row.is_dead) = (None, true);
                self.heads.retain(|_, head| blocks_key || *head != id);
            }
        }
        UpdateStatus::Applied
    }
}
