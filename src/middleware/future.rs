//! [`VerifyFuture`]: a request's [`Admission`], and then the call to the inner service.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, OnceLock, Weak},
    task::{Context, Poll, Waker, ready},
};

use http::{Request, Response, StatusCode};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    admission::Admission,
    body::{BufferedBody, ResponseBody},
    budget::{Class, Reservation},
    config::Config,
    report::Duplicate,
};
use crate::signature::{Reason, Rejection};

pin_project! {
    /// The future of [`VerifyWebhook`](super::VerifyWebhook).
    ///
    /// It is not boxed, so the inner service need not be `Send` or `'static`. See
    /// [`VerifyWebhook`](super::VerifyWebhook) for an example.
    pub struct VerifyFuture<S, B>
    where
        S: Service<Request<BufferedBody>>,
    {
        config: Arc<Config>,
        inner: S,
        #[pin]
        body: B,
        // `None` once the request has gone to the inner service.
        admission: Option<Admission>,
        #[pin]
        call: Option<S::Future>,
        scheme_index: usize,
        // The verified request's size, and the place in its body for a reservation of that.
        unread: (usize, Weak<OnceLock<Reservation>>),
    }
}

impl<S: Service<Request<BufferedBody>>, B> VerifyFuture<S, B> {
    #[inline]
    pub(super) fn new(config: Arc<Config>, inner: S, request: Request<B>) -> Self {
        let (request, body) = request.into_parts();
        Self {
            config,
            inner,
            body,
            admission: Some(Admission::new(request)),
            call: None,
            scheme_index: 0,
            unread: (0, Weak::new()),
        }
    }
}

impl<S, B, R> Future for VerifyFuture<S, B>
where
    S: Service<Request<BufferedBody>, Response = Response<R>>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let config = &**this.config;
        if let Some(admission) = this.admission {
            if let Some(response) = ready!(admission.poll(config, this.body, cx)) {
                return Poll::Ready(Ok(response.map(ResponseBody::own)));
            }
            // The inner service is readied only now. Any earlier, one stalled, unsigned upload could
            // hold the permit of a concurrency limit.
            if this.inner.poll_ready(cx)?.is_pending() {
                admission.count_verified(config);
                return Poll::Pending;
            }
        }
        if let Some(admission) = this.admission.take() {
            let size = admission.cost();
            let mut body = BufferedBody::from(admission.buffer.whole);
            (*this.scheme_index, *this.unread) =
                (admission.scheme_index, (size, body.reservation_slot()));
            let request = Request::from_parts(admission.request, body);
            this.call.set(Some(this.inner.call(request)));
        }
        let call = this.call.as_pin_mut();
        let Poll::Ready(response) = call.map_or(Poll::Pending, |call| call.poll(cx)) else {
            // axum's routes are always ready, and queue a request inside its call instead.
            let (size, slot) = this.unread;
            if let Some(slot) = slot.upgrade() {
                slot.get_or_init(|| config.budget.reserve(Class::Verified, *size, Waker::noop()));
            }
            return Poll::Pending;
        };

        let subject = config.subject(*this.scheme_index);
        let response = response.inspect_err(|_| subject.count("accepted"))?;
        // Dedupe and the inbox are inner services, and their rejections count as this layer's.
        if let Some(rejection) = response.extensions().get::<Rejection>() {
            subject.count(rejection.reason().as_str());
            if let Some(custom) = config.custom_response(*this.scheme_index, rejection) {
                return Poll::Ready(Ok(custom.map(ResponseBody::own)));
            }
        } else if response.extensions().get::<Duplicate>().is_some() {
            subject.count("duplicate");
        } else if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
            subject.log_inner_limit();
            subject.count(Reason::BodyTooLarge.as_str());
        } else {
            subject.count("accepted");
        }
        Poll::Ready(Ok(response.map(ResponseBody::inner)))
    }
}

impl<S: Service<Request<BufferedBody>>, B> fmt::Debug for VerifyFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyFuture").finish_non_exhaustive()
    }
}
