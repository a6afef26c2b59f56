//! Type erasure for [`Sender`]: runs its steps in order behind a trait object, so that `Verifier`
//! needs no type parameter for the sender.
//!
//! Keys and pending checks are passed as `dyn Any`. A failed downcast counts as a signature
//! mismatch, so a mix-up of senders fails closed.

use std::{
    any::Any,
    iter,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{
    Handshake, HandshakeResponse, Head, Payload, Sender,
    error::ConfigError,
    key::{Key, read_each},
    rejection::{Reason, Rejection},
    verified::{Origin, Verified},
};

pub(crate) type Erased = dyn Any + Send + Sync;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Which of the prepared keys matched.
#[derive(Clone, Copy)]
pub(crate) struct KeyIndex(usize);

/// A request whose signature matched.
pub(crate) enum Authenticated {
    Delivery(Verified),
    Handshake(HandshakeResponse),
}

/// A fully buffered request, and the keys to check it against.
#[derive(Clone, Copy)]
pub(crate) struct KeySearch<'a> {
    pub(crate) keys: &'a Erased,
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
}

/// The dyn-compatible form of [`Sender`].
pub(crate) trait AnySender: Any + Send + Sync {
    /// `origins` has one entry for each key.
    fn read_keys(
        &self,
        keys: &[Key],
        origins: Vec<Arc<Origin>>,
    ) -> Result<Box<Erased>, ConfigError>;
    /// Runs every step at once. The pending check stays on the stack, so this need not allocate.
    fn verify(&self, search: &KeySearch<'_>) -> Result<Verified, Rejection>;
    /// Like `verify`, but may return the response to a handshake instead.
    fn verify_or_handshake(&self, search: &KeySearch<'_>) -> Result<Authenticated, Rejection>;

    fn read_head(&self, head: &Head<'_>) -> Result<Box<Erased>, Rejection>;
    fn read_body(
        &self,
        pending: &mut Erased,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection>;
    fn key_id<'p>(&self, pending: &'p Erased) -> Option<&'p str>;
    /// Finds the first key that matches, without yielding.
    fn search_now(&self, pending: &Erased, search: &KeySearch<'_>) -> Result<KeyIndex, Rejection>;
    /// Like `search_now`, but yields between chunks of the body.
    fn search<'a>(
        &'a self,
        pending: &'a Erased,
        search: KeySearch<'a>,
    ) -> BoxFuture<'a, Result<KeyIndex, Rejection>>;
    fn finish(
        &self,
        pending: &Erased,
        search: &KeySearch<'_>,
        found: KeyIndex,
    ) -> Result<Authenticated, Rejection>;

    fn may_be_handshake(&self, head: &Head<'_>) -> bool;
    fn unverified_handshake(&self, search: &KeySearch<'_>) -> Option<HandshakeResponse>;
}

struct Keys<K> {
    /// Newest first. One of the user's keys may expand to several, as a JWK set does.
    prepared: Vec<K>,
    /// One for each prepared key.
    origins: Vec<Arc<Origin>>,
}

impl<S: Sender> AnySender for S {
    fn read_keys(
        &self,
        keys: &[Key],
        origins: Vec<Arc<Origin>>,
    ) -> Result<Box<Erased>, ConfigError> {
        let (prepared, origins) = read_each(keys, |key| self.read_key(key))?
            .into_iter()
            .zip(origins)
            .flat_map(|(keys, origin)| keys.into_iter().zip(iter::repeat(origin)))
            .unzip();
        Ok(Box::new(Keys { prepared, origins }))
    }

    fn verify(&self, search: &KeySearch<'_>) -> Result<Verified, Rejection> {
        Steps::new(self, search)?.run_now(Steps::finish)
    }

    fn verify_or_handshake(&self, search: &KeySearch<'_>) -> Result<Authenticated, Rejection> {
        Steps::new(self, search)?.run_now(Steps::finish_or_handshake)
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Box<Erased>, Rejection> {
        Ok(Box::new(Sender::read_head(self, head)?))
    }

    fn read_body(
        &self,
        pending: &mut Erased,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let pending = pending.downcast_mut().ok_or_else(Rejection::no_match)?;
        Sender::read_body(self, pending, head, body)
    }

    fn key_id<'p>(&self, pending: &'p Erased) -> Option<&'p str> {
        Sender::key_id(self, pending.downcast_ref()?)
    }

    fn search_now(&self, pending: &Erased, search: &KeySearch<'_>) -> Result<KeyIndex, Rejection> {
        Steps::new(self, search)?.search_now(downcast(pending)?)
    }

    fn search<'a>(
        &'a self,
        pending: &'a Erased,
        search: KeySearch<'a>,
    ) -> BoxFuture<'a, Result<KeyIndex, Rejection>> {
        Box::pin(async move {
            let (pending, mut last_failure) = (downcast(pending)?, None);
            let body = Payload {
                bytes: search.body,
                yields: true,
            };
            let keys: &Keys<S::Key> = downcast(search.keys)?;
            for (index, key) in keys.prepared.iter().enumerate() {
                match self.check(pending, key, search.head, body).await {
                    Ok(_) => return Ok(KeyIndex(index)),
                    Err(rejection) => last_failure = Some(rejection),
                }
                body.yield_now().await;
            }
            Err(last_failure.unwrap_or_else(Rejection::no_match))
        })
    }

    fn finish(
        &self,
        pending: &Erased,
        search: &KeySearch<'_>,
        found: KeyIndex,
    ) -> Result<Authenticated, Rejection> {
        Steps::new(self, search)?.finish_or_handshake(downcast(pending)?, found)
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        Sender::may_be_handshake(self, head)
    }

    fn unverified_handshake(&self, search: &KeySearch<'_>) -> Option<HandshakeResponse> {
        let keys = search.keys.downcast_ref::<Keys<S::Key>>();
        self.handshake(&Handshake {
            head: search.head,
            body: search.body,
            verified: None,
            newest_match: None,
            keys: keys.map_or(&[], |keys| &keys.prepared),
        })
    }
}

/// A [`KeySearch`] whose keys have been downcast to the sender's own type.
struct Steps<'a, S: Sender> {
    sender: &'a S,
    keys: &'a Keys<S::Key>,
    head: &'a Head<'a>,
    body: &'a [u8],
}

impl<'a, S: Sender> Steps<'a, S> {
    #[inline(always)]
    fn new(sender: &'a S, search: &KeySearch<'a>) -> Result<Self, Rejection> {
        Ok(Self {
            sender,
            keys: downcast(search.keys)?,
            head: search.head,
            body: search.body,
        })
    }

