//! The places where a preset with real logic plugs into the engine.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header, request::Parts};

use super::{Algorithm, error::ConfigError, key_format::KeyBytes, prepared::PreparedKey};

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    /// Replaces the scheme's key format.
    pub(crate) read_key: Option<ReadKey>,
    pub(crate) algorithm_choice: Option<AlgorithmChoice>,
    pub(crate) spell_url: Option<SpellUrl>,
    pub(crate) rewrite_body: Option<RewriteBody>,
    /// Makes a request signable, the way that the sender would.
    pub(crate) prepare_request: Option<fn(&mut Parts, &[u8])>,
    pub(crate) handshake: Option<Handshake>,
    /// The most that is kept of an unsigned request's body, for the handshake to read.
    pub(crate) unsigned_body_len: usize,
    /// The sender demands refusals without a body.
    pub(crate) empty_refusals: bool,
}

pub(crate) type ReadKey = fn(&str) -> Result<Vec<KeyBytes>, ConfigError>;

/// The nth spelling of a URL that the sender may have signed.
pub(crate) type SpellUrl = fn(&str, usize) -> Option<Cow<'_, str>>;

/// What is signed in the body's place, given headers, URL and body; or why nothing can cover it.
pub(crate) type RewriteBody = fn(&HeaderMap, &str, &[u8]) -> Result<Vec<u8>, &'static str>;

/// For a sender that names its algorithm in a header.
#[derive(Clone, Copy)]
pub(crate) struct AlgorithmChoice {
    /// What it may name besides the scheme's own.
    pub(crate) other: Algorithm,
    /// Fails with the header that names anything else.
    pub(crate) choose: fn(&HeaderMap) -> Result<Algorithm, HeaderName>,
}

#[derive(Clone, Copy)]
pub(crate) struct Handshake {
    pub(crate) name: &'static str,
    /// Gives nothing for a request that is not a handshake.
    pub(crate) answer: fn(&Exchange<'_>) -> Option<Answer>,
}

/// The response to a handshake, or why it gets none.
pub(crate) type Answer = Result<Response<Bytes>, &'static str>;

/// A request, verified or not, that may be a handshake.
#[cfg_attr(
    not(feature = "senders"),
    expect(dead_code, reason = "only presets read every field")
)]
pub(crate) struct Exchange<'a> {
    pub(crate) request: &'a Parts,
    /// Empty if the body was not kept.
    pub(crate) body: &'a [u8],
    /// Newest first. Empty where using them would tell a stranger that a tenant exists.
    pub(crate) keys: &'a [PreparedKey],
    /// The key that verified the request.
    pub(crate) matched: Option<&'a PreparedKey>,
    pub(crate) verify_token: Option<&'a super::algorithm::Material>,
}

impl Hooks {
    #[inline]
    pub(crate) fn spelling<'u>(&self, url: &'u str, nth: usize) -> Option<Cow<'u, str>> {
        match self.spell_url {
            Some(spell) => spell(url, nth),
            None => (nth == 0).then_some(Cow::Borrowed(url)),
        }
    }
}

/// A 200 that no browser will take for anything but text.
pub(crate) fn plain_text(text: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(text.into());
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    response
}
