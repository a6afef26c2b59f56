//! Hands a body to a hash in slices, so that a large one does not hold up an executor's thread.

use std::{fmt, future::poll_fn, mem, task::Poll};

/// Hashed between two turns of the executor: about 0.15 ms with SHA extensions, 1 ms without.
pub(crate) const SLICE_LEN: usize = 256 * 1024;

/// The body that [`Sender::check`](super::Sender::check) hashes. The trait's example shows how.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub(crate) bytes: &'a [u8],
    /// Whether an executor is there to yield to.
    pub(crate) yields: bool,
}

impl<'a> Payload<'a> {
    /// Calls `update` with each slice in turn, and lets other tasks run in between.
    #[inline]
    pub async fn for_each_chunk(self, mut update: impl FnMut(&[u8])) {
        if !self.yields {
            return update(self.bytes);
        }
        for (index, slice) in self.bytes.chunks(SLICE_LEN).enumerate() {
            if index > 0 {
                self.yield_now().await;
            }
            update(slice);
        }
    }

    /// Lets other tasks run, if the body is large. Call it after a long step that cannot be sliced.
    pub async fn yield_now(self) {
        let mut is_due = self.yields;
        poll_fn(|cx| {
            if !mem::take(&mut is_due) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// The whole body.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Bytes that are signed in the body's place, such as a form's sorted fields, to feed in the
    /// same way.
    pub fn with_bytes(self, bytes: &[u8]) -> Payload<'_> {
        let yields = self.yields;
        Payload { bytes, yields }
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let len = self.bytes.len();
        f.debug_struct("Payload").field("len", &len).finish()
    }
}
