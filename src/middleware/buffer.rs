//! Buffers a request body up to the size cap, or drains it without keeping it.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, header};
use http_body::Body;

use crate::signature::{Reason, Rejection, headers::find_by_scan};

/// After this much in one poll, the reader yields, so that a body that is always ready cannot
/// starve other tasks.
const FRAMES_PER_POLL: usize = 64;
const BYTES_PER_POLL: u64 = 1024 * 1024;

#[derive(Default)]
pub(super) struct Buffer {
    /// The body, once all of it has arrived. Until then, a frame that may be the whole body, which
    /// is then handed on without a copy.
    pub(super) whole: Bytes,
    /// Frames are otherwise copied, so that tiny ones do not each pin a read buffer.
    joined: Vec<u8>,
    pub(super) received: u64,
    declared: u64,
}

impl Buffer {
    /// Records the declared length, and refuses one that is past the cap.
    #[inline]
    pub(super) fn open(
        &mut self,
        headers: &HeaderMap,
        body: &impl Body,
        cap: usize,
    ) -> Result<(), Rejection> {
        let content_length = || {
            headers
                .get(header::CONTENT_LENGTH)?
                .to_str()
                .ok()?
                .parse()
                .ok()
        };
        let hint = body.size_hint();
        self.declared = hint.exact().or_else(content_length).unwrap_or(hint.lower());
        match self.declared > cap as u64 {
            true => Err(Rejection::for_size(self.declared, cap)),
            false => Ok(()),
        }
    }

    #[inline]
    pub(super) fn poll_collect<B: Body>(
        &mut self,
        body: Pin<&mut B>,
        cap: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let Poll::Ready(outcome) = self.poll_frames(body, cap as u64, true, cx) else {
            self.joined.extend_from_slice(&mem::take(&mut self.whole));
            return Poll::Pending;
        };
        if !self.joined.is_empty() {
            self.whole = mem::take(&mut self.joined).into();
        }
        Poll::Ready(outcome)
    }

    /// Whether to read the rest of a refused body. A server that answers during the upload closes
    /// the connection on it, and the sender sees a broken pipe instead of the reason.
    pub(super) fn is_worth_draining(&self, headers: &HeaderMap, cap: usize) -> bool {
        // Reading would tell a waiting client to send a body that nobody wants.
        let is_waiting = self.received == 0 && expects_continue(headers);
        !is_waiting && self.declared.max(self.received) <= drain_limit(cap)
    }

    pub(super) fn poll_drain<B: Body>(
        &mut self,
        body: Pin<&mut B>,
        cap: usize,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.poll_frames(body, drain_limit(cap), false, cx)
            .map(drop)
    }

    /// Frees the buffered bytes.
    pub(super) fn discard(&mut self) {
        (self.whole, self.joined) = Default::default();
    }

    /// The memory that the body holds.
    pub(super) fn capacity(&self) -> usize {
        self.joined.capacity() + self.whole.len()
    }

    #[inline]
    fn poll_frames<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        limit: u64,
        keep: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let pause_at = self.received.saturating_add(BYTES_PER_POLL);
        for _ in 0..FRAMES_PER_POLL {
            if body.is_end_stream() {
                return Poll::Ready(Ok(()));
            }
            if self.received > pause_at {
                break;
            }
            let Some(frame) = ready!(body.as_mut().poll_frame(cx)) else {
                return Poll::Ready(Ok(()));
            };
            let note = "the body's stream failed or was cut off";
            let frame = frame.map_err(|_| Rejection::new(Reason::BodyUnreadable, note))?;
            // Trailers are unsigned, so they are dropped.
            let Ok(data) = frame.into_data() else {
                continue;
            };
            self.received = self.received.saturating_add(data.remaining() as u64);
            if self.received > limit {
                return Poll::Ready(Err(Rejection::for_size(self.received, limit as usize)));
            }
            if keep && data.has_remaining() {
                self.push(data, limit);
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    #[inline]
    fn push(&mut self, mut data: impl Buf, cap: u64) {
        let total = self.received as usize;
        if data.remaining() == total {
            self.whole = data.copy_to_bytes(total);
            return;
        }
        if total > self.joined.capacity() {
            // Grow with the bytes received. `Content-Length` is untrusted, so it only caps the growth.
            let ceiling = if self.declared >= self.received {
                self.declared
            } else {
                cap
            };
            let capacity = self.received.saturating_mul(2).min(ceiling) as usize;
            self.joined.reserve_exact(capacity - self.joined.len());
        }
        self.joined.extend_from_slice(&mem::take(&mut self.whole));
        self.joined.put(data);
    }
}

/// Returns `true` for `Expect: 100-continue`: the client sends its body only once the server starts
/// to read it.
#[inline]
pub(super) fn expects_continue(headers: &HeaderMap) -> bool {
    let expects = find_by_scan(headers, &header::EXPECT);
    expects.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}

/// The most bytes to drain from a refused body. Past that the layer answers at once, and the sender
/// may see only a closed connection.
fn drain_limit(cap: usize) -> u64 {
    (cap as u64).saturating_mul(2)
}
