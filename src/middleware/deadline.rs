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
    timer: Timer,
}

#[cfg(feature = "tokio")]
enum Timer {
    Unarmed,
    Armed(std::pin::Pin<Box<Sleep>>),
    Unavailable,
}

impl Deadline {
    #[inline]
    pub(super) fn new(allowed: Duration) -> Self {
        Self {
            allowed,
            started: None,
            #[cfg(feature = "tokio")]
            timer: Timer::Unarmed,
        }
    }

    pub(super) fn start(&mut self) -> Instant {
        *self.started.get_or_insert_with(Instant::now)
    }

    #[inline]
    pub(super) fn has_passed(&self) -> bool {
        self.started
            .is_some_and(|started| started.elapsed() >= self.allowed)
    }

    /// Without a timer nothing wakes the task, so the deadline is noticed at its next poll.
    #[cfg_attr(
        not(feature = "tokio"),
        expect(unused_variables, reason = "only a timer can wake the task")
    )]
    pub(super) fn poll_passed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let started = self.start();
        #[cfg(feature = "tokio")]
        {
            if matches!(self.timer, Timer::Unarmed) {
                self.timer = Timer::arm(self.allowed.saturating_sub(started.elapsed()));
            }
            if let Timer::Armed(sleep) = &mut self.timer {
                return sleep.as_mut().poll(cx);
            }
        }
        if self.has_passed() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

#[cfg(feature = "tokio")]
impl Timer {
    fn arm(remaining: Duration) -> Self {
        if tokio::runtime::Handle::try_current().is_err() {
            return Self::Unavailable;
        }
        // tokio has no way to ask whether a runtime was built with timers; it can only panic.
        std::panic::catch_unwind(|| Box::pin(tokio::time::sleep(remaining)))
            .map_or(Self::Unavailable, Self::Armed)
    }
}
