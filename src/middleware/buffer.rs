//! Reads a body under the cap, the deadline and the memory budget.
//!
//! A refused request's body is still read, and thrown away: a server that answers during the upload
//! closes the connection on it, and the sender sees a broken pipe instead of the reason.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, header};
use http_body::Body;

use super::{budget::Reservation, config::BodyLimits, deadline::Deadline};
use crate::verify::rejection::{Reason, Rejection};

/// After this much in one poll, a body that is always ready lets other tasks run.
const FRAMES_PER_POLL: usize = 64;
const BYTES_PER_POLL: u64 = 1024 * 1024;

#[derive(Default)]
pub(super) struct Buffer {
    /// The first frame for as long as it is the only one, and in the end the whole body.
    whole: Bytes,
    /// Several frames are copied, so that tiny ones do not each pin a read buffer.
    joined: Vec<u8>,
    reservation: Reservation,
    received: u64,
    declared: u64,
    /// The most that is kept. A longer body is thrown away whole.
    keep: usize,
    refusal: Option<Rejection>,
    finished: bool,
}

impl Buffer {
    /// Takes note of the request's head, with the refusal that its headers earned, if any, and
    /// the bytes to keep in spite of that.
    #[inline]
    pub(super) fn open(
        &mut self,
        headers: &HeaderMap,
        body: &impl Body,
        refused: Option<(Rejection, usize)>,
        limits: &BodyLimits,
    ) {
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
        self.keep = limits.cap;
        if let Some((rejection, keep)) = refused {
            self.refusal = Some(rejection);
            self.keep = keep.min(limits.cap);
        }
        if self.declared > limits.cap as u64 {
            self.refuse(Rejection::of_size(self.declared, limits.cap));
        }
        if self.refusal.is_some() {
            // Reading would tell a waiting client to send a body that nobody wants.
            let expectation = headers.get(header::EXPECT);
            let is_waiting = expectation
                .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
            self.finished = is_waiting || self.declared > drain_limit(limits);
        }
    }

    /// Reads to the end, or as far as it is worth reading.
    #[inline]
    pub(super) fn poll_fill<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        limits: &BodyLimits,
        deadline: &mut Deadline,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if self.finished {
            return Poll::Ready(());
        }

        let pause_at = self.received.saturating_add(BYTES_PER_POLL);
        for _ in 0..FRAMES_PER_POLL {
            if body.is_end_stream() || self.received > drain_limit(limits) {
                return self.finish();
            }
            if self.received > pause_at {
                break;
            }
            match body.as_mut().poll_frame(cx) {
                // Trailers are unsigned, so they are dropped.
                Poll::Ready(Some(Ok(frame))) => {
                    frame.into_data().map_or((), |data| self.push(data, limits))
                }
                Poll::Ready(Some(Err(_))) => {
                    self.refuse(Rejection::new(
                        Reason::BodyUnreadable,
                        "the body's stream failed or was cut off",
                    ));
                    return self.finish();
                }
                Poll::Ready(None) => return self.finish(),
                Poll::Pending => {
                    ready!(deadline.poll_passed(cx));
                    return self.time_out(limits);
                }
            }
        }
        // The deadline is checked after reading: a body that came in time is not at fault for a late poll.
        if deadline.has_passed() {
            return self.time_out(limits);
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// The first reason that the request gave to refuse it.
    #[inline]
    pub(super) fn take_refusal(&mut self) -> Option<Rejection> {
        self.refusal.take()
    }

    /// The body, once it is filled; empty if it was not kept.
    #[inline]
    pub(super) fn bytes(&self) -> &Bytes {
        &self.whole
    }

    #[inline]
    pub(super) fn take_bytes(&mut self) -> Bytes {
        mem::take(&mut self.whole)
    }

    #[inline]
    fn push(&mut self, mut data: impl Buf, limits: &BodyLimits) {
        let (held, len) = (self.received, data.remaining());
        if len == 0 {
            return;
        }
        self.received = held.saturating_add(len as u64);
        if self.received > self.keep as u64 {
            return self.refuse(Rejection::of_size(self.received, limits.cap));
        }
        let total = self.received as usize;
        if !self
            .reservation
            .cover(total, &limits.budget, limits.memory.max(limits.cap))
        {
            return self.refuse(Rejection::new(
                Reason::Overloaded,
                "unverified bodies have used up the memory budget",
            ));
        }
        if held == 0 {
            self.whole = data.copy_to_bytes(len);
            return;
        }
        if total > self.joined.capacity() {
            // Room follows the bytes that arrived. A declared length may lie, so it only holds back.
            let ceiling = if self.declared >= self.received {
                self.declared as usize
            } else {
                self.keep
            };
            self.joined
                .reserve_exact(total.saturating_mul(2).min(ceiling) - self.joined.len());
        }
        self.joined.extend_from_slice(&mem::take(&mut self.whole));
        self.joined.put(data);
    }

    /// Lets go of all that is held. The first reason stands.
    fn refuse(&mut self, rejection: Rejection) {
        self.refusal.get_or_insert(rejection);
        self.keep = 0;
        self.whole = Bytes::new();
        self.joined = Vec::new();
        self.reservation = Reservation::default();
    }

    fn time_out(&mut self, limits: &BodyLimits) -> Poll<()> {
        let note = format!(
            "only {} bytes of the body came within {:?}",
            self.received, limits.deadline
        );
        self.refuse(Rejection::new(Reason::BodyTimeout, note));
        self.finish()
    }

    #[inline]
    fn finish(&mut self) -> Poll<()> {
        if !self.joined.is_empty() {
            self.whole = mem::take(&mut self.joined).into();
        }
        self.finished = true;
        Poll::Ready(())
    }
}

/// A sender that is further over the cap than this does not get to read the reason.
#[inline]
fn drain_limit(limits: &BodyLimits) -> u64 {
    (limits.cap as u64).saturating_mul(2)
}
