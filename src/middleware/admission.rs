//! Decides whether a request reaches the inner service. It takes each [`Step`] at most once, and each
//! wait counts against the budget and the deadline.
//!
//! A small body that came with its head, and whose keys need no lookup, has nothing to wait for. It
//! goes from the head straight to its verdict.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http::{Response, request::Parts};
use http_body::Body;

use super::{
    budget::{Class, Reservation, head_len},
    buffer::{Buffer, expects_continue},
    config::Config,
    report::Subject,
    response::{Protocol, rejection_response},
};
use crate::{
    deadline::Deadline,
    limits::MAX_FIELD_LEN,
    signature::{
        BoxFuture, HandshakeResponse, Head, Reason, Rejection,
        key_ring::{Authenticated, KeyRing, Verdict},
        time::UnixTime,
    },
    verify::{
        lookup::lookup_failed,
        verifier::{KeySource, Lookup},
    },
};

/// A body up to this size is hashed without yielding. A larger one lets other tasks run between its
/// chunks.
const MAX_UNYIELDING_LEN: usize = 64 * 1024;

/// An estimate of the bytes that a waiting request uses beside its head and body: its task, its
/// stream and its future.
const REQUEST_OVERHEAD: usize = 4096;

/// A request that has not been passed on yet.
pub(super) struct Admission {
    pub(super) request: Parts,
    pub(super) buffer: Buffer,
    /// Which of the verifier's schemes the headers fit best. Rejections use that scheme's status.
    pub(super) scheme_index: usize,
    /// Freshness is judged as of arrival, so a slow upload does not go stale.
    arrived: UnixTime,
    /// For the log, once a lookup has found it.
    tenant: Option<Arc<str>>,
    /// For the log: why the tenant's keys refused the request, which the response must not tell.
    hidden_cause: Option<Box<Rejection>>,
    step: Step,
    reservation: Reservation,
    deadline: Deadline,
}

enum Step {
    Head,
    Body,
    Keys(Lookup),
    /// With whether it holds a working copy of the body.
    Check(BoxFuture<'static, Verdict>, bool),
    /// `Verified` is in the request's extensions.
    Accept,
    Handshake(HandshakeResponse),
    Drain(Rejection),
    Reject(Rejection),
}

impl Admission {
    #[inline]
    pub(super) fn new(request: Parts) -> Self {
        Self {
            request,
            buffer: Buffer::default(),
            scheme_index: 0,
            arrived: UnixTime::default(),
            tenant: None,
            hidden_cause: None,
            step: Step::Head,
            reservation: Reservation::default(),
            deadline: Deadline::default(),
        }
    }

    /// Resolves to the layer's own response, or to `None` once the request is verified.
    #[inline]
    pub(super) fn poll(
        &mut self,
        config: &Config,
        mut body: Pin<&mut impl Body>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Response<Bytes>>> {
        let cap = config.max_body_size;
        loop {
            let next = match &mut self.step {
                Step::Head => Poll::Ready(self.on_arrival(config, body.as_mut(), cx)),
                Step::Body => match self.buffer.poll_collect(body.as_mut(), cap, cx) {
                    Poll::Ready(Ok(())) => Poll::Ready(self.with_body(config)),
                    Poll::Ready(Err(rejection)) => {
                        Poll::Ready(self.reject_early(config, rejection))
                    }
                    Poll::Pending => Poll::Pending,
                },
                Step::Keys(lookup) => lookup.as_mut().poll(cx).map(|found| match found {
                    Ok(ring) => self.with_keys(config, &ring),
                    Err(rejection) => self.unverified(config, rejection),
                }),
                Step::Check(verdict, _) => {
                    verdict.as_mut().poll(cx).map(|it| self.decide(config, it))
                }
                Step::Accept => return Poll::Ready(None),
                Step::Handshake(response) => match response.0.as_mut().poll(cx) {
                    Poll::Ready(Ok(response)) => {
                        config.subject(self.scheme_index).count("handshake");
                        return Poll::Ready(Some(response));
                    }
                    Poll::Ready(Err(rejection)) => Poll::Ready(Step::Reject(rejection)),
                    Poll::Pending => Poll::Pending,
                },
                Step::Drain(rejection) => (self.buffer.poll_drain(body.as_mut(), cap, cx))
                    .map(|()| Step::Reject(rejection.clone())),
                Step::Reject(rejection) => {
                    let rejection = rejection.clone();
                    return Poll::Ready(Some(self.reject(config, rejection)));
                }
            };
            // The step comes before the deadline, so that a body that arrived in time passes even if
            // the task is polled late.
            self.step = match next {
                Poll::Ready(next) => next,
                Poll::Pending => ready!(self.poll_interruption(config, cx)),
            };
            self.reservation.release();
        }
    }

    /// The bytes that the request uses while it waits.
    #[inline]
    pub(super) fn cost(&self) -> usize {
        REQUEST_OVERHEAD + head_len(&self.request) + self.buffer.capacity()
    }

    /// Counts a verified request that waits for the inner service to become ready.
    pub(super) fn count_verified(&mut self, config: &Config) {
        if self.reservation.class().is_none() {
            self.reservation = config
                .budget
                .reserve(Class::Verified, self.cost(), Waker::noop());
        }
    }

    #[inline]
    fn head(&self, config: &Config, scheme: &KeyRing) -> Head<'_> {
        Head::of(&self.request, config.verifier.window(scheme, self.arrived))
    }

