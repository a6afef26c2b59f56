//! Passes a body to a hasher in chunks, so that a large one does not block an executor's thread.

use std::{fmt, future::poll_fn, mem, task::Poll};

/// The bytes that are hashed between two yields: about 0.15 ms with SHA extensions, 1 ms without.
pub(crate) const SLICE_LEN: usize = 256 * 1024;

/// The request body, for [`Sender::check`](super::Sender::check) to hash without blocking the
/// executor.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub(crate) bytes: &'a [u8],
    /// Whether to yield. It is `false` for a small body, and outside the layer.
    pub(crate) yields: bool,
}

impl<'a> Payload<'a> {
    /// Calls `update` with each chunk of the body in order. For a large body it yields to other
    /// tasks in between.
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

    /// Yields to other tasks if the body is large. Call it after a long step that cannot be split
    /// into chunks.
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

    /// Returns the whole body.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Returns a payload of `bytes` that yields as this one does, for a sender that signs a
    /// canonical form of the body, such as a form's sorted fields.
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
