//! One deadline for all of a request's waiting, on any executor. A request that never waits never
//! reads the clock.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_timer::Delay;

use crate::clock::Instant;

/// JavaScript's timers overflow after 24 days, so a longer wait is made of several.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(super) struct Deadline {
    started: Option<Instant>,
    timer: Option<Delay>,
}

impl Deadline {
    /// Resolves once `allowed` has passed since the first call.
    pub(super) fn poll_passed(&mut self, allowed: Duration, cx: &mut Context<'_>) -> Poll<()> {
        let started = *self.started.get_or_insert_with(Instant::now);
        loop {
            let remaining = allowed.saturating_sub(started.elapsed());
            if remaining.is_zero() {
                return Poll::Ready(());
            }
            let timer = self
                .timer
                .get_or_insert_with(|| Delay::new(remaining.min(LONGEST_SLEEP)));
            ready!(Pin::new(timer).poll(cx));
            self.timer = None;
        }
    }
}
