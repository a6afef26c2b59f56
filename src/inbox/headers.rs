//! Which of a request's headers are stored.

use http::{HeaderMap, HeaderName, header};

const NEVER_KEPT: [HeaderName; 3] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
];

/// Parts of the names under which senders and proxies pass credentials. A signature is one too,
/// since with the body it can be replayed.
const CREDENTIAL_WORDS: [&str; 13] = [
    "assertion",
    "auth",
    "cookie",
    "credential",
    "hmac",
    "jwt",
    "key",
    "oidc",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
];

/// The first is Bitbucket's type of event.
const NOT_CREDENTIALS: [&str; 3] = ["x-event-key", "idempotency-key", "x-idempotency-key"];

/// The headers named in `only`; without that list, all that do not look like credentials.
pub(super) fn kept(headers: &HeaderMap, only: Option<&[HeaderName]>) -> HeaderMap {
    let is_credential = |name: &str| {
        CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) && !NOT_CREDENTIALS.contains(&name)
    };
    headers
        .iter()
        .filter(|(name, _)| !NEVER_KEPT.contains(name))
        .filter(|(name, _)| {
            only.map_or_else(|| !is_credential(name.as_str()), |only| only.contains(name))
        })
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
