//! Deadlines on any executor. A request that never waits never reads the clock.

use std::{
    io,
    task::{Context, Poll},
    time::Duration,
};

use crate::clock::Instant;

cfg_select! {
    all(feature = "wasm", target_family = "wasm") => {
        mod javascript;
        use javascript::Alarm;
    }
    _ => {
        mod thread;
        use thread::Alarm;
    }
}

#[derive(Default)]
pub(crate) struct Deadline {
    started: Option<Instant>,
    alarm: Alarm,
}

impl Deadline {
    /// Resolves once `allowed` has passed since the first call, or fails if nothing could wake the
    /// task by then.
    pub(crate) fn poll(&mut self, allowed: Duration, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let now = Instant::now();
        match self.started.get_or_insert(now).checked_add(allowed) {
            Some(due) if due <= now => return Poll::Ready(Ok(())),
            Some(due) => self.alarm.set(due, cx)?,
            None => {}
        }
        Poll::Pending
    }
}
