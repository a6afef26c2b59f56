//! Runs a [`Sender`]'s steps in their order, behind a trait object, so that a `Verifier` has one
//! type for every sender.
//!
//! Keys and pending checks travel as `dyn Any`. One that comes back to another sender than the one
//! that made it matches nothing.

use std::{
    any::Any,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{
    Answer, Handshake, Head, Payload, Sender,
    error::ConfigError,
    key::{Key, read_each},
    rejection::{Reason, Rejection},
    verified::{Origin, Verified},
};

pub(crate) type Opaque = dyn Any + Send + Sync;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Which key matched: its place in the user's list, and among the keys that it stands for.
#[derive(Clone, Copy)]
pub(crate) struct KeyPlace {
    index: usize,
    variant: usize,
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
    ) -> Result<Verified, Rejection>;

    fn may_be_handshake(&self, head: &Head<'_>) -> bool;
    fn handshake(
        &self,
        search: &Search<'_>,
        verified: Option<(&Opaque, KeyPlace)>,
    ) -> Option<Answer>;
}

struct Keys<K> {
    /// For each of the user's keys, those that it stands for.
    prepared: Vec<Vec<K>>,
    origins: Vec<Arc<Origin>>,
}

impl<S: Sender> AnySender for S {
    fn read_keys(
        &self,
        keys: &[Key],
        origins: Vec<Arc<Origin>>,
    ) -> Result<Box<Opaque>, ConfigError> {
        let prepared = read_each(keys, |key| self.read_key(key))?;
        Ok(Box::new(Keys { prepared, origins }))
    }

    fn verify(&self, search: &Search<'_>) -> Result<Verified, Rejection> {
        // Borrowed where it stands, since a pending check can be too large to move cheaply.
        let mut read = Sender::read_head(self, search.head);
        let pending = read.as_mut().map_err(|rejection| rejection.clone())?;
        Sender::read_body(self, pending, search.head, search.body)?;
        AnySender::finish(self, pending, search, self.search_now(pending, search)?)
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

    #[inline(always)]
    fn search_now(&self, pending: &Opaque, search: &Search<'_>) -> Result<KeyPlace, Rejection> {
        let (pending, mut last_failure) = (typed(pending)?, None);
        let body = Payload {
            bytes: search.body,
            yields: false,
        };
        for (place, key) in typed::<Keys<S::Key>>(search.keys)?.iter() {
            // A payload that does not yield leaves nothing to wait for, so one poll is enough.
            let check = pin!(self.check(pending, key, search.head, body));
            match check.poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(_)) => return Ok(place),
                Poll::Ready(Err(rejection)) => last_failure = Some(rejection),
                Poll::Pending => {
                    let note = "Sender::check awaited something other than its payload";
                    return Err(Rejection::new(Reason::KeyLookupFailed, note));
                }
            }
        }
        Err(last_failure.unwrap_or_else(Rejection::no_match))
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
            let keys: Vec<_> = typed::<Keys<S::Key>>(search.keys)?.iter().collect();
            for (place, key) in keys {
                match self.check(pending, key, search.head, body).await {
                    Ok(_) => return Ok(place),
                    Err(rejection) => last_failure = Some(rejection),
                }
                body.pause().await;
            }
            Err(last_failure.unwrap_or_else(Rejection::no_match))
        })
    }

    #[inline(always)]
    fn finish(
        &self,
        pending: &Opaque,
        search: &Search<'_>,
        found: KeyPlace,
    ) -> Result<Verified, Rejection> {
        let origin = typed::<Keys<S::Key>>(search.keys)?.origins.get(found.index);
        let proof = Sender::finish(self, typed(pending)?, search.head, search.body)?;
        Verified::new(
            proof,
            origin.ok_or_else(Rejection::no_match)?,
            search.head.window,
        )
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        Sender::may_be_handshake(self, head)
    }

    fn handshake(
        &self,
        search: &Search<'_>,
        verified: Option<(&Opaque, KeyPlace)>,
    ) -> Option<Answer> {
        let keys = search.keys.downcast_ref::<Keys<S::Key>>();
        let keys = keys.map_or(&[][..], |keys| &keys.prepared);
        let is_newest = verified.is_some_and(|(_, place)| place.index == 0);
        let verified = verified.and_then(|(pending, KeyPlace { index, variant })| {
            Some((pending.downcast_ref()?, keys.get(index)?.get(variant)?))
        });
        let request = Handshake {
            head: search.head,
            body: search.body,
            verified,
            newest_match: verified.filter(|_| is_newest).map(|(_, key)| key),
            keys,
        };
        Sender::handshake(self, &request)
    }
}

impl<K> Keys<K> {
    #[inline]
    fn iter(&self) -> impl Iterator<Item = (KeyPlace, &K)> {
        self.prepared.iter().enumerate().flat_map(|(index, keys)| {
            keys.iter()
                .enumerate()
                .map(move |(variant, key)| (KeyPlace { index, variant }, key))
        })
    }
}

#[inline(always)]
fn typed<T: Any>(value: &Opaque) -> Result<&T, Rejection> {
    value.downcast_ref().ok_or_else(Rejection::no_match)
}
