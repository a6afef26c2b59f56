//! The state machine of a request in the layer: head, body, keys, check, call. It enters each state
//! at most once.
//!
//! A small body that came with its head, and whose keys need no lookup, has nothing to wait for. It
//! goes from the head straight to the call.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock, Weak},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::Body;
use pin_project_lite::pin_project;

use super::{
    TenantLookup,
    admission::{Admission, Found, Verdict},
    budget::Reservation,
    buffer::{Buffer, expects_continue},
    config::Config,
};
use crate::{
    scheme::{
        erased::BoxFuture,
        handshake::HandshakeFuture,
        rejection::{Reason, Rejection},
    },
    verify::{
        keys::{KeyRing, KeySource},
        prepared::Pending,
    },
};

/// A body up to this size is hashed without yielding. A larger one lets other tasks run between its
/// chunks.
const MAX_UNYIELDING_LEN: usize = 64 * 1024;

pin_project! {
    #[project = StateProjection]
    pub(super) enum State<Lookup, Call> {
        Head,
        Body,
        Keys { #[pin] lookup: Lookup },
        Check { ring: Arc<KeyRing>, search: BoxFuture<'static, (Result<Pending, Rejection>, Found)> },
        // The inner service is readied only now. Any earlier, one stalled, unsigned upload could
        // hold the permit of a concurrency limit.
        Ready,
        // axum's routes are always ready, and queue a request inside its call instead.
        Call { #[pin] call: Call, unread: Weak<OnceLock<Reservation>>, bytes: usize },
        // The three ways to end without the inner service.
        Handshake { answer: HandshakeFuture },
        Drain { rejection: Rejection },
        Refuse { rejection: Rejection },
    }
}

/// The transitions between states.
impl<Lookup, Call> State<Lookup, Call> {
    #[inline]
    pub(super) fn on_arrival<L: TenantLookup>(
        config: &Config<L>,
        admission: &mut Admission,
        buffer: &mut Buffer,
        body: Pin<&mut impl Body>,
        cx: &mut Context<'_>,
    ) -> Self {
        let (verifier, cap) = (&config.verifier, config.max_body_size);
        admission.record_arrival(verifier);
        let headers = &admission.request.headers;
        let mut readable = buffer.open(headers, &*body, cap);
        let most = body.size_hint().upper();
        let is_small = most.is_some_and(|len| len <= MAX_UNYIELDING_LEN as u64);
        // Polling the body sends `100 Continue`, which must wait until the headers have passed.
        if readable.is_ok()
            && is_small
            && !expects_continue(headers)
            && let Some(ring) = verifier.keys.without_lookup()
        {
            match buffer.poll_collect(body, cap, cx) {
                Poll::Ready(Ok(body)) => {
                    return Self::of(admission.verify_now(verifier, &ring, body));
                }
                Poll::Ready(Err(rejection)) => readable = Err(rejection),
                Poll::Pending => {}
            }
        }
        match readable.and(admission.read_head(verifier)) {
            Ok(()) => Self::Body,
            Err(rejection) => Self::refuse_early(admission, buffer, cap, rejection),
        }
    }

    /// Refuses a request before all of its body has arrived, draining the rest where that helps.
    /// Handshakes are not considered, since they need the whole body.
    #[cold]
    pub(super) fn refuse_early(
        admission: &Admission,
        buffer: &mut Buffer,
        cap: usize,
        rejection: Rejection,
    ) -> Self {
        buffer.discard();
        let has_ended = rejection.reason() == Reason::BodyUnreadable;
        let rejection = admission.first_rejection(rejection);
        match !has_ended && buffer.is_worth_draining(&admission.request.headers, cap) {
            true => Self::Drain { rejection },
            false => Self::Refuse { rejection },
        }
    }

    #[inline]
    pub(super) fn with_body<L>(config: &Config<L>, admission: &mut Admission, body: Bytes) -> Self
    where
        L: TenantLookup<Future = Lookup>,
    {
        let verifier = &config.verifier;
        let rejection = match (admission.read_body(verifier, body), &verifier.keys) {
            (true, KeySource::Fixed(ring)) => return Self::with_keys(config, admission, ring),
            (true, KeySource::Rotatable(keys)) => {
                return Self::with_keys(config, admission, &keys.current());
            }
            (_, KeySource::Lookup(keys)) => match admission.key_id(verifier) {
                Ok(key_id) => {
                    return Self::Keys {
                        lookup: keys.lookup(&admission.request, key_id),
                    };
                }
                Err(rejection) => rejection,
            },
            (false, _) => admission.first_rejection(Rejection::no_match()),
        };
        Self::of(admission.refuse(verifier, rejection))
    }

    #[inline]
    pub(super) fn with_keys<L: TenantLookup>(
        config: &Config<L>,
        admission: &mut Admission,
        ring: &Arc<KeyRing>,
    ) -> Self {
        if admission.body.len() > MAX_UNYIELDING_LEN {
            let search = admission.search_yielding(&config.verifier, ring.clone());
            return Self::Check {
                ring: ring.clone(),
                search,
            };
        }
        let found = admission.search_now(&config.verifier, ring);
        Self::of(admission.decide(&config.verifier, ring, found))
    }

    #[inline]
    pub(super) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Accept => Self::Ready,
            Verdict::Handshake(answer) => Self::Handshake { answer: answer.0 },
            Verdict::Refuse(rejection) => Self::Refuse { rejection },
        }
    }
}
