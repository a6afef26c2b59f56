//! Decides whether a request reaches the inner service, one step at a time. Nothing here waits;
//! `future.rs` does that.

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

/// An estimate of the bytes that a waiting request uses beside its head and body: its task, its
/// stream and its future.
const REQUEST_OVERHEAD: usize = 4096;

/// One request, and how far its verification has come.
pub(super) struct Admission {
    pub(super) request: Parts,
    /// Empty until all of it has arrived.
    pub(super) body: Bytes,
    /// Freshness is judged as of arrival, so a slow upload does not go stale.
    arrived: UnixTime,
    /// Which of the verifier's schemes the headers fit best. Refusals use that scheme's status.
    scheme_index: usize,
    /// What the sender has parsed so far, or the first reason to refuse the request.
    pending: Result<Pending, Rejection>,
}

pub(super) enum Verdict {
    /// `Verified` has been added to the request's extensions.
    Accept,
    Handshake(HandshakeResponse),
    Refuse(Rejection),
}

/// The key that matched, or why none did.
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

    /// The bytes that a waiting request uses beside its body.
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

    /// The fast path: runs every step at once, for a body that arrived with its head.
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
            // An unsigned handshake fails verification too, and only its head can tell.
            Err(rejection) => match self.read_head(verifier) {
                Ok(()) => self.refuse(verifier, rejection),
                Err(_) => Verdict::Refuse(rejection),
            },
        }
    }

    /// Parses the headers. Fails if they are refused and the request cannot be an unsigned
    /// handshake, since there is then no reason to buffer its body.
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
        // Compared in this order: the headers pass, the request may be a handshake, the headers are
        // present.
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

    /// Returns the rejection of an earlier step if there is one, and otherwise `later`.
    pub(super) fn first_rejection(&self, later: Rejection) -> Rejection {
        self.pending.as_ref().err().cloned().unwrap_or(later)
    }

    /// Stores and parses the body. Returns `true` if the request has not been refused so far.
    #[inline]
    pub(super) fn read_body<L>(&mut self, verifier: &Verifier<L>, body: Bytes) -> bool {
        self.body = body;
        // With several schemes, parsing waits until the lookup says which one the tenant uses.
        if let (Ok(pending), [scheme]) = (&mut self.pending, &*verifier.schemes) {
            let head = Head::of(&self.request, verifier.window(scheme, self.arrived));
            if let Err(rejection) = scheme.sender.read_body(&mut **pending, &head, &self.body) {
                self.pending = Err(rejection);
            }
        }
        self.pending.is_ok()
    }

    /// Returns the request's key id for a lookup, or an empty string if it has none.
    pub(super) fn key_id<L>(&self, verifier: &Verifier<L>) -> Result<&str, Rejection> {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        match self.scheme(verifier).sender.key_id(&**pending) {
            Some(id) if id.len() > MAX_FIELD_LEN => Err(Rejection::no_match()),
            id => Ok(id.unwrap_or_default()),
        }
    }

    /// Prepares the keys that a lookup found, and parses the request again if the tenant has a
    /// scheme of its own.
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

    /// Finds the key in `ring` that matches, without yielding.
    #[inline]
    pub(super) fn search_now<L>(&self, verifier: &Verifier<L>, ring: &KeyRing) -> Found {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        let head = self.head(verifier, &ring.scheme);
        ring.scheme
            .sender
            .search_now(&**pending, &ring.search(&head, &self.body))
    }

    /// Like [`Self::search_now`], but yields between chunks of the body. The future cannot borrow
    /// `self`, which is stored beside it, so it takes the pending check and returns it for
    /// [`Self::resume`].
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

    /// Turns the result of a search of `ring` into a verdict.
    #[inline]
    pub(super) fn decide<L: TenantLookup>(
        &mut self,
        verifier: &Verifier<L>,
        ring: &KeyRing,
        found: Found,
    ) -> Verdict {
        let (pending, index) = match (&self.pending, found) {
            (Ok(pending), Ok(index)) => (pending, index),
            // A detailed rejection would reveal that the tenant exists.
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
        // Load first, so that requests on different cores do not all write to one cache line.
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

    /// Refuses a fully buffered request, unless it is an unsigned handshake that a scheme answers.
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
