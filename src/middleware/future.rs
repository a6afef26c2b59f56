use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower::Service;

use super::{
    NoTenants,
    admission::Admission,
    body::{BufferedBody, ResponseBody},
    call::Call,
    tenants::TenantLookup,
};

pin_project! {
    /// The future of [`VerifyWebhook`](super::VerifyWebhook).
    ///
    /// It is named and unboxed, so it needs neither `Send` nor `'static` of the inner service.
    pub struct VerifyFuture<S, B, L = NoTenants>
    where
        S: Service<Request<BufferedBody>>,
        L: TenantLookup,
    {
        #[pin]
        pub(super) call: Call<Admission<B, L>, S>,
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
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(self.project().call.poll(cx)) {
            Ok(outcome) => outcome.map(|response| response.map(ResponseBody::inner)),
            Err(answer) => Ok(answer.map(ResponseBody::own)),
        })
    }
}

impl<S: Service<Request<BufferedBody>>, B, L: TenantLookup> fmt::Debug for VerifyFuture<S, B, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyFuture").finish_non_exhaustive()
    }
}
