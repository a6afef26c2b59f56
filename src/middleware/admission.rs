//! Decides whether a request may reach the inner service: headers, body, keys, signature, handshake.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::SystemTime,
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::Body;
use pin_project_lite::pin_project;

use super::{
    body::BufferedBody,
    buffer::Buffer,
    config::Config,
    deadline::Deadline,
    response::{ask_for_retry, refusal},
    tenants::{TenantLookup, key_ring, lookup_failed},
};
use crate::{
    scheme::hooks::Exchange,
    verify::{
        keys::{CurrentKeys, KeyRing},
        rejection::{Reason, Rejection},
        search::{Candidate, Search},
    },
};

/// Hashed between two turns of the executor: about 0.15 ms with SHA extensions, 1 ms without.
pub(crate) const HASHED_PER_POLL: usize = 256 * 1024;

pin_project! {
    pub(super) struct Admission<B, L>
    where
        L: TenantLookup,
    {
        config: Arc<Config<L>>,
        request: Option<Parts>,
        #[pin]
        body: B,
        #[pin]
        lookup: Option<L::Future>,
        // Freshness is judged once, on arrival, so a slow upload does not go stale.
        arrived: Option<SystemTime>,
        buffer: Buffer,
        deadline: Deadline,
        // The tenant's keys, or those that a paused search began with.
        keys: Option<Arc<KeyRing>>,
        search: Search,
    }
}

impl<B: Body, L: TenantLookup> Admission<B, L> {
    #[inline]
    pub(super) fn new(config: Arc<Config<L>>, request: Request<B>) -> Self {
        let (request, body) = request.into_parts();
        Self {
            deadline: Deadline::new(config.limits.deadline),
            config,
            request: Some(request),
            body,
            lookup: None,
            arrived: None,
            buffer: Buffer::default(),
            keys: None,
            search: Search::default(),
        }
    }
}

impl<B: Body, L: TenantLookup> Future for Admission<B, L> {
    /// The request for the inner service, or the layer's own answer.
    type Output = Result<Request<BufferedBody>, Response<Bytes>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Config {
            verifier, limits, ..
        } = &**this.config;
        let request = this.request.as_ref().expect("polled after completion");

        let mut head = None;
        let now = *this.arrived.get_or_insert_with(|| {
            let now = verifier.now();
            let refused = verifier
                .read_head(&request.headers, now)
                .map(|read| head = Some(read))
                .err();
            let refused =
                refused.map(|rejection| (rejection, verifier.rules.scheme.hooks.unsigned_body_len));
            this.buffer
                .open(&request.headers, &*this.body, refused, limits);
            now
        });
        ready!(this.buffer.poll_fill(this.body, limits, this.deadline, cx));

        let mut refused = this.buffer.take_refusal();
        if let (None, None, Some(tenants)) = (&refused, &this.keys, &verifier.lookup) {
            let mut lookup = this.lookup;
            if lookup.is_none() {
                lookup.set(Some(tenants.lookup(request)));
            }
            match ready!(poll_tenant_keys(this.config, lookup, this.deadline, cx)) {
                Ok(keys) => *this.keys = Some(Arc::new(keys)),
                Err(rejection) => refused = Some(rejection),
            }
        }
        let keys = this
            .keys
            .as_ref()
            .map_or_else(|| verifier.keys.current(), CurrentKeys::Fixed);

        // A head borrows from the request, so after a wait it is read again, with the same result.
        let head = match refused {
            Some(rejection) => Err(rejection),
            None => head.map_or_else(|| verifier.read_head(&request.headers, now), Ok),
        };
        let body = this.buffer.bytes();
        let verdict = match head {
            Ok(head) => {
                let candidate = Candidate {
                    rules: &verifier.rules,
                    head: &head,
                    request: Some(request),
                    body,
                };
                match this.search.resume(&candidate, &keys, HASHED_PER_POLL) {
                    Poll::Ready(verdict) => verdict,
                    // The body is whole, so the slowness is ours and the sender should retry.
                    Poll::Pending if this.deadline.has_passed() => Err(Rejection::new(
                        Reason::Overloaded,
                        "hashing the body ran past the deadline",
                    )),
                    Poll::Pending => {
                        *this.keys = Some(Arc::clone(&keys));
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                }
            }
            Err(rejection) => Err(rejection),
        };

        let scheme = &verifier.rules.scheme;
        let exchange = Exchange {
            request,
            body,
            keys: if verdict.is_err() && verifier.lookup.is_some() {
                &[]
            } else {
                &keys.keys
            },
            matched: this.search.matched(&keys).filter(|_| verdict.is_ok()),
            verify_token: scheme.verify_token.as_deref(),
        };
        // A handshake may be unsigned, but not too large, too slow or cut off.
        let arrived_whole = !verdict
            .as_ref()
            .is_err_and(|rejection| rejection.reason().fixed_status().is_some());
        let answer = scheme
            .hooks
            .handshake
            .filter(|_| arrived_whole)
            .and_then(|handshake| (handshake.answer)(&exchange));
        Poll::Ready(match (answer, verdict) {
            (Some(Ok(response)), _) => Err(response),
            (Some(Err(why)), _) => Err(refuse(
                this.config,
                request,
                Rejection::new(Reason::InvalidHandshake, why),
            )),
            (None, Err(rejection)) => Err(refuse(this.config, request, rejection)),
            #[cfg_attr(
                not(feature = "senders"),
                expect(unused_mut, reason = "no id is in the body")
            )]
            (None, Ok(mut verified)) => {
                #[cfg(feature = "senders")]
                verified.share_body(body);
                let mut request = this.request.take().expect("it was there above");
                request.extensions.insert(verified);
                Ok(Request::from_parts(
                    request,
                    this.buffer.take_bytes().into(),
                ))
            }
        })
    }
}

fn poll_tenant_keys<L: TenantLookup>(
    config: &Config<L>,
    lookup: Pin<&mut Option<L::Future>>,
    deadline: &mut Deadline,
    cx: &mut Context<'_>,
) -> Poll<Result<KeyRing, Rejection>> {
    match lookup
        .as_pin_mut()
        .map_or(Poll::Pending, |lookup| lookup.poll(cx))
    {
        Poll::Ready(found) => {
            let found = found.map_err(lookup_failed)?;
            Poll::Ready(key_ring(
                found,
                &config.verifier.rules.scheme,
                &config.decoys,
            ))
        }
        Poll::Pending => deadline
            .poll_passed(cx)
            .map(|()| Err(lookup_failed("the lookup ran past the deadline"))),
    }
}

#[cold]
fn refuse<L>(config: &Config<L>, request: &Parts, rejection: Rejection) -> Response<Bytes> {
    let scheme = &config.verifier.rules.scheme;
    let rejection = rejection.with_refusal_status(scheme.refusal_status);
    let reason = rejection.reason().as_str();
    #[cfg(feature = "tracing")]
    tracing::warn!(
        target: "tower_webhook",
        reason,
        scheme = scheme.id(),
        status = rejection.status().as_u16(),
        "webhook refused: {rejection}"
    );
    let mut response = match &config.on_rejection {
        Some(respond) => ask_for_retry(respond(&rejection)),
        None if scheme.hooks.empty_refusals => {
            refusal(&request.headers, rejection.status(), reason).map(|_| Bytes::new())
        }
        None => refusal(&request.headers, rejection.status(), reason),
    };
    response.extensions_mut().insert(rejection);
    response
}
