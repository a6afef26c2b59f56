//! The decisions about one request, step by step. Nothing here waits; `future.rs` does that.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use http::{Request, request::Parts};

use super::{body::BufferedBody, budget::head_len};
use crate::{
    limits::MAX_FIELD_LEN,
    scheme::{
        HandshakeResponse, Head,
        erased::{Authenticated, BoxFuture, KeyIndex, KeySearch},
        rejection::{Reason, Rejection},
        time::{UnixTime, Window},
    },
    verify::{
        keys::KeyRing,
        lookup::{Tenant, TenantLookup, lookup_failed},
        prepared::{Pending, PreparedScheme},
        verifier::Verifier,
    },
};

/// What a waiting request costs beside its head and body: its task, its stream and its future.
const REQUEST_OVERHEAD: usize = 4096;

pub(super) struct Admission {
    pub(super) request: Parts,
    /// Empty until it is whole.
    pub(super) body: Bytes,
    /// Freshness is judged as of arrival, so a slow upload does not go stale.
    arrived: UnixTime,
    /// The listed scheme that the head fits best. It shapes every refusal.
    scheme_index: usize,
    pending: Result<Pending, Rejection>,
}

pub(super) enum Verdict {
    /// The request now holds its `Verified`.
    Accept,
    Handshake(HandshakeResponse),
    Refuse(Rejection),
}

pub(super) type Found = Result<KeyIndex, Rejection>;

impl Admission {
    #[inline]
    pub(super) fn new(request: Parts) -> Self {
        Self {
            request,
            body: Bytes::new(),
            arrived: UnixTime::default(),
            scheme_index: 0,
            pending: Err(Rejection::no_match()),
        }
    }

    /// The memory of a waiting request beside its body.
    #[inline]
    pub(super) fn head_cost(&self) -> usize {
        REQUEST_OVERHEAD + head_len(&self.request)
    }

