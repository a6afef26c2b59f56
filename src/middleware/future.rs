//! Drives a request through its [`State`]s, and counts each wait against the budget and the deadline.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    NoTenants, TenantLookup,
    admission::Admission,
    body::{BufferedBody, ResponseBody},
    budget::{Class, Reservation},
    buffer::Buffer,
    config::Config,
    deadline::Deadline,
    metrics,
    response::{Protocol, refuse},
    state::{State, StateProjection},
};
use crate::{
    scheme::rejection::{Reason, Rejection},
    verify::lookup::{lookup_failed, sealed::Found as _},
};

pin_project! {
    /// The future of [`VerifyWebhook`](super::VerifyWebhook).
    ///
    /// It is not boxed, so the inner service need not be `Send` or `'static`. See
    /// [`VerifyWebhook`](super::VerifyWebhook) for an example.
    pub struct VerifyFuture<S, B, L = NoTenants>
    where
        S: Service<Request<BufferedBody>>,
        L: TenantLookup,
    {
        config: Arc<Config<L>>,
        inner: S,
        admission: Admission,
        #[pin]
        body: B,
        buffer: Buffer,
        reservation: Reservation,
        deadline: Deadline,
        #[pin]
        state: State<L::Future, S::Future>,
    }
}

/// Why a request may wait no longer.
#[derive(Clone, Copy, PartialEq)]
enum Interruption {
    Deadline,
    NoRoom,
}

impl<S: Service<Request<BufferedBody>>, B, L: TenantLookup> VerifyFuture<S, B, L> {
    #[inline]
    pub(super) fn new(config: Arc<Config<L>>, inner: S, request: Request<B>) -> Self {
        let (request, body) = request.into_parts();
        Self {
            config,
            inner,
            admission: Admission::new(request),
            body,
            buffer: Buffer::default(),
            reservation: Reservation::default(),
            deadline: Deadline::default(),
            state: State::Head,
        }
    }
}

impl<S, B, L, R> Future for VerifyFuture<S, B, L>
where
    S: Service<Request<BufferedBody>, Response = Response<R>>,
    B: Body,
    L: TenantLookup,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // Advance before checking the deadline, so that a body that arrived in time passes even if
        // the task is polled late.
        loop {
            if let Poll::Ready(output) = self.as_mut().advance(cx) {
                return Poll::Ready(output);
            }
            let interruption = ready!(self.as_mut().poll_interruption(cx));
            self.as_mut().interrupt(interruption);
        }
    }
}

