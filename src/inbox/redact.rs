//! Keeps credentials in a request's headers and query out of the store.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};

use crate::{Verified, delivery::rules::Rules, signature::Coverage};

const NEVER_KEPT: [HeaderName; 3] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
];

const STANDARD_SIGNATURES: [&str; 2] = ["webhook-signature", "svix-signature"];

/// A signature is a credential too, since with the body it can be replayed.
const CREDENTIAL_WORDS: &[&str] = &[
    "assertion",
    "auth",
    "authentication",
    "authorization",
    "bearer",
    "bypass",
    "cookie",
    "hmac",
    "jwt",
    "oidc",
    "pass",
    "passcode",
    "passphrase",
    "passwd",
    "pwd",
    "referer",
    "referrer",
    "sig",
];

/// These count even at the end of a word, as in `accesstoken`.
const CREDENTIAL_ENDINGS: &[&str] = &["credential", "password", "secret", "signature", "token"];

/// Ambiguous words, each with the words that make it a credential when they precede it, as in
/// `api_key`. A proxy's copy of the URL counts, since it repeats the query.
const CREDENTIAL_PAIRS: &[(&[&str], &[&str])] = &[
    (
        &["key"],
        &[
            "access",
            "account",
            "admin",
            "api",
            "app",
            "client",
            "encryption",
            "functions",
            "hook",
            "master",
            "private",
            "secret",
            "security",
            "service",
            "session",
            "shared",
            "signing",
            "subscription",
            "verification",
            "webhook",
        ],
    ),
    (&["code"], &["access", "security", "verification"]),
    (&["mac"], &["content", "webhook"]),
    (&["hash"], &["secure", "verif", "verification"]),
    (
        &["path", "query", "uri", "url"],
        &[
            "encoded",
            "forwarded",
            "original",
            "replaced",
            "request",
            "rewrite",
            "unencoded",
        ],
    ),
];

/// Returns `true` if the name of a header or a query parameter says that it holds a credential, a
/// signature or a copy of the URL. This is the default rule of
/// [`Inbox::redact`](super::Inbox::redact).
///
/// It splits the name into words, in any case and with any separator. An ambiguous name, such as
/// `code`, counts as data.
///
/// ```
/// use tower_webhook::inbox::is_credential;
///
/// assert!(["client_secret", "accessToken", "X-Api-Key", "referer"].into_iter().all(is_credential));
/// assert!(!["code", "key", "x-event-key", "author"].into_iter().any(is_credential));
/// ```
pub fn is_credential(name: &str) -> bool {
    let mut previous = "";
    words(name).any(|word| {
        let before = std::mem::replace(&mut previous, word);
        let singular = word.trim_suffix(['s', 'S']);
        is_one_of(word, CREDENTIAL_WORDS)
            || CREDENTIAL_ENDINGS
                .iter()
                .any(|ending| strip_ending(singular, ending).is_some())
            || CREDENTIAL_PAIRS.iter().any(|(endings, qualifiers)| {
                let mut starts = endings
                    .iter()
                    .filter_map(|ending| strip_ending(word, ending));
                starts.any(|start| {
                    is_one_of(if start.is_empty() { before } else { start }, qualifiers)
                })
            })
    })
}

/// Splits at non-letters and at camelCase boundaries.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    (name.as_bytes().chunk_by(same_word))
        .filter(|word| word[0].is_ascii_alphabetic())
        .filter_map(|word| str::from_utf8(word).ok())
}

fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}

fn strip_ending<'a>(word: &'a str, ending: &str) -> Option<&'a str> {
    let (start, end) = word.split_at_checked(word.len().checked_sub(ending.len())?)?;
    end.eq_ignore_ascii_case(ending).then_some(start)
}

#[derive(Clone)]
pub(super) struct Redaction {
    pub(super) rule: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// An allowlist that replaces the rule for headers.
    pub(super) only_headers: Option<Vec<HeaderName>>,
}

impl Default for Redaction {
    fn default() -> Self {
        Self {
            rule: Arc::new(is_credential),
            only_headers: None,
        }
    }
}

impl Redaction {
    pub(super) fn headers(&self, headers: &HeaderMap, verified: &Verified) -> HeaderMap {
        let is_kept = |name: &HeaderName, value| match &self.only_headers {
            _ if NEVER_KEPT.contains(name) => false,
            Some(only) => only.contains(name),
            None => {
                !self.is_redacted(name.as_str(), verified)
                    && !self.has_url_with_credential(value, verified)
            }
        };
        (headers.iter())
            .filter(|(name, value)| is_kept(name, value))
            // A copy, since the value shares the server's read buffer, which no budget counts.
            .filter_map(|(name, value)| {
                Some((
                    name.clone(),
                    HeaderValue::from_bytes(value.as_bytes()).ok()?,
                ))
            })
            .collect()
    }

    pub(super) fn path_and_query(&self, uri: &Uri, verified: &Verified) -> String {
        let kept: Vec<_> = (uri.query().into_iter())
            .flat_map(|query| query.split('&'))
            .filter(|parameter| {
                verified.query_is_signed() || !self.has_credential(parameter.as_bytes(), verified)
            })
            .collect();
        match kept.is_empty() {
            true => uri.path().to_owned(),
            false => format!("{}?{}", uri.path(), kept.join("&")),
        }
    }

    /// A proxy may copy the URL into a header of any name.
    fn has_url_with_credential(&self, value: &HeaderValue, verified: &Verified) -> bool {
        let query = value.as_bytes().splitn(2, |&byte| byte == b'?').nth(1);
        query.is_some_and(|query| self.has_credential(query, verified))
    }

    fn has_credential(&self, query: &[u8], verified: &Verified) -> bool {
        form_urlencoded::parse(query).any(|(name, _)| self.is_redacted(&name, verified))
    }

    fn is_redacted(&self, name: &str, verified: &Verified) -> bool {
        let is_the_schemes = match &Rules::of(verified.profile()).credentials {
            Some(names) => names.iter().any(|it| it.eq_ignore_ascii_case(name)),
            // Such a token is good for any body, so one that could be anywhere must not be kept.
            None => verified.coverage() == Coverage::Caller && name != "content-type",
        };
        is_the_schemes || STANDARD_SIGNATURES.contains(&name) || (self.rule)(name)
    }
}
