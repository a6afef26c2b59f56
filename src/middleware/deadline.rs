//! One deadline for all of a request's waiting. A request that never waits never reads the clock.

#[cfg(not(feature = "tokio"))]
use std::time::Instant;
use std::{
    task::{Context, Poll},
    time::Duration,
};

#[cfg(feature = "tokio")]
use tokio::time::{Instant, Sleep};

pub(super) struct Deadline {
    allowed: Duration,
    started: Option<Instant>,
    #[cfg(feature = "tokio")]
    timer: Option<Timer>,
}

#[cfg(feature = "tokio")]
type Timer = std::pin::Pin<Box<Sleep>>;

impl Deadline {
    #[inline]
    pub(super) fn new(allowed: Duration) -> Self {
        Self {
            allowed,
            started: None,
            #[cfg(feature = "tokio")]
            timer: None,
        }
    }

    /// The first call starts the clock.
    pub(super) fn has_passed(&mut self) -> bool {
        self.remaining().is_zero()
    }

    fn remaining(&mut self) -> Duration {
        self.allowed
            .saturating_sub(self.started.get_or_insert_with(Instant::now).elapsed())
    }

    /// Without a timer nothing wakes the task, so the deadline is noticed at its next poll.
    #[cfg_attr(
        not(feature = "tokio"),
        expect(unused_variables, reason = "only a timer can wake the task")
    )]
    pub(super) fn poll_passed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Not left to the timer, which stays pending while a busy body uses up tokio's task budget.
        if self.has_passed() {
            return Poll::Ready(());
        }
        #[cfg(feature = "tokio")]
        {
            if self.timer.is_none() {
                self.timer = arm(self.remaining());
            }
            if let Some(timer) = &mut self.timer {
                return timer.as_mut().poll(cx);
            }
        }
        Poll::Pending
    }
}

#[cfg(feature = "tokio")]
fn arm(remaining: Duration) -> Option<Timer> {
    use std::{cell::Cell, panic::catch_unwind};
    use tokio::runtime::{Handle, Id};

    thread_local! {
        static WITHOUT_TIMERS: Cell<Option<Id>> = const { Cell::new(None) };
    }
    let runtime = Handle::try_current().ok()?.id();
    if WITHOUT_TIMERS.get() == Some(runtime) {
        return None;
    }
    // tokio cannot be asked whether a runtime has timers; it can only panic, so it is tried once.
    let timer = catch_unwind(|| Box::pin(tokio::time::sleep(remaining)));
    timer
        .inspect_err(|_| WITHOUT_TIMERS.set(Some(runtime)))
        .ok()
}