impl<S, B, L, R> VerifyFuture<S, B, L>
where
    S: Service<Request<BufferedBody>, Response = Response<R>>,
    B: Body,
    L: TenantLookup,
{
    #[inline]
    fn advance(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<<Self as Future>::Output> {
        let mut this = self.project();
        let (config, admission, buffer) = (&**this.config, this.admission, this.buffer);
        let (verifier, cap) = (&config.verifier, config.max_body_size);
        let own = |response: Response<Bytes>| Poll::Ready(Ok(response.map(ResponseBody::own)));
        loop {
            let next = match this.state.as_mut().project() {
                StateProjection::Head => {
                    State::on_arrival(config, admission, buffer, this.body.as_mut(), cx)
                }
                StateProjection::Body => {
                    match ready!(buffer.poll_collect(this.body.as_mut(), cap, cx)) {
                        Ok(body) => {
                            this.reservation.release();
                            State::with_body(config, admission, body)
                        }
                        Err(rejection) => State::refuse_early(admission, buffer, cap, rejection),
                    }
                }
                StateProjection::Keys { lookup } => {
                    let found = ready!(lookup.poll(cx)).map_err(lookup_failed);
                    let ring = found
                        .map(|it| it.map(|it| admission.take_keys(verifier, &it.into_tenant())));
                    match ring.and_then(Option::transpose) {
                        Ok(Some(ring)) => State::with_keys(config, admission, &ring),
                        Ok(None) => State::of(admission.refuse(verifier, Rejection::no_match())),
                        Err(rejection) => State::Refuse { rejection },
                    }
                }
                StateProjection::Check { ring, search } => {
                    let (pending, found) = ready!(search.as_mut().poll(cx));
                    admission.resume(pending);
                    State::of(admission.decide(verifier, ring, found))
                }
                StateProjection::Ready => {
                    let bytes = admission.head_cost() + admission.body.len();
                    let is_queued = this.reservation.class() == Some(Class::Verified);
                    if is_queued || config.budget.has_room(Class::Verified, bytes) {
                        ready!(this.inner.poll_ready(cx))?;
                        this.reservation.release();
                        let mut request = admission.take_request();
                        let unread = request.body_mut().reservation_slot();
                        let call = this.inner.call(request);
                        State::Call {
                            call,
                            unread,
                            bytes,
                        }
                    } else {
                        let rejection = no_room();
                        State::Refuse { rejection }
                    }
                }
                StateProjection::Call { call, .. } => {
                    let response = ready!(call.poll(cx));
                    let profile = &admission.scheme(verifier).profile;
                    metrics::count(profile, "accepted", response.as_ref().ok());
                    let response = response?;
                    // Dedupe and the inbox are inner services, and `on_rejection` covers their
                    // refusals too.
                    return match config.custom_refusal(&response) {
                        Some(custom) => own(custom),
                        None => Poll::Ready(Ok(response.map(ResponseBody::inner))),
                    };
                }
                StateProjection::Handshake { answer } => match ready!(answer.as_mut().poll(cx)) {
                    Ok(response) => {
                        metrics::count(
                            &admission.scheme(verifier).profile,
                            "handshake",
                            Some(&response),
                        );
                        return own(response);
                    }
                    Err(rejection) => State::Refuse { rejection },
                },
                StateProjection::Drain { rejection } => {
                    ready!(buffer.poll_drain(this.body.as_mut(), cap, cx));
                    let rejection = rejection.clone();
                    State::Refuse { rejection }
                }
                StateProjection::Refuse { rejection } => {
                    let profile = &admission.scheme(verifier).profile;
                    let protocol = Protocol::of(&admission.request);
                    let response = refuse(protocol, Some(profile), rejection.clone());
                    metrics::count(profile, "refused", Some(&response));
                    return own(config.custom_refusal(&response).unwrap_or(response));
                }
            };
            this.state.set(next);
        }
    }

    /// Counts a request that has to wait against the budget and the deadline.
    fn poll_interruption(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Interruption> {
        let this = self.project();
        let Config {
            budget, deadline, ..
        } = &**this.config;
        let head = this.admission.head_cost();
        let body = this.buffer.capacity() + this.admission.body.len();
        let class = match &*this.state {
            // The handler may have begun, so the call is counted but never cut short.
            State::Call { unread, bytes, .. } => {
                if let Some(reservation) = unread.upgrade() {
                    reservation
                        .get_or_init(|| budget.claim(Class::Verified, *bytes, Waker::noop()));
                }
                return Poll::Pending;
            }
            // These two wait for us, not for the sender, so they have no deadline.
            State::Ready => Class::Verified,
            State::Check { .. } => Class::Hashing,
            _ if this.deadline.poll_passed(*deadline, cx).is_ready() => {
                return Poll::Ready(Interruption::Deadline);
            }
            _ if body < head => Class::Head,
            _ => Class::Upload,
        };
        match this
            .reservation
            .hold(budget, class, head + body, cx.waker())
        {
            true => Poll::Pending,
            false => Poll::Ready(Interruption::NoRoom),
        }
    }

    #[cold]
    fn interrupt(self: Pin<&mut Self>, interruption: Interruption) {
        let mut this = self.project();
        // An evicted head is not drained: that would reserve the same bytes again, and evict the
        // next head in turn.
        let was_head = this.reservation.class() == Some(Class::Head);
        this.reservation.release();
        let rejection = match (&*this.state, interruption) {
            (State::Body, Interruption::NoRoom) if !was_head => {
                let cap = this.config.max_body_size;
                return this.state.set(State::refuse_early(
                    this.admission,
                    this.buffer,
                    cap,
                    no_room(),
                ));
            }
            (State::Drain { rejection }, _) => rejection.clone(),
            (_, Interruption::NoRoom) => no_room(),
            (State::Body, _) => {
                let (received, deadline) = (this.buffer.received, this.config.deadline);
                let note = format!("only {received} bytes of the body came within {deadline:?}");
                this.admission
                    .first_rejection(Rejection::new(Reason::BodyTimeout, note))
            }
            _ => lookup_failed("the lookup or the handshake ran past the deadline"),
        };
        this.state.set(State::Refuse { rejection });
    }
}

fn no_room() -> Rejection {
    Rejection::new(
        Reason::Overloaded,
        "waiting requests have used up the memory budget",
    )
}

impl<S: Service<Request<BufferedBody>>, B, L: TenantLookup> fmt::Debug for VerifyFuture<S, B, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyFuture").finish_non_exhaustive()
    }
}