    pub(super) fn scheme<'v, L>(&self, verifier: &'v Verifier<L>) -> &'v Arc<PreparedScheme> {
        &verifier.schemes[self.scheme_index]
    }

    #[inline]
    fn head<L>(&self, verifier: &Verifier<L>, scheme: &PreparedScheme) -> Head<'_> {
        Head::of(&self.request, verifier.window(scheme, self.arrived))
    }

    #[inline]
    pub(super) fn record_arrival<L>(&mut self, verifier: &Verifier<L>) {
        self.arrived = verifier.now();
    }

    /// Every step in one go, for a body that came with its head.
    #[inline]
    pub(super) fn verify_now<L>(
        &mut self,
        verifier: &Verifier<L>,
        ring: &KeyRing,
        body: Bytes,
    ) -> Verdict {
        self.body = body;
        let head = self.head(verifier, &ring.scheme);
        match ring
            .scheme
            .sender
            .verify_or_handshake(&ring.search(&head, &self.body))
        {
            Ok(authenticated) => self.accept(ring, authenticated),
            // The head says whether the request may yet be an unsigned handshake.
            Err(rejection) => match self.read_head(verifier) {
                Ok(()) => self.refuse(verifier, rejection),
                Err(_) => Verdict::Refuse(rejection),
            },
        }
    }

    /// Fails if the body is not worth keeping: the head is refused, and is no handshake's.
    #[inline]
    pub(super) fn read_head<L>(&mut self, verifier: &Verifier<L>) -> Result<(), Rejection> {
        let scheme = &verifier.schemes[0];
        self.pending = scheme.sender.read_head(&self.head(verifier, scheme));
        match self.pending {
            Ok(_) => Ok(()),
            Err(_) => self.find_closest_scheme(verifier),
        }
    }

    #[cold]
    fn find_closest_scheme<L>(&mut self, verifier: &Verifier<L>) -> Result<(), Rejection> {
        // In order of weight: it passes, it may be a handshake, it has the scheme's headers.
        let fit = |this: &Self, scheme: &PreparedScheme, pending: &Result<Pending, Rejection>| {
            let failure = pending.as_ref().err().map(Rejection::reason);
            let may_be_handshake = scheme.sender.may_be_handshake(&this.head(verifier, scheme));
            [
                failure.is_none(),
                failure.is_none() || may_be_handshake,
                failure != Some(Reason::MissingHeaders),
            ]
        };
        let mut best = fit(self, &verifier.schemes[0], &self.pending);
        for (index, scheme) in verifier.schemes.iter().enumerate().skip(1) {
            let pending = scheme.sender.read_head(&self.head(verifier, scheme));
            let fit = fit(self, scheme, &pending);
            if fit > best {
                (best, self.scheme_index, self.pending) = (fit, index, pending);
            }
        }
        match best {
            [_, true, _] => Ok(()),
            _ => Err(self.first_rejection(Rejection::no_match())),
        }
    }

    /// The first reason to refuse a request stands.
    pub(super) fn first_rejection(&self, later: Rejection) -> Rejection {
        self.pending.as_ref().err().cloned().unwrap_or(later)
    }

    /// Returns `true` if the request is still worth checking against keys.
    #[inline]
    pub(super) fn read_body<L>(&mut self, verifier: &Verifier<L>, body: Bytes) -> bool {
        self.body = body;
        // Among several schemes, the tenant's is not known yet.
        if let (Ok(pending), [scheme]) = (&mut self.pending, &*verifier.schemes) {
            let head = Head::of(&self.request, verifier.window(scheme, self.arrived));
            if let Err(rejection) = scheme.sender.read_body(&mut **pending, &head, &self.body) {
                self.pending = Err(rejection);
            }
        }
        self.pending.is_ok()
    }

    /// The key that the request names, for a lookup.
    pub(super) fn key_id<L>(&self, verifier: &Verifier<L>) -> Result<&str, Rejection> {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        match self.scheme(verifier).sender.key_id(&**pending) {
            Some(id) if id.len() > MAX_FIELD_LEN => Err(Rejection::no_match()),
            id => Ok(id.unwrap_or_default()),
        }
    }

    /// Prepares the keys that a lookup found, and reads the request under their scheme.
    pub(super) fn take_keys<L>(
        &mut self,
        verifier: &Verifier<L>,
        tenant: &Tenant,
    ) -> Result<Arc<KeyRing>, Rejection> {
        // A stored key that is bad is our fault, so the sender is told to retry.
        let ring = tenant
            .key_ring(&verifier.schemes)
            .map_err(|error| match tenant.name() {
                Some(name) => lookup_failed(format_args!("{error} (tenant {name})")),
                None => lookup_failed(error),
            })?;
        if !matches!(&*verifier.schemes, [only] if Arc::ptr_eq(only, &ring.scheme)) {
            self.pending = ring
                .scheme
                .read(&self.head(verifier, &ring.scheme), &self.body);
        }
        Ok(ring)
    }

    /// Searches `ring` in one step.
    #[inline]
    pub(super) fn search_now<L>(&self, verifier: &Verifier<L>, ring: &KeyRing) -> Found {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        let head = self.head(verifier, &ring.scheme);
        ring.scheme
            .sender
            .search_now(&**pending, &ring.search(&head, &self.body))
    }

    /// Searches `ring` a slice of the body at a time. The search owns what it reads, and hands the
    /// pending check back for [`Self::resume`].
    pub(super) fn search_yielding<L>(
        &mut self,
        verifier: &Verifier<L>,
        ring: Arc<KeyRing>,
    ) -> BoxFuture<'static, (Result<Pending, Rejection>, Found)> {
        let window: Window = verifier.window(&ring.scheme, self.arrived);
        let (request, body) = (self.request.clone(), self.body.clone());
        let pending = mem::replace(&mut self.pending, Err(Rejection::no_match()));
        Box::pin(async move {
            let head = Head::of(&request, window);
            let found = match &pending {
                Ok(pending) => {
                    ring.scheme
                        .sender
                        .search(&**pending, ring.search(&head, &body))
                        .await
                }
                Err(rejection) => Err(rejection.clone()),
            };
            (pending, found)
        })
    }

    pub(super) fn resume(&mut self, pending: Result<Pending, Rejection>) {
        self.pending = pending;
    }

    /// The verdict on a search of `ring`.
    #[inline]
    pub(super) fn decide<L: TenantLookup>(
        &mut self,
        verifier: &Verifier<L>,
        ring: &KeyRing,
        found: Found,
    ) -> Verdict {
        let (pending, index) = match (&self.pending, found) {
            (Ok(pending), Ok(index)) => (pending, index),
            // The details of a failure would tell a tenant that exists from one that does not.
            _ if L::HIDES_EXISTENCE => return self.refuse(verifier, Rejection::no_match()),
            (_, Err(rejection)) => return self.refuse(verifier, rejection),
            (Err(rejection), _) => return self.refuse(verifier, rejection.clone()),
        };
        let head = self.head(verifier, &ring.scheme);
        let (sender, search) = (&ring.scheme.sender, ring.search(&head, &self.body));
        match sender.finish(&**pending, &search, index) {
            Ok(authenticated) => self.accept(ring, authenticated),
            Err(rejection) => self.refuse(verifier, rejection),
        }
    }

    #[inline(always)]
    fn accept(&mut self, ring: &KeyRing, authenticated: Authenticated) -> Verdict {
        if !ring.has_matched.load(Relaxed) {
            ring.has_matched.store(true, Relaxed);
        }
        match authenticated {
            Authenticated::Handshake(answer) => Verdict::Handshake(answer),
            Authenticated::Delivery(mut verified) => {
                verified.attach_body(&self.body);
                self.request.extensions.insert(verified);
                Verdict::Accept
            }
        }
    }

    /// The verdict on a whole request that failed its checks, which may yet be an unsigned handshake.
    #[cold]
    pub(super) fn refuse<L>(&self, verifier: &Verifier<L>, rejection: Rejection) -> Verdict {
        let (ring, body) = (verifier.keys.without_lookup(), &*self.body);
        let answer = verifier.schemes.iter().find_map(|scheme| {
            let head = &self.head(verifier, scheme);
            let without_keys = KeySearch {
                keys: &(),
                head,
                body,
            };
            let search = ring
                .as_ref()
                .map_or(without_keys, |ring| ring.search(head, body));
            scheme.sender.unverified_handshake(&search)
        });
        answer.map_or(Verdict::Refuse(rejection), Verdict::Handshake)
    }

    #[inline]
    pub(super) fn take_request(&mut self) -> Request<BufferedBody> {
        let request = mem::replace(&mut self.request, Request::new(()).into_parts().0);
        Request::from_parts(request, mem::take(&mut self.body).into())
    }
}
