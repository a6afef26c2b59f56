//! Checks what handlers did, in a simulation or in real processes: nothing that was acknowledged is
//! lost, and the deliveries of an order key neither overlap nor overtake each other.

use std::collections::{BTreeMap, BTreeSet};

/// A delivery's number. Those with one order key are numbered in the order of their arrival.
pub(crate) type Id = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Acknowledged {
        id: Id,
        order_key: Option<i64>,
    },
    Started {
        id: Id,
        process: u32,
    },
    Ended {
        id: Id,
        process: u32,
        has_succeeded: bool,
    },
    /// The process was killed, froze or lost the store, so others may take over what it runs. That
    /// includes one handler that had passed the check of its lease and has yet to note its start.
    Stalled {
        process: u32,
    },
    /// It was skipped, or is dead and blocks nothing. If it is retried, it is outside the order.
    SetAside {
        id: Id,
    },
}

#[derive(Default)]
pub(crate) struct History {
    order_keys: BTreeMap<Id, i64>,
    lines: BTreeMap<i64, Line>,
    /// The acknowledged deliveries that have neither succeeded nor been set aside.
    open: BTreeSet<Id>,
    set_aside: BTreeSet<Id>,
    stalled: BTreeSet<u32>,
}

#[derive(Default)]
struct Line {
    open: BTreeSet<Id>,
    latest_started: Id,
    running: Option<(Id, u32)>,
}

impl History {
    /// Panics if the event breaks a promise.
    pub(crate) fn add(&mut self, event: Event) {
        match event {
            Event::Acknowledged { id, order_key } => {
                self.open.insert(id);
                if let Some(key) = order_key {
                    self.order_keys.insert(id, key);
                    self.lines.entry(key).or_default().open.insert(id);
                }
            }
            Event::Started { id, process } => self.start(id, process),
            Event::Ended {
                id,
                process,
                has_succeeded,
            } => {
                if let Some(line) = self.line_of(id) {
                    line.running.take_if(|running| *running == (id, process));
                }
                if has_succeeded {
                    self.close(id);
                }
            }
            Event::Stalled { process } => {
                self.stalled.insert(process);
                for line in self.lines.values_mut() {
                    line.running.take_if(|(_, owner)| *owner == process);
                }
            }
            Event::SetAside { id } => {
                self.set_aside.insert(id);
                self.close(id);
            }
        }
    }

    pub(crate) fn assert_nothing_is_lost(&self) {
        assert!(self.open.is_empty(), "lost: {:?}", self.open);
    }

    fn start(&mut self, id: Id, process: u32) {
        let (may_be_stale, is_in_order) =
            (self.stalled.remove(&process), !self.set_aside.contains(&id));
        let Some(line) = self.line_of(id) else {
            return;
        };
        if is_in_order {
            let first = line.open.first();
            assert!(
                first.is_none_or(|&first| first >= id),
                "{id} overtook {first:?}"
            );
            let latest = line.latest_started;
            assert!(may_be_stale || id >= latest, "{id} started after {latest}");
            line.latest_started = latest.max(id);
        }
        if !may_be_stale {
            let other = line.running.replace((id, process));
            assert_eq!(
                other, None,
                "{id} started beside another with its order key"
            );
        }
    }

    fn close(&mut self, id: Id) {
        self.open.remove(&id);
        if let Some(line) = self.line_of(id) {
            line.open.remove(&id);
        }
    }

    fn line_of(&mut self, id: Id) -> Option<&mut Line> {
        self.lines.get_mut(self.order_keys.get(&id)?)
    }
}
