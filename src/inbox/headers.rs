//! Which of a request's headers and query parameters are stored.

use http::{HeaderMap, HeaderName, Uri, header};

const NEVER_KEPT: [HeaderName; 3] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
];

/// Parts of the names under which senders and proxies pass credentials. A signature is one too,
/// since with the body it can be replayed, and so is a proxy's copy of the URL.
const CREDENTIAL_WORDS: [&str; 17] = [
    "-sig",
    "-uri",
    "-url",
    "assertion",
    "auth",
    "cookie",
    "credential",
    "hash",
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

/// Whole names, because a GET delivery has its data in the query.
const CREDENTIAL_PARAMETERS: [&str; 11] = [
    "access_token",
    "api_key",
    "apikey",
    "auth",
    "code",
    "key",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];

pub(super) fn kept_path_and_query(uri: &Uri) -> String {
    let Some(query) = uri.query() else {
        return uri.path().to_owned();
    };
    let is_kept = |parameter: &&str| {
        !parameter
            .split('=')
            .next()
            .is_some_and(|name| CREDENTIAL_PARAMETERS.contains(&name))
    };
    let kept: Vec<_> = query.split('&').filter(is_kept).collect();
    format!("{}?{}", uri.path(), kept.join("&"))
}
