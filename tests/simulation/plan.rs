//! What one seed asks for. Each feature and each kind of fault is switched on by itself, so that rare
//! pairs meet and are not drowned out by all the others.

use std::time::Duration;

use fastrand::Rng;

pub(crate) const NAMESPACES: [&str; 2] = ["first", "second"];
pub(crate) const TENANTS: [&str; 4] = ["", "busy", "other", QUIET];

/// Its deliveries are small, quick and unordered, and their wait is checked.
pub(crate) const QUIET: &str = "quiet";

/// Deliveries arrive and faults begin within this time.
pub(crate) const ACTIVE: Duration = Duration::from_secs(6);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) struct Plan {
    pub(crate) processes: usize,
    /// Each process has a worker for each.
    pub(crate) namespaces: usize,
    pub(crate) concurrency: usize,
    pub(crate) lease: Duration,
    pub(crate) round_trip: Duration,
    /// How much longer than a claim an update takes to return.
    pub(crate) update_lag: Duration,
    pub(crate) dead_blocks_key: bool,
    pub(crate) gives_successors: bool,
    /// Whether only the tenant `busy` has slow handlers and large bodies, so that it alone can crowd
    /// out the quiet one.
    pub(crate) has_one_hog: bool,
    /// In the order of their arrival.
    pub(crate) deliveries: Vec<Planned>,
    pub(crate) faults: Vec<(Duration, Fault)>,
    pub(crate) commands: Vec<(Duration, Operator)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Planned {
    pub(crate) arrives_at: Duration,
    pub(crate) namespace: usize,
    pub(crate) tenant: &'static str,
    pub(crate) order_key: Option<i64>,
    pub(crate) size: usize,
    pub(crate) takes: Duration,
    pub(crate) handler: Handler,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Handler {
    Succeeds,
    /// Its first attempt runs into the deadline.
    HangsOnce,
    /// Its first attempt fails, with this backoff.
    FailsOnce(Duration),
    /// Its body cannot be read at its first attempt.
    UnreadableOnce,
    Hopeless,
    KillsItsProcess,
    /// It completes the delivery in its own transaction, and then fails.
    Commits,
    /// Its connection is dropped at its commit, so its row stays locked for this long.
    LocksItsRow(Duration),
}

#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub(crate) process: usize,
    pub(crate) kind: FaultKind,
    pub(crate) lasts: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FaultKind {
    Kill,
    Deploy,
    Freeze,
    /// No call reaches the store.
    Outage,
    /// Calls are slow, fail, lose their replies, or land after they have timed out.
    Flaky,
}

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    /// A namespace, or one tenant in it, for this long.
    Pause(usize, Option<&'static str>, Duration),
    Retry(usize),
    /// Removing a dead delivery is the same to a worker.
    Skip(usize),
}

impl Plan {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        let mut plan = Self {
            processes: rng.usize(1..=3),
            namespaces: rng.usize(1..=2),
            concurrency: pick(rng, &[1, 2, 8, 8]),
            lease: ms(pick(rng, &[3000, 7500])),
            // The last is longer than the poll interval.
            round_trip: ms(pick(rng, &[1, 1, 1, 10, 10, 50, 50, 800])),
            update_lag: Duration::ZERO,
            dead_blocks_key: rng.bool(),
            gives_successors: rng.bool(),
            has_one_hog: rng.bool(),
            deliveries: Vec::new(),
            faults: Vec::new(),
            commands: Vec::new(),
        };
        plan.add_deliveries(rng);
        plan.add_faults(rng);
        plan.add_commands(rng);
        plan
    }

    fn add_deliveries(&mut self, rng: &mut Rng) {
        let mut handlers = vec![Handler::Succeeds; 12];
        let special = [
            Handler::HangsOnce,
            Handler::FailsOnce(ms(200)),
            Handler::FailsOnce(Duration::from_hours(6)),
            Handler::UnreadableOnce,
            Handler::Hopeless,
            Handler::Commits,
            Handler::LocksItsRow(between(rng, ms(100), ms(8000))),
        ];
        handlers.extend(special.into_iter().filter(|_| one_in(rng, 4)));
        let (tenants, order_keys) = (rng.usize(1..=TENANTS.len()), pick(rng, &[0, 1, 4]));
        let [has_large, has_slow, is_burst] = [3, 2, 2].map(|n| one_in(rng, n));
        for _ in 0..rng.usize(1..40) {
            let (namespace, tenant) = (rng.usize(..self.namespaces), rng.usize(..tenants));
            let is_plain =
                TENANTS[tenant] == QUIET || (self.has_one_hog && TENANTS[tenant] != "busy");
            let is_ordered = TENANTS[tenant] != QUIET && order_keys > 0 && !one_in(rng, 4);
            let is_large = has_large && !is_plain && rng.bool();
            let longest = if has_slow && !is_plain && rng.bool() {
                4000
            } else {
                20
            };
            self.deliveries.push(Planned {
                arrives_at: between(
                    rng,
                    ms(0),
                    if is_burst && !is_plain {
                        ms(10)
                    } else {
                        ACTIVE
                    },
                ),
                namespace,
                tenant: TENANTS[tenant],
                order_key: is_ordered
                    .then(|| (namespace * 100 + tenant * 10 + rng.usize(..order_keys)) as i64),
                size: if is_large {
                    pick(rng, &[1, 13, 13, 25, 100]) << 20
                } else {
                    1000
                },
                takes: between(rng, ms(0), ms(longest)),
                handler: if is_plain {
                    Handler::Succeeds
                } else {
                    pick(rng, &handlers)
                },
            });
        }
        let (count, hog) = (
            self.deliveries.len(),
            Planned {
                arrives_at: ms(0),
                namespace: 0,
                tenant: "busy",
                order_key: None,
                size: pick(rng, &[1000, 200_000]),
                takes: ms(0),
                handler: Handler::Succeeds,
            },
        );
        match rng.usize(..400) {
            0..50 => self.deliveries[rng.usize(..count)].handler = Handler::KillsItsProcess,
            50..70 => self.deliveries.extend(
                [Planned {
                    size: 13 << 20,
                    takes: ms(4000),
                    ..hog
                }; 10],
            ),
            // Enough to reach the limits on claiming ahead, and on what a crash repeats.
            70 => {
                self.deliveries.extend(vec![hog; 3000]);
                self.update_lag = pick(rng, &[ms(0), ms(300)]);
            }
            _ => {}
        }
        self.deliveries.sort_by_key(|planned| planned.arrives_at);
    }

    fn add_faults(&mut self, rng: &mut Rng) {
        use FaultKind::*;
        for kind in [Kill, Deploy, Freeze, Outage, Flaky] {
            for _ in 0..pick(rng, &[0, 0, 0, 0, 0, 0, 1, 2]) {
                // Just after an arrival, there is work under way to disturb.
                let at = pick(rng, &self.deliveries).arrives_at
                    + between(rng, ms(0), self.round_trip * 4 + ms(50));
                let (process, lasts) = (
                    rng.usize(..self.processes),
                    between(rng, ms(10), self.lease * 2),
                );
                self.faults.push((
                    at,
                    Fault {
                        process,
                        kind,
                        lasts,
                    },
                ));
            }
        }
    }

    fn add_commands(&mut self, rng: &mut Rng) {
        for _ in 0..pick(rng, &[0, 0, 2, 8]) {
            let (id, tenant) = (rng.usize(..self.deliveries.len()), pick(rng, &TENANTS));
            let command = match rng.u8(..4) {
                0 => Operator::Pause(
                    rng.usize(..self.namespaces),
                    rng.bool().then_some(tenant),
                    between(rng, ms(0), ACTIVE),
                ),
                1 => Operator::Skip(id),
                _ => Operator::Retry(id),
            };
            self.commands.push((between(rng, ms(0), ACTIVE), command));
        }
    }
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub(crate) fn one_in(rng: &mut Rng, n: u32) -> bool {
    rng.u32(..n) == 0
}

pub(crate) fn between(rng: &mut Rng, least: Duration, most: Duration) -> Duration {
    least + (most - least).mul_f64(rng.f64())
}
