//! A sender with its keys. This is where a [`Sender`]'s steps run in order.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{
    BoxFuture, ConfigError, Handshake, HandshakeResponse, Head, Key, Payload, Reason, Rejection,
    Sender, Verified, key::read_each, profile::Profile, verified::Source,
};

/// A list of keys, newest first, prepared for one scheme.
#[derive(Clone)]
pub(crate) struct KeyRing {
    pub(crate) profile: Arc<Profile>,
    pub(crate) keys: Arc<dyn Keys>,
    pub(crate) tenant: Option<Arc<str>>,
}

/// A request whose signature matched.
pub(crate) enum Authenticated {
    Delivery(Verified),
    Handshake(HandshakeResponse),
}

pub(crate) type Verdict = Result<Authenticated, Rejection>;

/// [`KeysOf`] any sender, so that `Verifier` needs no type parameter.
///
/// Nothing that was parsed outlives a call. A request that waits between two calls is parsed again.
pub(crate) trait Keys: Send + Sync {
    /// The same sender with other keys.
    fn with_keys(&self, keys: &[Key], ring: &KeyRing) -> Result<Arc<dyn Keys>, ConfigError>;

    fn check_head(&self, head: &Head<'_>) -> Result<(), Rejection>;
    fn may_be_handshake(&self, head: &Head<'_>) -> bool;
    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]>;
    /// Empty if the request has none.
    fn key_id(&self, head: &Head<'_>, body: &[u8]) -> Result<String, Rejection>;
    fn copies_body(&self) -> bool;

    fn verify(&self, head: &Head<'_>, body: &[u8]) -> Result<Verified, Rejection>;
    /// Like `verify`, but may return the response to a handshake instead.
    fn authenticate(&self, head: &Head<'_>, body: &[u8]) -> Verdict;
    /// Like `authenticate`, but yields between chunks of the body.
    fn authenticate_yielding<'a>(
        &'a self,
        head: Head<'a>,
        body: &'a [u8],
    ) -> BoxFuture<'a, Verdict>;
    fn unverified_handshake(&self, head: &Head<'_>, body: &[u8]) -> Option<HandshakeResponse>;
}

struct KeysOf<S: Sender> {
    sender: Arc<S>,
    /// One of the user's keys may expand to several, as a JWK set does.
    keys: Vec<S::Key>,
    /// One for each of `keys`.
    sources: Vec<Arc<Source>>,
}

impl KeyRing {
    pub(super) fn new(
        profile: Arc<Profile>,
        keys: Arc<dyn Keys>,
        tenant: Option<Arc<str>>,
    ) -> Self {
        Self {
            profile,
            keys,
            tenant,
        }
    }

    /// The same scheme with other keys.
    pub(crate) fn with_keys(
        &self,
        keys: &[Key],
        tenant: Option<Arc<str>>,
    ) -> Result<Arc<Self>, ConfigError> {
        let mut ring = Self::new(self.profile.clone(), self.keys.clone(), tenant);
        ring.keys = self.keys.with_keys(keys, &ring)?;
        Ok(Arc::new(ring))
    }
}

pub(super) fn without_keys(sender: Arc<impl Sender>) -> Arc<dyn Keys> {
    let (keys, sources) = Default::default();
    Arc::new(KeysOf {
        sender,
        keys,
        sources,
    })
}

impl<S: Sender> Keys for KeysOf<S> {
    fn with_keys(&self, given: &[Key], ring: &KeyRing) -> Result<Arc<dyn Keys>, ConfigError> {
        let (sender, mut keys, mut sources) = (self.sender.clone(), Vec::new(), Vec::new());
        let expanded = read_each(given, |key| sender.read_key(key))?;
        for (key_index, (key, expanded)) in given.iter().zip(expanded).enumerate() {
            let source = Source {
                profile: ring.profile.clone(),
                tenant: ring.tenant.clone(),
                key_index,
                key_name: key.name.clone(),
            };
            keys.extend(expanded);
            sources.resize(keys.len(), Arc::new(source));
        }
        Ok(Arc::new(Self {
            sender,
            keys,
            sources,
        }))
    }

    fn check_head(&self, head: &Head<'_>) -> Result<(), Rejection> {
        self.sender.read_head(head).map(drop)
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        self.sender.may_be_handshake(head)
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        self.sender.claimed_id(head)
    }

    fn key_id(&self, head: &Head<'_>, body: &[u8]) -> Result<String, Rejection> {
        let mut pending = self.sender.read_head(head)?;
        self.sender.read_body(&mut pending, head, body)?;
        Ok(self.sender.key_id(&pending).unwrap_or_default().to_owned())
    }

    fn copies_body(&self) -> bool {
        self.keys.iter().any(|key| self.sender.copies_body(key))
    }

    fn verify(&self, head: &Head<'_>, body: &[u8]) -> Result<Verified, Rejection> {
        self.run_now(head, body, |pending, index| {
            self.finish(pending, index, head, body)
        })
    }

    fn authenticate(&self, head: &Head<'_>, body: &[u8]) -> Verdict {
        self.run_now(head, body, |pending, index| {
            self.finish_or_handshake(pending, index, head, body)
        })
    }

    fn authenticate_yielding<'a>(
        &'a self,
        head: Head<'a>,
        bytes: &'a [u8],
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(async move {
            let mut pending = self.sender.read_head(&head)?;
            self.sender.read_body(&mut pending, &head, bytes)?;
            let body = Payload {
                bytes,
                yields: true,
            };
            let index = self.find_key(&pending, &head, body).await?;
            self.finish_or_handshake(&pending, index, &head, bytes)
        })
    }

    fn unverified_handshake(&self, head: &Head<'_>, body: &[u8]) -> Option<HandshakeResponse> {
        self.sender.handshake(&Handshake {
            head,
            body,
            verified: None,
            newest_match: None,
            keys: &self.keys,
        })
    }
}

impl<S: Sender> KeysOf<S> {
    /// Parses the request, finds the key that matches, and then runs the `last` step.
    #[inline(always)]
    fn run_now<T>(
        &self,
        head: &Head<'_>,
        body: &[u8],
        last: impl FnOnce(&S::Pending, usize) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        // Borrowed in place, since what was parsed can be too large to move cheaply.
        let mut read = self.sender.read_head(head);
        let pending = read.as_mut().map_err(|rejection| rejection.clone())?;
        self.sender.read_body(pending, head, body)?;
        // A payload that does not yield leaves nothing to wait for, so one poll is enough.
        let search = pin!(self.find_key(pending, head, Payload::unyielding(body)));
        match search.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(index) => last(pending, index?),
            Poll::Pending => {
                let note = "Sender::check awaited something other than its payload";
                Err(Rejection::new(Reason::KeyLookupFailed, note))
            }
        }
    }

    /// Returns the index of the first key that matches.
    #[inline(always)]
    async fn find_key(
        &self,
        pending: &S::Pending,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<usize, Rejection> {
        let mut last_failure = None;
        for (index, key) in self.keys.iter().enumerate() {
            if index > 0 {
                body.yield_now().await;
            }
            match self.sender.check(pending, key, head, body).await {
                Ok(_) => return Ok(index),
                Err(rejection) => last_failure = Some(rejection),
            }
        }
        Err(last_failure.unwrap_or_else(Rejection::no_match))
    }

    #[inline(always)]
    fn finish(
        &self,
        pending: &S::Pending,
        index: usize,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<Verified, Rejection> {
        let proof = self.sender.finish(pending, head, body);
        let proof = proof.map_err(Rejection::after_match)?;
        Verified::new(proof, &self.sources[index], head.window)
    }

    #[inline(always)]
    fn finish_or_handshake(
        &self,
        pending: &S::Pending,
        index: usize,
        head: &Head<'_>,
        body: &[u8],
    ) -> Verdict {
        let (verified, key) = (self.finish(pending, index, head, body)?, &self.keys[index]);
        let response = self.sender.handshake(&Handshake {
            head,
            body,
            verified: Some((pending, key)),
            newest_match: (verified.key_index() == 0).then_some(key),
            keys: &self.keys,
        });
        Ok(response.map_or(Authenticated::Delivery(verified), Authenticated::Handshake))
    }
}
