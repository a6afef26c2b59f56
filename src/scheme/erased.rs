//! [`Sender`] without its associated types, so that a `Verifier` has one type for every sender.
//!
//! Keys and pending checks travel as `dyn Any`. One that comes back to another sender than the one
//! that made it matches nothing.

use std::{
    any::Any,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use super::{
    Answer, Handshake, Head, Payload, Proof, Sender,
    error::ConfigError,
    key::{Key, read_each},
    rejection::{Reason, Rejection},
};

pub(crate) type Opaque = dyn Any + Send + Sync;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Which key matched: its place in the user's list, and among the keys that it stands for.
#[derive(Clone, Copy)]
pub(crate) struct KeyPlace {
    pub(crate) index: usize,
    variant: usize,
}

/// A request whose body is whole, and the keys to check it against.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub(crate) pending: &'a Opaque,
    pub(crate) keys: &'a Opaque,
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
}

pub(crate) trait AnySender: Any + Send + Sync {
    fn read_keys(&self, keys: &[Key]) -> Result<Box<Opaque>, ConfigError>;
    fn read_head(&self, head: &Head<'_>) -> Result<Box<Opaque>, Rejection>;
    fn read_body(
        &self,
        pending: &mut Opaque,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection>;
    fn key_id<'p>(&self, pending: &'p Opaque) -> Option<&'p str>;
    /// Finds the first key that matches, in one step.
    fn search_now(&self, search: Search<'_>) -> Result<KeyPlace, Rejection>;
    /// The same, yielding between slices of the body.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<KeyPlace, Rejection>>;
    fn finish(&self, pending: &Opaque, head: &Head<'_>, body: &[u8]) -> Result<Proof, Rejection>;
    fn may_be_handshake(&self, head: &Head<'_>) -> bool;
    fn handshake(
        &self,
        head: &Head<'_>,
        body: &[u8],
        keys: Option<&Opaque>,
        verified: Option<(&Opaque, KeyPlace)>,
    ) -> Option<Answer>;
}

/// For each of the user's keys, those that it stands for.
type Keys<S> = Vec<Vec<<S as Sender>::Key>>;

impl<S: Sender> AnySender for S {
    fn read_keys(&self, keys: &[Key]) -> Result<Box<Opaque>, ConfigError> {
        let keys: Keys<S> = read_each(keys, |key| self.read_key(key))?;
        Ok(Box::new(keys))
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

    #[inline]
    fn search_now(&self, search: Search<'_>) -> Result<KeyPlace, Rejection> {
        // A payload that does not yield leaves nothing to wait for, so one poll is enough.
        match pin!(find_key(self, search, false)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(found) => found,
            Poll::Pending => Err(Rejection::new(
                Reason::KeyLookupFailed,
                "Sender::check awaited something other than its payload",
            )),
        }
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<KeyPlace, Rejection>> {
        Box::pin(find_key(self, search, true))
    }

    #[inline]
    fn finish(&self, pending: &Opaque, head: &Head<'_>, body: &[u8]) -> Result<Proof, Rejection> {
        Sender::finish(self, typed(pending)?, head, body)
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        Sender::may_be_handshake(self, head)
    }

    fn handshake(
        &self,
        head: &Head<'_>,
        body: &[u8],
        keys: Option<&Opaque>,
        verified: Option<(&Opaque, KeyPlace)>,
    ) -> Option<Answer> {
        let keys = keys.and_then(Opaque::downcast_ref::<Keys<S>>);
        let keys = keys.map_or(&[][..], Vec::as_slice);
        let is_newest = verified.is_some_and(|(_, place)| place.index == 0);
        let verified = verified.and_then(|(pending, KeyPlace { index, variant })| {
            Some((pending.downcast_ref()?, keys.get(index)?.get(variant)?))
        });
        let request = Handshake {
            head,
            body,
            verified,
            newest_match: verified.filter(|_| is_newest).map(|(_, key)| key),
            keys,
        };
        Sender::handshake(self, &request)
    }
}

#[inline]
async fn find_key<S: Sender>(
    sender: &S,
    search: Search<'_>,
    yields: bool,
) -> Result<KeyPlace, Rejection> {
    let (pending, bytes) = (typed(search.pending)?, search.body);
    let mut last_failure = None;
    for (index, variants) in typed::<Keys<S>>(search.keys)?.iter().enumerate() {
        for (variant, key) in variants.iter().enumerate() {
            let body = Payload { bytes, yields };
            match sender.check(pending, key, search.head, body).await {
                Ok(_) => return Ok(KeyPlace { index, variant }),
                Err(rejection) => last_failure = Some(rejection),
            }
        }
    }
    Err(last_failure.unwrap_or_else(Rejection::no_match))
}

#[inline]
fn typed<T: Any>(value: &Opaque) -> Result<&T, Rejection> {
    value.downcast_ref().ok_or_else(Rejection::no_match)
}
