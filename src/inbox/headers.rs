//! Which of a request's headers are stored.

use http::{HeaderMap, HeaderName, header};

const NEVER_KEPT: [HeaderName; 3] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
];

/// Parts of the names under which senders and proxies pass credentials. A signature is one too,
/// since with the body it can be replayed. `key` alone would catch Bitbucket's `x-event-key`.
const CREDENTIAL_WORDS: [&str; 16] = [
    "access-key",
    "api-key",
    "api_key",
    "apikey",
    "assertion",
    "auth",
    "cookie",
    "credential",
    "hmac",
    "jwt",
    "oidc",
    "password",
    "secret",
    "session",
    "signature",
    "token",
];

/// The headers named in `only`; without that list, all that do not look like credentials.
pub(super) fn kept(headers: &HeaderMap, only: Option<&[HeaderName]>) -> HeaderMap {
    let is_credential = |name: &HeaderName| {
        CREDENTIAL_WORDS
            .iter()
            .any(|word| name.as_str().contains(word))
    };
    headers
        .iter()
        .filter(|(name, _)| !NEVER_KEPT.contains(name))
        .filter(|(name, _)| only.map_or_else(|| !is_credential(name), |only| only.contains(name)))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
