//! The search for a key that matches a signature. It can pause, so that a large body does not
//! hold up an executor's thread.

use std::{
    borrow::Cow,
    task::{Poll, ready},
};

use http::{HeaderValue, request::Parts};

use super::{
    head::Head,
    keys::{KeyRing, Owner},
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
        template::Fields,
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
        let url = match &rules.scheme.public_url {
            Some(url) if rules.signs_url => url.resolve(request.map(|request| &request.uri)),
            _ => Cow::Borrowed(""),
        };
        let rewritten = match (self.rewritten_body.take(), rules.scheme.hooks.rewrite_body) {
            (None, Some(rewrite)) => Some(rewrite(head.headers, &url, body).map_err(no_match)?),
            (rewritten, _) => rewritten,
        };
        let signed = Candidate {
            body: rewritten.as_deref().unwrap_or(body),
            ..*candidate
        };
        let Poll::Ready(matched) = self.find_key(&signed, &url, ring) else {
            self.rewritten_body = rewritten;
            return Poll::Pending;
        };
        Poll::Ready(match (matched, &ring.owner) {
            (_, Owner::Nobody) => Err(no_match("the request is for no known tenant")),
            (Some(key), owner) => Verified::new(candidate, key, owner),
            (None, _) if self.skipped_a_public_key => {
                Err(no_match("there are too many public-key signatures"))
            }
            (None, _) => Err(no_match(
                "the key is not the sender's, or the request changed after it was signed",
            )),
        })
    }

    /// The key that a successful search stopped at.
    pub(crate) fn matched<'k>(&self, ring: &'k KeyRing) -> Option<&'k PreparedKey> {
        ring.keys.get(self.key)
    }

    #[inline]
    fn find_key<'k>(
        &mut self,
        signed: &Candidate<'_>,
        url: &str,
        ring: &'k KeyRing,
    ) -> Poll<Option<&'k PreparedKey>> {
        while let Some(key) = ring.keys.get(self.key) {
            while let Some(url) = signed.rules.scheme.hooks.spelling(url, self.url_spelling) {
                if ready!(self.try_key(signed, &url, key)) {
                    return Poll::Ready(Some(key));
                }
                self.url_spelling += 1;
                self.signatures_tried = 0;
            }
            self.key += 1;
            self.url_spelling = 0;
        }
        Poll::Ready(None)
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
        // Hashed at the first well-formed signature, and once however many follow.
        let mut hashed = None;
        let mut buffer: SignatureBuffer = [0; _];
        for text in signatures().skip(self.signatures_tried) {
            if let Some(signature) = rules.scheme.encoding.decode(text, &mut buffer) {
                let message = match &mut hashed {
                    Some(message) => message,
                    unhashed => unhashed.insert(ready!(self.hash(signed, url, key))),
                };
                if key.material.accepts(message, signature) {
                    return Poll::Ready(true);
                }
                // Plain Ed25519 hashes the message again for each signature, so each is paid for.
                #[cfg(feature = "ed25519")]
                hashed.take_if(|message| matches!(message, Hashed::Whole(_)));
            }
            self.signatures_tried += 1;
        }
        Poll::Ready(false)
    }

    #[inline]
    fn hash(&mut self, signed: &Candidate<'_>, url: &str, key: &PreparedKey) -> Poll<Hashed> {
        let template = &key.version.template;
        let fields = Fields {
            id: signed.head.id.map_or(&[], HeaderValue::as_bytes),
            timestamp: signed.head.timestamp_text,
            method: signed
                .request
                .map_or("POST", |request| request.method.as_str()),
            url,
        };
        let (mut hasher, start) = match self.paused.take() {
            Some(paused) => *paused,
            None => {
                let mut hasher = key.material.hasher();
                fields.feed(&template.before_body, &mut hasher);
                (hasher, 0)
            }
        };
        let end = signed.body.len().min(start.saturating_add(self.allowance));
        hasher.update(&signed.body[start..end]);
        self.allowance -= end - start;
        if end < signed.body.len() {
            self.paused = Some(Box::new((hasher, end)));
            return Poll::Pending;
        }
        fields.feed(&template.after_body, &mut hasher);
        Poll::Ready(hasher.finish())
    }
}

fn no_match(note: &'static str) -> Rejection {
    Rejection::new(Reason::NoMatchingSignature, note)
}