    /// Parses the request, finds the key that matches, and then runs the `last` step.
    #[inline(always)]
    fn run_now<T>(
        &self,
        last: impl FnOnce(&Self, &S::Pending, KeyIndex) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        // Borrowed in place, since a pending check can be too large to move cheaply.
        let mut read = self.sender.read_head(self.head);
        let pending = read.as_mut().map_err(|rejection| rejection.clone())?;
        self.sender.read_body(pending, self.head, self.body)?;
        last(self, pending, self.search_now(pending)?)
    }

    #[inline(always)]
    fn search_now(&self, pending: &S::Pending) -> Result<KeyIndex, Rejection> {
        let mut last_failure = None;
        let body = Payload {
            bytes: self.body,
            yields: false,
        };
        for (index, key) in self.keys.prepared.iter().enumerate() {
            // A payload that does not yield leaves nothing to wait for, so one poll is enough.
            let check = pin!(self.sender.check(pending, key, self.head, body));
            match check.poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(_)) => return Ok(KeyIndex(index)),
                Poll::Ready(Err(rejection)) => last_failure = Some(rejection),
                Poll::Pending => {
                    let note = "Sender::check awaited something other than its payload";
                    return Err(Rejection::new(Reason::KeyLookupFailed, note));
                }
            }
        }
        Err(last_failure.unwrap_or_else(Rejection::no_match))
    }

    #[inline(always)]
    fn finish(&self, pending: &S::Pending, found: KeyIndex) -> Result<Verified, Rejection> {
        let origin = self
            .keys
            .origins
            .get(found.0)
            .ok_or_else(Rejection::no_match)?;
        let proof = self.sender.finish(pending, self.head, self.body)?;
        Verified::new(proof, origin, self.head.window)
    }

    #[inline(always)]
    fn finish_or_handshake(
        &self,
        pending: &S::Pending,
        found: KeyIndex,
    ) -> Result<Authenticated, Rejection> {
        let verified = self.finish(pending, found)?;
        let key = self.keys.prepared.get(found.0);
        let answer = self.sender.handshake(&Handshake {
            head: self.head,
            body: self.body,
            verified: key.map(|key| (pending, key)),
            newest_match: key.filter(|_| verified.key_index() == 0),
            keys: &self.keys.prepared,
        });
        Ok(match answer {
            Some(answer) => Authenticated::Handshake(answer),
            None => Authenticated::Delivery(verified),
        })
    }
}

#[inline(always)]
fn downcast<T: Any>(value: &Erased) -> Result<&T, Rejection> {
    value.downcast_ref().ok_or_else(Rejection::no_match)
}
