//! Alarms on JavaScript's timers. Each has its own, since Cloudflare Workers cancel a timer when the
//! request that started it ends.

use std::{io, pin::Pin, task::Context, time::Duration};

use futures_timer::Delay;

use crate::clock::Instant;

/// JavaScript's timers overflow after 24 days, so a longer wait is made of several.
const LONGEST_SLEEP: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(super) struct Alarm(Option<Delay>);

impl Alarm {
    /// Has the task woken by `due`.
    pub(super) fn set(&mut self, due: Instant, cx: &mut Context<'_>) -> io::Result<()> {
        let start = || Delay::new((due - Instant::now()).min(LONGEST_SLEEP));
        if Pin::new(self.0.get_or_insert_with(start))
            .poll(cx)
            .is_ready()
        {
            self.0 = None;
            cx.waker().wake_by_ref();
        }
        Ok(())
    }
}