    #[inline]
    fn on_arrival(
        &mut self,
        config: &Config,
        body: Pin<&mut impl Body>,
        cx: &mut Context<'_>,
    ) -> Step {
        let (headers, cap) = (&self.request.headers, config.max_body_size);
        self.arrived = config.verifier.now();
        let mut readable = self.buffer.open(headers, &*body, cap);
        let most = body.size_hint().upper();
        let is_small = most.is_some_and(|len| len <= MAX_UNYIELDING_LEN as u64);
        // Polling the body sends `100 Continue`, which must wait until the headers have passed.
        if readable.is_ok()
            && is_small
            && !expects_continue(headers)
            && let Some(ring) = config.verifier.keys_at_hand()
        {
            match self.buffer.poll_collect(body, cap, cx) {
                Poll::Ready(Ok(())) => return self.with_keys(config, &ring),
                Poll::Ready(Err(rejection)) => readable = Err(rejection),
                Poll::Pending => {}
            }
        }
        match readable.and(self.choose_scheme(config)) {
            Ok(()) => Step::Body,
            Err(rejection) => self.reject_early(config, rejection),
        }
    }

    /// Finds the scheme that the headers fit best. Fails if it refuses them and the request cannot be
    /// an unsigned handshake, since there is then no reason to buffer its body.
    fn choose_scheme(&mut self, config: &Config) -> Result<(), Rejection> {
        let mut best = (0, Ok(()));
        for (index, scheme) in config.verifier.schemes.iter().enumerate() {
            let head = &self.head(config, scheme);
            let fit = match scheme.keys.check_head(head) {
                Ok(()) => (4, Ok(())),
                Err(_) if scheme.keys.may_be_handshake(head) => (3, Ok(())),
                Err(it) if it.reason() != Reason::MissingHeaders => (2, Err(it)),
                Err(it) => (1, Err(it)),
            };
            if fit.0 > best.0 {
                (best, self.scheme_index) = (fit, index);
            }
        }
        best.1
    }

    fn check_head(&self, config: &Config) -> Result<(), Rejection> {
        let scheme = &config.verifier.schemes[self.scheme_index];
        scheme.keys.check_head(&self.head(config, scheme))
    }

    fn with_body(&mut self, config: &Config) -> Step {
        if let Some(ring) = config.verifier.keys_at_hand() {
            return self.with_keys(config, &ring);
        }
        let scheme = &config.verifier.schemes[self.scheme_index];
        let lookup = match &config.verifier.keys {
            // The body is parsed only once the lookup has said with which settings.
            KeySource::ByTenant(find) => self.check_head(config).map(|()| find(&self.request)),
            KeySource::ByKeyId(find) => {
                match scheme
                    .keys
                    .key_id(&self.head(config, scheme), &self.buffer.whole)
                {
                    Ok(id) if id.len() > MAX_FIELD_LEN => Err(Rejection::no_match()),
                    id => id.map(&**find),
                }
            }
            _ => Err(Rejection::no_match()),
        };
        lookup.map_or_else(|it| self.unverified(config, it), Step::Keys)
    }

    #[inline]
    fn with_keys(&mut self, config: &Config, ring: &Arc<KeyRing>) -> Step {
        self.tenant.clone_from(&ring.tenant);
        let (head, body) = (self.head(config, ring), &self.buffer.whole);
        if body.len() <= MAX_UNYIELDING_LEN {
            return self.decide(config, ring.keys.authenticate(&head, body));
        }
        let (keys, window) = (ring.keys.clone(), head.window);
        let (request, body) = (self.request.clone(), body.clone());
        let verdict = async move {
            let head = Head::of(&request, window);
            keys.authenticate_yielding(head, &body).await
        };
        Step::Check(Box::pin(verdict), ring.keys.copies_body())
    }

    #[inline(always)]
    fn decide(&mut self, config: &Config, verdict: Verdict) -> Step {
        match verdict {
            Ok(Authenticated::Delivery(mut verified)) => {
                // The headers may have fitted another scheme as well.
                if let schemes @ [_, _, ..] = &*config.verifier.schemes {
                    let listed = schemes
                        .iter()
                        .position(|it| *it.profile.id == *verified.scheme());
                    self.scheme_index = listed.unwrap_or(self.scheme_index);
                }
                config.subject(self.scheme_index).count_key(&verified);
                if !config.budget.has_room(Class::Verified, || self.cost()) {
                    return Step::Reject(no_room());
                }
                verified.body = self.buffer.whole.clone();
                verified.layer.clone_from(&config.name);
                self.request.extensions.insert(verified);
                Step::Accept
            }
            Ok(Authenticated::Handshake(response)) => Step::Handshake(response),
            // The details would reveal that the tenant exists.
            Err(it) if self.tenant.is_some() && !it.signature_matched() => {
                self.hidden_cause = Some(it).filter(|it| !it.is_bare_mismatch()).map(Box::new);
                self.unverified(config, Rejection::no_match())
            }
            Err(rejection) => self.unverified(config, rejection),
        }
    }

