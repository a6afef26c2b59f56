//! Runs a [`Sender`]'s steps in their order, behind a trait object, so that a `Verifier` has one
//! type for every sender.
//!
//! Keys and pending checks travel as `dyn Any`. One that comes back to another sender than the one
//! that made it matches nothing.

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

pub(crate) type Opaque = dyn Any + Send + Sync;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Which of the prepared keys matched.
#[derive(Clone, Copy)]
pub(crate) struct KeyPlace(usize);

/// What a request with a matching signature turns out to be.
pub(crate) enum Genuine {
    Delivery(Verified),
    Handshake(HandshakeResponse),
}

/// A request whose body is whole, and the keys to check it against.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub(crate) keys: &'a Opaque,
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
}

pub(crate) trait AnySender: Any + Send + Sync {
    /// `origins` has one entry for each key.
    fn read_keys(
        &self,
        keys: &[Key],
        origins: Vec<Arc<Origin>>,
    ) -> Result<Box<Opaque>, ConfigError>;
    /// Every step in one go, with the pending check on the stack.
    fn verify(&self, search: &Search<'_>) -> Result<Verified, Rejection>;
    /// The same for the layer, which also answers handshakes.
    fn admit(&self, search: &Search<'_>) -> Result<Genuine, Rejection>;

    fn read_head(&self, head: &Head<'_>) -> Result<Box<Opaque>, Rejection>;
    fn read_body(
        &self,
        pending: &mut Opaque,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection>;
    fn key_id<'p>(&self, pending: &'p Opaque) -> Option<&'p str>;
    /// Finds the first key that matches, in one step.
    fn search_now(&self, pending: &Opaque, search: &Search<'_>) -> Result<KeyPlace, Rejection>;
    /// The same, yielding between slices of the body.
    fn search<'a>(
        &'a self,
        pending: &'a Opaque,
        search: Search<'a>,
    ) -> BoxFuture<'a, Result<KeyPlace, Rejection>>;
    fn finish(
        &self,
        pending: &Opaque,
        search: &Search<'_>,
        found: KeyPlace,
    ) -> Result<Genuine, Rejection>;

    fn may_be_handshake(&self, head: &Head<'_>) -> bool;
    fn unverified_handshake(&self, search: &Search<'_>) -> Option<HandshakeResponse>;
}

struct Keys<K> {
    /// Newest first. One of the user's keys may stand for several.
    prepared: Vec<K>,
    /// One for each prepared key.
    origins: Vec<Arc<Origin>>,
}

impl<S: Sender> AnySender for S {
    fn read_keys(
        &self,
        keys: &[Key],
        origins: Vec<Arc<Origin>>,
    ) -> Result<Box<Opaque>, ConfigError> {
        let (prepared, origins) = read_each(keys, |key| self.read_key(key))?
            .into_iter()
            .zip(origins)
            .flat_map(|(keys, origin)| keys.into_iter().zip(iter::repeat(origin)))
            .unzip();
        Ok(Box::new(Keys { prepared, origins }))
    }

    fn verify(&self, search: &Search<'_>) -> Result<Verified, Rejection> {
        Steps::new(self, search)?.at_once(Steps::prove)
    }

    fn admit(&self, search: &Search<'_>) -> Result<Genuine, Rejection> {
        Steps::new(self, search)?.at_once(Steps::conclude)
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Box<Opaque>, Rejection> {
        Ok(Box::new(Sender::read_head(self, head)?))
    }

    fn read_body(
        &self,
        pending: &mut Opaque,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let pending = pending.downcast_mut().ok_or_else(Rejection::no_match)?;
        Sender::read_body(self, pending, head, body)
    }

    fn key_id<'p>(&self, pending: &'p Opaque) -> Option<&'p str> {
        Sender::key_id(self, pending.downcast_ref()?)
    }

    fn search_now(&self, pending: &Opaque, search: &Search<'_>) -> Result<KeyPlace, Rejection> {
        Steps::new(self, search)?.search_now(typed(pending)?)
    }

    fn search<'a>(
        &'a self,
        pending: &'a Opaque,
        search: Search<'a>,
    ) -> BoxFuture<'a, Result<KeyPlace, Rejection>> {
        Box::pin(async move {
            let (pending, mut last_failure) = (typed(pending)?, None);
            let body = Payload {
                bytes: search.body,
                yields: true,
            };
            let keys: &Keys<S::Key> = typed(search.keys)?;
            for (place, key) in keys.prepared.iter().enumerate() {
                match self.check(pending, key, search.head, body).await {
                    Ok(_) => return Ok(KeyPlace(place)),
                    Err(rejection) => last_failure = Some(rejection),
                }
                body.yield_now().await;
            }
            Err(last_failure.unwrap_or_else(Rejection::no_match))
        })
    }

    fn finish(
        &self,
        pending: &Opaque,
        search: &Search<'_>,
        found: KeyPlace,
    ) -> Result<Genuine, Rejection> {
        Steps::new(self, search)?.conclude(typed(pending)?, found)
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        Sender::may_be_handshake(self, head)
    }

    fn unverified_handshake(&self, search: &Search<'_>) -> Option<HandshakeResponse> {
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

/// A [`Search`] whose sender and keys have their own types again.
struct Steps<'a, S: Sender> {
    sender: &'a S,
    keys: &'a Keys<S::Key>,
    head: &'a Head<'a>,
    body: &'a [u8],
}

impl<'a, S: Sender> Steps<'a, S> {
    #[inline(always)]
    fn new(sender: &'a S, search: &Search<'a>) -> Result<Self, Rejection> {
        Ok(Self {
            sender,
            keys: typed(search.keys)?,
            head: search.head,
            body: search.body,
        })
    }

    /// Reads the request and finds its key, and then takes the `last` step.
    #[inline(always)]
    fn at_once<T>(
        &self,
        last: impl FnOnce(&Self, &S::Pending, KeyPlace) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        // Borrowed where it stands, since a pending check can be too large to move cheaply.
        let mut read = self.sender.read_head(self.head);
        let pending = read.as_mut().map_err(|rejection| rejection.clone())?;
        self.sender.read_body(pending, self.head, self.body)?;
        last(self, pending, self.search_now(pending)?)
    }

    #[inline(always)]
    fn search_now(&self, pending: &S::Pending) -> Result<KeyPlace, Rejection> {
        let mut last_failure = None;
        let body = Payload {
            bytes: self.body,
            yields: false,
        };
        for (place, key) in self.keys.prepared.iter().enumerate() {
            // A payload that does not yield leaves nothing to wait for, so one poll is enough.
            let check = pin!(self.sender.check(pending, key, self.head, body));
            match check.poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(_)) => return Ok(KeyPlace(place)),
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
    fn prove(&self, pending: &S::Pending, found: KeyPlace) -> Result<Verified, Rejection> {
        let origin = self
            .keys
            .origins
            .get(found.0)
            .ok_or_else(Rejection::no_match)?;
        let proof = self.sender.finish(pending, self.head, self.body)?;
        Verified::new(proof, origin, self.head.window)
    }

    #[inline(always)]
    fn conclude(&self, pending: &S::Pending, found: KeyPlace) -> Result<Genuine, Rejection> {
        let verified = self.prove(pending, found)?;
        let key = self.keys.prepared.get(found.0);
        let answer = self.sender.handshake(&Handshake {
            head: self.head,
            body: self.body,
            verified: key.map(|key| (pending, key)),
            newest_match: key.filter(|_| verified.key_index() == 0),
            keys: &self.keys.prepared,
        });
        Ok(match answer {
            Some(answer) => Genuine::Handshake(answer),
            None => Genuine::Delivery(verified),
        })
    }
}

#[inline(always)]
fn typed<T: Any>(value: &Opaque) -> Result<&T, Rejection> {
    value.downcast_ref().ok_or_else(Rejection::no_match)
}
