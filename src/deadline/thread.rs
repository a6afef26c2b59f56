//! Alarms on one thread for the whole process, which sleeps until the earliest.

use std::{
    collections::BTreeMap,
    io, mem,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Waker},
    thread::{self, JoinHandle},
    time::Instant,
};

#[derive(Default)]
pub(super) struct Alarm(Option<Entry>);

/// When an alarm is due, and a sequence number that keeps equal times apart.
type Entry = (Instant, u64);

struct Schedule {
    waiting: BTreeMap<Entry, Waker>,
    last_number: u64,
    /// When the thread wakes by itself. Waking it costs as much as a small request, so a later alarm
    /// leaves it asleep.
    wakes_at: Option<Instant>,
    thread: Option<JoinHandle<()>>,
}

fn schedule() -> MutexGuard<'static, Schedule> {
    static SCHEDULE: Mutex<Schedule> = Mutex::new(Schedule {
        waiting: BTreeMap::new(),
        last_number: 0,
        wakes_at: None,
        thread: None,
    });
    SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Alarm {
    /// Has the task woken at `due`, which is the same in each call. Fails if the thread cannot
    /// start, and the next call tries again.
    pub(super) fn set(&mut self, due: Instant, cx: &mut Context<'_>) -> io::Result<()> {
        let mut schedule = schedule();
        match &schedule.thread {
            Some(running) if !running.is_finished() => {
                if schedule.wakes_at.is_none_or(|time| due < time) {
                    running.thread().unpark();
                    schedule.wakes_at = Some(due);
                }
            }
            _ => {
                let thread = thread::Builder::new().name("webhook-timer".into());
                schedule.thread = Some(thread.spawn(ring_for_ever)?);
            }
        }
        schedule.last_number += 1;
        let entry = *self.0.get_or_insert((due, schedule.last_number));
        let _replaced = schedule.waiting.insert(entry, cx.waker().clone());
        // A waker may own its task, so it is dropped only once the lock is free.
        drop(schedule);
        Ok(())
    }
}

impl Drop for Alarm {
    #[inline]
    fn drop(&mut self) {
        if let Some(entry) = &self.0 {
            let _waker = schedule().waiting.remove(entry);
        }
    }
}

fn ring_for_ever() {
    loop {
        let mut schedule = schedule();
        let later = schedule.waiting.split_off(&(Instant::now(), u64::MAX));
        let next = later.keys().next().map(|(due, _)| *due);
        let due = mem::replace(&mut schedule.waiting, later);
        schedule.wakes_at = next;
        drop(schedule);
        due.into_values().for_each(Waker::wake);
        match next {
            Some(next) => thread::park_timeout(next.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
    }
}
