//! The URL that a sender called, rebuilt from configuration and never from `Host` or `X-Forwarded-*`.

use std::borrow::Cow;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use crate::signature::{
    ConfigErrorKind, Reason, Rejection,
    error::{ConfigError, SignError, SignErrorKind},
    key::trimmed,
};

/// What JavaScript's `encodeURIComponent` and Node.js's `querystring` escape.
#[rustfmt::skip]
pub(crate) const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'!').remove(b'~')
    .remove(b'*').remove(b'\'').remove(b'(').remove(b')');

const LACKS_QUERY: &str = "the request lacks the public URL's query";

#[derive(Clone)]
pub(crate) struct PublicUrl {
    text: String,
    /// Where the query's `?` is, or the text's length.
    query_start: usize,
    /// The request's path is appended to it.
    is_base: bool,
}

impl PublicUrl {
    pub(crate) fn new(url: &str, is_base: bool) -> Result<Self, ConfigError> {
        let invalid =
            |message: &'static str| ConfigError::new(ConfigErrorKind::InvalidEndpoint, message);
        // A fragment is never sent, so it is never signed.
        let url = trimmed(url).split('#').next().unwrap_or_default();
        let is_absolute = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https" | "ws" | "wss"))
                && uri.host().is_some()
        };
        if !url.parse().is_ok_and(is_absolute) {
            return Err(invalid(
                "the public URL must be a whole URL, such as https://example.com/webhooks",
            ));
        }
        if is_base && url.contains('?') {
            return Err(invalid("a public base URL cannot have a query"));
        }
        let text = if is_base {
            url.trim_end_matches('/')
        } else {
            url
        }
        .to_owned();
        let query_start = text.find('?').unwrap_or(text.len());
        Ok(Self {
            text,
            query_start,
            is_base,
        })
    }

    /// The URL that `request` was sent to. Its query is the request's own, since that is the one
    /// that the handler reads.
    /// Without a request it is the URL as it was configured.
    #[inline]
    pub(crate) fn resolve(&self, request: Option<&Uri>) -> Result<Cow<'_, str>, Rejection> {
        let Some(request) = request else {
            return Ok(Cow::Borrowed(&self.text));
        };
        let (before_query, query) = self.text.split_at(self.query_start);
        // Nothing separates the URL from the body, so a longer query could swallow part of that.
        let has = |required: &str| {
            let rest = request.query().and_then(|it| it.strip_prefix(required));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('&'))
        };
        if query.len() > 1 && !has(&query[1..]) {
            return Err(Rejection::new(Reason::NoMatchingSignature, LACKS_QUERY));
        }
        let path = Some(request.path()).filter(|path| self.is_base && *path != "/");
        Ok(join(
            before_query,
            path.unwrap_or_default(),
            request.query(),
        ))
    }

    /// A nested router shows its root as `/`, whether or not the public URL ends in one.
    #[inline]
    pub(crate) fn may_end_in_slash(&self, request: Option<&Uri>) -> bool {
        self.is_base && request.is_some_and(|request| request.path() == "/")
    }

    pub(crate) fn with_final_slash(&self, request: Option<&Uri>) -> Option<Cow<'_, str>> {
        let query = request?.query();
        self.may_end_in_slash(request)
            .then(|| join(&self.text, "/", query))
    }
}

/// The URL that a signer signs: made from the public URL as a verifier makes it, or else the
/// request's own.
pub(crate) fn url_to_sign(
    public: Option<&PublicUrl>,
    request: Option<&Uri>,
) -> Result<String, SignError> {
    let invalid = |message: &'static str| SignError::new(SignErrorKind::InvalidRequest, message);
    match (public, request) {
        (Some(public), _) => public
            .resolve(request)
            .map(Cow::into_owned)
            .map_err(|_| invalid(LACKS_QUERY)),
        (None, Some(request)) if request.scheme().is_some() => Ok(request.to_string()),
        (None, _) => Err(invalid(
            "the scheme signs the URL: set it with Scheme::public_url",
        )),
    }
}

/// The path and the query of a whole URL.
pub(crate) fn path_and_query(url: &str) -> (&str, &str) {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    (
        address
            .match_indices('/')
            .nth(2)
            .map_or("/", |(start, _)| &address[start..]),
        query,
    )
}

fn join<'a>(start: &'a str, path: &str, query: Option<&str>) -> Cow<'a, str> {
    match (path, query) {
        ("", None) => Cow::Borrowed(start),
        (path, None) => [start, path].concat().into(),
        (path, Some(query)) => [start, path, "?", query].concat().into(),
    }
}
