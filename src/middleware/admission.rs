//! The decisions about one request, step by step. Nothing here waits; `future.rs` does that.

use std::{mem, sync::Arc};

use bytes::Bytes;
use http::{Request, request::Parts};

use super::body::BufferedBody;
use crate::{
    limits::MAX_FIELD_LEN,
    scheme::{
        Answer, Head,
        erased::{BoxFuture, KeyPlace},
        rejection::{Reason, Rejection},
        time::{UnixTime, Window},
    },
    verify::{
        keys::KeyRing,
        lookup::{Tenant, TenantLookup, lookup_failed},
        rules::{Pending, Rules},
        verified::Verified,
        verifier::Verifier,
    },
};

pub(super) struct Admission {
    pub(super) request: Parts,
    /// Empty until it is whole.
    pub(super) body: Bytes,
    /// Freshness is judged as of arrival, so a slow upload does not go stale.
    arrived: UnixTime,
    /// The listed scheme that the head fits best. It shapes every refusal.
    scheme: usize,
    pending: Result<Pending, Rejection>,
}

pub(super) enum Verdict {
    Accept(Verified),
    Handshake(Answer),
    Refuse(Rejection),
}

pub(super) type Found = Result<KeyPlace, Rejection>;

impl Admission {
    #[inline]
    pub(super) fn new(request: Parts) -> Self {
        Self {
            request,
            body: Bytes::new(),
            arrived: UnixTime::default(),
            scheme: 0,
            pending: Err(Rejection::no_match()),
        }
    }

    pub(super) fn rules<'v, L>(&self, verifier: &'v Verifier<L>) -> &'v Arc<Rules> {
        &verifier.schemes[self.scheme]
    }

    #[inline]
    fn head<L>(&self, verifier: &Verifier<L>, rules: &Rules) -> Head<'_> {
        Head::of(&self.request, verifier.window(rules, self.arrived))
    }

    /// Fails if the body is not worth keeping: the head is refused, and is no handshake's.
    #[inline]
    pub(super) fn read_head<L>(&mut self, verifier: &Verifier<L>) -> Result<(), Rejection> {
        self.arrived = verifier.now();
        let mut closest = None;
        for (index, rules) in verifier.schemes.iter().enumerate() {
            let head = self.head(verifier, rules);
            let rejection = match rules.read_head(&head) {
                Ok(pending) => {
                    (self.scheme, self.pending) = (index, Ok(pending));
                    return Ok(());
                }
                Err(rejection) => rejection,
            };
            let has_its_headers = rejection.reason() != Reason::MissingHeaders;
            let fit = (rules.sender.may_be_handshake(&head), has_its_headers);
            if closest.is_none_or(|closest| fit > closest) {
                (closest, self.scheme, self.pending) = (Some(fit), index, Err(rejection));
            }
        }
        match closest {
            Some((true, _)) => Ok(()),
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
        if let (Ok(pending), [rules]) = (&mut self.pending, &*verifier.schemes) {
            let head = Head::of(&self.request, verifier.window(rules, self.arrived));
            if let Err(rejection) = rules.read_body(pending, &head, &self.body) {
                self.pending = Err(rejection);
            }
        }
        self.pending.is_ok()
    }

    /// The key that the request names, for a lookup.
    pub(super) fn key_id<L>(&self, verifier: &Verifier<L>) -> Result<&str, Rejection> {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        match self.rules(verifier).sender.key_id(pending.opaque()) {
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
        if !matches!(&*verifier.schemes, [only] if Arc::ptr_eq(only, &ring.rules)) {
            self.pending = ring
                .rules
                .read(&self.head(verifier, &ring.rules), &self.body);
        }
        Ok(ring)
    }

    /// Searches `ring` in one step.
    #[inline]
    pub(super) fn search_now<L>(&self, verifier: &Verifier<L>, ring: &KeyRing) -> Found {
        let pending = self.pending.as_ref().map_err(Rejection::clone)?;
        let head = self.head(verifier, &ring.rules);
        ring.rules
            .sender
            .search_now(ring.search(pending, &head, &self.body))
    }

    /// Searches `ring` a slice of the body at a time. The search owns what it reads, and hands the
    /// pending check back for [`Self::resume`].
    pub(super) fn search_slowly<L>(
        &mut self,
        verifier: &Verifier<L>,
        ring: Arc<KeyRing>,
    ) -> BoxFuture<'static, (Result<Pending, Rejection>, Found)> {
        let window: Window = verifier.window(&ring.rules, self.arrived);
        let (request, body) = (self.request.clone(), self.body.clone());
        let pending = mem::replace(&mut self.pending, Err(Rejection::no_match()));
        Box::pin(async move {
            let head = Head::of(&request, window);
            let found = match &pending {
                Ok(pending) => {
                    ring.rules
                        .sender
                        .search(ring.search(pending, &head, &body))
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
    pub(super) fn judge<L: TenantLookup>(
        &self,
        verifier: &Verifier<L>,
        ring: &KeyRing,
        found: Found,
    ) -> Verdict {
        let (pending, place) = match (&self.pending, found) {
            (Ok(pending), Ok(place)) => (pending, place),
            // The details of a failure would tell a tenant that exists from one that does not.
            _ if L::HIDES_MISSES => return self.refuse(verifier, Rejection::no_match()),
            (_, Err(rejection)) => return self.refuse(verifier, rejection),
            (Err(rejection), _) => return self.refuse(verifier, rejection.clone()),
        };
        let head = self.head(verifier, &ring.rules);
        let verified = match ring.finish(ring.search(pending, &head, &self.body), place) {
            Ok(verified) => verified,
            Err(rejection) => return self.refuse(verifier, rejection),
        };
        let (keys, matched) = (Some(&*ring.keys), Some((pending.opaque(), place)));
        match ring
            .rules
            .sender
            .handshake(&head, &self.body, keys, matched)
        {
            Some(answer) => Verdict::Handshake(answer),
            None => Verdict::Accept(verified),
        }
    }

    /// The verdict on a whole request that failed its checks, which may yet be an unsigned handshake.
    #[cold]
    pub(super) fn refuse<L>(&self, verifier: &Verifier<L>, rejection: Rejection) -> Verdict {
        let (rules, ring) = (self.rules(verifier), verifier.keys.at_hand());
        let (head, keys) = (
            self.head(verifier, rules),
            ring.as_ref().map(|it| &*it.keys),
        );
        let answer = rules.sender.handshake(&head, &self.body, keys, None);
        answer.map_or(Verdict::Refuse(rejection), Verdict::Handshake)
    }

    /// Puts the proof in the request.
    #[inline]
    pub(super) fn accept(&mut self, mut verified: Verified) {
        verified.share_body(&self.body);
        self.request.extensions.insert(verified);
    }

    #[inline]
    pub(super) fn take_request(&mut self) -> Request<BufferedBody> {
        let request = mem::replace(&mut self.request, Request::new(()).into_parts().0);
        Request::from_parts(request, mem::take(&mut self.body).into())
    }
}
