//! The URL that a sender called, rebuilt from configuration and never from `Host` or `X-Forwarded-*`.

use std::borrow::Cow;

use http::Uri;

use super::{ConfigErrorKind, error::ConfigError};

#[derive(Clone)]
pub(crate) struct PublicUrl {
    text: String,
    /// The request's path is appended to it.
    is_base: bool,
}

impl PublicUrl {
    pub(crate) fn new(url: &str, is_base: bool) -> Result<Self, ConfigError> {
        let invalid =
            |message: &'static str| ConfigError::new(ConfigErrorKind::InvalidEndpoint, message);
        // A fragment is never sent, so it is never signed.
        let url = url.trim().split('#').next().unwrap_or_default();
        let is_absolute =
            |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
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
        Ok(Self { text, is_base })
    }

    /// The query is always the request's own, since that is the one that the handler reads.
    pub(crate) fn resolve(&self, request: Option<&Uri>) -> Cow<'_, str> {
        let Some(request) = request else {
            return Cow::Borrowed(&self.text);
        };
        let before_query = self.text.split('?').next().unwrap_or_default();
        match (
            if self.is_base { request.path() } else { "" },
            request.query(),
        ) {
            ("", None) => Cow::Borrowed(before_query),
            (path, None) => [before_query, path].concat().into(),
            (path, Some(query)) => [before_query, path, "?", query].concat().into(),
        }
    }
}