    /// Refuses a whole request, unless it is an unsigned handshake that a scheme answers.
    #[cold]
    fn unverified(&mut self, config: &Config, rejection: Rejection) -> Step {
        if self.choose_scheme(config).is_err() {
            return Step::Reject(rejection);
        }
        let at_hand = config.verifier.keys_at_hand();
        let response = config.verifier.schemes.iter().find_map(|scheme| {
            let keys = at_hand.as_ref().map_or(&scheme.keys, |ring| &ring.keys);
            keys.unverified_handshake(&self.head(config, scheme), &self.buffer.whole)
        });
        response.map_or(Step::Reject(rejection), Step::Handshake)
    }

    /// Refuses a request before all of its body has arrived, draining the rest where that helps. A
    /// fault in the headers comes before `later`.
    #[cold]
    fn reject_early(&mut self, config: &Config, later: Rejection) -> Step {
        self.buffer.discard();
        let has_ended = later.reason() == Reason::BodyUnreadable;
        let rejection = self.check_head(config).err().unwrap_or(later);
        match !has_ended
            && self
                .buffer
                .is_worth_draining(&self.request.headers, config.max_body_size)
        {
            true => Step::Drain(rejection),
            false => Step::Reject(rejection),
        }
    }

    /// Counts a request that has to wait. Resolves once it may wait no longer.
    fn poll_interruption(&mut self, config: &Config, cx: &mut Context<'_>) -> Poll<Step> {
        let (cost, body) = (self.cost(), self.buffer.capacity());
        let (class, bytes) = match self.step {
            // This waits for us, not for the sender, so it has no deadline.
            Step::Check(_, true) => (Class::Hashing, cost + body),
            Step::Check(..) => (Class::Hashing, cost),
            _ if let Poll::Ready(timer) = self.deadline.poll(config.deadline, cx) => {
                return Poll::Ready(Step::Reject(self.too_late(config, timer)));
            }
            _ if body < cost - body => (Class::Head, cost),
            _ => (Class::Upload, cost),
        };
        if self
            .reservation
            .hold(&config.budget, class, bytes, cx.waker())
        {
            return Poll::Pending;
        }
        // An evicted head is not drained: that would reserve the same bytes again, and evict the
        // next head in turn.
        let was_head = self.reservation.class() == Some(Class::Head);
        Poll::Ready(match mem::replace(&mut self.step, Step::Body) {
            Step::Body if !was_head => self.reject_early(config, no_room()),
            Step::Drain(rejection) => Step::Reject(rejection),
            _ => Step::Reject(no_room()),
        })
    }

    #[cold]
    fn too_late(&self, config: &Config, timer: std::io::Result<()>) -> Rejection {
        match (&self.step, timer) {
            (Step::Drain(rejection), _) => rejection.clone(),
            (_, Err(error)) => Rejection::new(
                Reason::Overloaded,
                format!("cannot start the timer: {error}"),
            ),
            (Step::Body, _) => self.check_head(config).err().unwrap_or_else(|| {
                let (received, deadline) = (self.buffer.received, config.deadline);
                let note = format!("only {received} bytes of the body came within {deadline:?}");
                Rejection::new(Reason::BodyTimeout, note)
            }),
            _ => lookup_failed("the lookup or the handshake ran past the deadline"),
        }
    }

    /// Logs and counts a rejection, and makes its response.
    #[cold]
    fn reject(&self, config: &Config, mut rejection: Rejection) -> Response<Bytes> {
        let scheme = &config.verifier.schemes[self.scheme_index];
        rejection.set_refusal_status(scheme.profile.refusal_status);
        // A large forgery is not worth parsing.
        let body = Some(&self.buffer.whole).filter(|body| body.len() <= MAX_UNYIELDING_LEN);
        let id_in_body = body.and_then(|body| scheme.profile.id_in(body));
        let id_in_head = || scheme.keys.claimed_id(&self.head(config, scheme));
        let subject = Subject {
            tenant: self.tenant.as_deref(),
            hidden_cause: self.hidden_cause.as_deref(),
            id: id_in_body.as_deref().map(str::as_bytes).or_else(id_in_head),
            ..config.subject(self.scheme_index)
        };
        subject.log_rejection(&rejection, None);
        subject.count(rejection.reason().as_str());
        let custom = config.custom_response(self.scheme_index, &rejection);
        custom.unwrap_or_else(|| {
            rejection_response(
                Protocol::of(&self.request),
                Some(&scheme.profile),
                rejection,
            )
        })
    }
}

fn no_room() -> Rejection {
    let note = "waiting requests have used up the memory budget";
    Rejection::new(Reason::Overloaded, note)
}
