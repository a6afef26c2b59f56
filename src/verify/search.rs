//! The search for a key that matches a signature. It can pause, so that a large body does not
//! hold up an executor's thread.

use std::{
    borrow::Cow,
    task::{Poll, ready},
};

use hmac::digest::Update;
use http::{HeaderValue, request::Parts};

use super::{
    head::Head,
    keys::KeyRing,
    rejection::{Reason, Rejection},
    verified::Verified,
};
use crate::{
    limits::MAX_PUBLIC_KEY_CHECKS,
    scheme::{
        algorithm::{Hashed, Hasher},
        encoding::SignatureBuffer,
        prepared::PreparedKey,
        rules::Rules,
        template::Message,
        url::PublicUrl,
    },
};

/// A request whose headers have passed and whose body is whole.
pub(crate) struct Candidate<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) head: &'a Head<'a>,
    /// Without it, the request counts as a POST to the public URL.
    pub(crate) request: Option<&'a Parts>,
    pub(crate) body: &'a [u8],
}

/// How far a search has come. It must be resumed with the same request and keys.
#[derive(Default)]
pub(crate) struct Search {
    key: usize,
    url: usize,
    url_spelling: usize,
    signatures_tried: usize,
    /// A hash that was paused, and the bytes of the body that it has had.
    paused: Option<Box<(Hasher, usize)>>,
    rewritten_body: Option<Vec<u8>>,
    /// Bytes that may still be hashed before the next pause.
    allowance: usize,
    skipped_a_public_key: bool,
}

impl Search {
    /// Goes on until it has a verdict or has hashed about `allowance` bytes.
    #[inline]
    pub(crate) fn resume(
        &mut self,
        candidate: &Candidate<'_>,
        ring: &KeyRing,
        allowance: usize,
    ) -> Poll<Result<Verified, Rejection>> {
        let Candidate {
            rules,
            head,
            request,
            body,
        } = *candidate;
        self.allowance = allowance;
        let (url, other_url) = match (&rules.scheme.public_url, request) {
            (Some(url), Some(request)) if rules.signs_url => (
                url.resolve(&request.uri).map_err(no_match)?,
                url.with_final_slash(&request.uri),
            ),
            (url, _) => (
                Cow::Borrowed(url.as_ref().map_or("", PublicUrl::as_str)),
                None,
            ),
        };
        let rewritten = match (self.rewritten_body.take(), rules.scheme.hooks.rewrite_body) {
            (None, Some(rewrite)) => Some(rewrite(head.headers, &url, body).map_err(no_match)?),
            (rewritten, _) => rewritten,
        };
        let signed = Candidate {
            body: rewritten.as_deref().unwrap_or(body),
            ..*candidate
        };
        let urls = [Some(&*url), other_url.as_deref()];
        let Poll::Ready(()) = self.find_key(&signed, &urls, ring) else {
            self.rewritten_body = rewritten;
            return Poll::Pending;
        };
        Poll::Ready(match self.matched(ring) {
            Some(key) => Verified::new(candidate, key, ring),
            None if self.skipped_a_public_key => {
                Err(no_match("there are too many public-key signatures"))
            }
            None => Err(no_match(
                "the key is not the sender's, or the request changed after it was signed",
            )),
        })
    }

    /// The key that a finished search stopped at, unless it ran past them all.
    #[inline]
    pub(crate) fn matched<'k>(&self, ring: &'k KeyRing) -> Option<&'k PreparedKey> {
        ring.keys.get(self.key)
    }

    #[inline]
    fn find_key(
        &mut self,
        signed: &Candidate<'_>,
        urls: &[Option<&str>; 2],
        ring: &KeyRing,
    ) -> Poll<()> {
        while let Some(key) = ring.key_or_decoy(self.key) {
            while let Some(Some(url)) = urls.get(self.url) {
                while let Some(url) = signed.rules.scheme.hooks.spelling(url, self.url_spelling) {
                    if ready!(self.try_key(signed, &url, key)) {
                        return Poll::Ready(());
                    }
                    (self.url_spelling, self.signatures_tried) = (self.url_spelling + 1, 0);
                }
                (self.url, self.url_spelling) = (self.url + 1, 0);
            }
            (self.key, self.url) = (self.key + 1, 0);
        }
        Poll::Ready(())
    }

    #[inline]
    fn try_key(&mut self, signed: &Candidate<'_>, url: &str, key: &PreparedKey) -> Poll<bool> {
        let Candidate { rules, head, .. } = *signed;
        let signatures = || head.signatures.entries(&key.version.prefix);
        if head
            .algorithm
            .is_some_and(|named| named != key.version.algorithm)
        {
            return Poll::Ready(false);
        }
        if key.version.algorithm.uses_public_key()
            && signatures().nth(MAX_PUBLIC_KEY_CHECKS).is_some()
        {
            self.skipped_a_public_key = true;
            return Poll::Ready(false);
        }
        let message = Message {
            template: &key.version.template,
            id: head.id.map_or(&[], HeaderValue::as_bytes),
            timestamp: head.timestamp_text,
            method: signed
                .request
                .map_or("POST", |request| request.method.as_str()),
            url,
            body: signed.body,
        };
        let mut signatures = signatures();
        let mut next = signatures.nth(self.signatures_tried);
        // The message is hashed once for all signatures, and not at all if there are none.
        while next.is_some() {
            let hashed = match self.allowance.checked_sub(message.body.len()) {
                Some(left) if self.paused.is_none() => {
                    self.allowance = left;
                    key.material.hash(&message)
                }
                _ => ready!(self.hash_a_slice(&message, key)),
            };
            while let Some(text) = next {
                let mut buffer: SignatureBuffer = [0; _];
                let signature = rules.scheme.encoding.decode(text, &mut buffer);
                if signature.is_some_and(|signature| key.material.accepts(&hashed, signature)) {
                    return Poll::Ready(true);
                }
                self.signatures_tried += 1;
                next = signatures.next();
                // Plain Ed25519 hashes the message again for each signature, so each is paid for.
                #[cfg(feature = "ed25519")]
                if matches!(hashed, Hashed::Whole(_)) {
                    break;
                }
            }
        }
        Poll::Ready(false)
    }

    fn hash_a_slice(&mut self, message: &Message<'_>, key: &PreparedKey) -> Poll<Hashed> {
        let mut progress = self.paused.take().unwrap_or_else(|| {
            let mut hasher = key.material.hasher();
            message.feed_parts(&message.template.before_body, &mut hasher);
            Box::new((hasher, 0))
        });
        let (hasher, done) = &mut *progress;
        let rest = &message.body[*done..];
        let slice = &rest[..rest.len().min(self.allowance)];
        hasher.update(slice);
        *done += slice.len();
        self.allowance -= slice.len();
        if slice.len() < rest.len() {
            self.paused = Some(progress);
            return Poll::Pending;
        }
        message.feed_parts(&message.template.after_body, hasher);
        Poll::Ready(progress.0.finish())
    }
}

fn no_match(note: &'static str) -> Rejection {
    Rejection::new(Reason::NoMatchingSignature, note)
}
