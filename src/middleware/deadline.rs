//! One deadline for all of a request's waiting, on any executor. A request that never waits never
//! reads the clock.
//!
//! Starting or dropping a `Delay` wakes its thread, which costs as much as a small request. So all
//! deadlines share one, set for the earliest.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures_timer::Delay;

use crate::clock::Instant;

/// JavaScript's timers overflow after 24 days, so a longer wait is made of several.
const LONGEST_SLEEP: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(super) struct Deadline(Option<(Arc<Timer>, Entry)>);

/// A request's deadline, and a sequence number that keeps equal deadlines apart.
type Entry = (Instant, u64);

#[derive(Default)]
struct Timer(Mutex<Schedule>);

#[derive(Default)]
struct Schedule {
    waiting: BTreeMap<Entry, Waker>,
    last_number: u64,
    /// When `delay` fires. The number shows whether another thread has set a newer alarm meanwhile.
    alarm: Option<Entry>,
    delay: Option<Delay>,
}

impl Deadline {
    /// Resolves once `allowed` has passed since the first call.
    pub(super) fn poll_passed(&mut self, allowed: Duration, cx: &mut Context<'_>) -> Poll<()> {
        let now = Instant::now();
        if self.0.is_none() {
            self.0 = now.checked_add(allowed).map(|due| {
                let timer = Timer::get();
                let entry = timer.lock().number(due);
                (timer, entry)
            });
        }
        match &self.0 {
            Some((_, (due, _))) if *due <= now => return Poll::Ready(()),
            Some((timer, entry)) => {
                let mut schedule = timer.lock();
                schedule.waiting.insert(*entry, cx.waker().clone());
                timer.set_alarm(schedule);
            }
            None => {}
        }
        Poll::Pending
    }
}

impl Drop for Deadline {
    #[inline]
    fn drop(&mut self) {
        if let Some((timer, entry)) = &self.0 {
            // A waker may own its task, so it is dropped only once the lock is free.
            let _waker = timer.lock().waiting.remove(entry);
        }
    }
}

impl Schedule {
    fn number(&mut self, due: Instant) -> Entry {
        self.last_number += 1;
        (due, self.last_number)
    }
}

impl Timer {
    fn get() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Timer>> = LazyLock::new(Arc::default);
        // Cloudflare Workers cancel a timer when the request that started it ends.
        match cfg!(target_family = "wasm") {
            true => Arc::default(),
            false => SHARED.clone(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Schedule> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes sure that the alarm fires no later than the earliest deadline.
    fn set_alarm(self: &Arc<Self>, mut schedule: MutexGuard<'_, Schedule>) {
        let Some(&(due, _)) = schedule.waiting.keys().next() else {
            return;
        };
        if schedule.alarm.is_some_and(|(rings, _)| rings <= due) {
            return;
        }
        let alarm = Some(schedule.number(due));
        schedule.alarm = alarm;
        // A delay can fire while it is being polled, and its waker takes the lock.
        drop(schedule);
        let mut delay = Delay::new(
            due.saturating_duration_since(Instant::now())
                .min(LONGEST_SLEEP),
        );
        let waker = Waker::from(Arc::new(AlarmWaker(Arc::downgrade(self))));
        if Pin::new(&mut delay)
            .poll(&mut Context::from_waker(&waker))
            .is_ready()
        {
            return waker.wake();
        }
        let mut schedule = self.lock();
        if schedule.alarm == alarm {
            schedule.delay = Some(delay);
        }
    }
}

/// Wakes the requests whose deadline has passed, and sets the next alarm.
struct AlarmWaker(Weak<Timer>);

impl Wake for AlarmWaker {
    fn wake(self: Arc<Self>) {
        let Some(timer) = self.0.upgrade() else {
            return;
        };
        let mut schedule = timer.lock();
        let later = schedule.waiting.split_off(&(Instant::now(), u64::MAX));
        let due = std::mem::replace(&mut schedule.waiting, later);
        schedule.alarm = None;
        timer.set_alarm(schedule);
        due.into_values().for_each(Waker::wake);
    }
}
