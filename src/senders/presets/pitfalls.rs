//! Known reasons why senders' requests are refused, where the rejection itself cannot tell.

use http::request::Parts;

use super::handshakes::has_no_events;
use crate::senders::{json::Object, summary::Pitfall};

/// For a sender that signs the path.
pub(super) const FORWARDED_PREFIX: Pitfall = Pitfall {
    fits: |request, _| has(request, "x-forwarded-prefix"),
    cause: "the sender signs the path, and x-forwarded-prefix says that a proxy cut its start off",
    fix: "give the whole URL that the sender calls as the public URL",
};

const HUB_SHA1: &str = "x-hub-signature";
const HUB_SHA256: &str = "x-hub-signature-256";
const GITHUB_EVENT: &str = "x-github-event";

pub(super) const ONLY_HUB_SHA1: Pitfall = Pitfall {
    fits: |request, _| {
        let line = request.headers.get(HUB_SHA1);
        line.is_some_and(|it| it.as_bytes().starts_with(b"sha1=")) && !has(request, HUB_SHA256)
    },
    cause: "the request has only the old SHA-1 signature, in x-hub-signature, which is not accepted",
    fix: "keep x-hub-signature-256, which the sender sends beside it; a proxy, a header allowlist or the \
          copy dropped it",
};

pub(super) const NOT_INTERCOM: Pitfall = Pitfall {
    fits: |request, _| has(request, GITHUB_EVENT) || has(request, HUB_SHA256),
    cause: "x-hub-signature is the old SHA-1 signature of GitHub or Meta here, and not Intercom's",
    fix: "use that sender's preset, and keep x-hub-signature-256 for it",
};

pub(super) const GITHUB_UNSIGNED: Pitfall = Pitfall {
    fits: |request, _| {
        let mut names = request.headers.keys();
        has(request, GITHUB_EVENT) && !names.any(|name| name.as_str().contains("signature"))
    },
    cause: "the request has GitHub's headers, but no signature",
    fix: "set a secret in the webhook's settings, since GitHub signs nothing without one",
};

pub(super) const NOTION_SET_UP: Pitfall = Pitfall {
    fits: |_, body| Object::parse(body).is_some_and(|it| it.raw("verification_token").is_some()),
    cause: "this is Notion's first request, whose verification_token is the key of all later ones",
    fix: "paste that token into Notion's form, which accepts only the real one, and then use it as the secret",
};

#[cfg(feature = "rsa")]
pub(super) const ONLY_WISE_SHA1: Pitfall = Pitfall {
    fits: |request, _| has(request, "x-signature") && !has(request, "x-signature-sha256"),
    cause: "the request has only Wise's old SHA-1 signature, in x-signature, which is not accepted",
    fix: "keep x-signature-sha256, which Wise sends beside it",
};

pub(super) const XERO_PROBE: Pitfall = Pitfall {
    fits: |_, body| Object::parse(body).is_some_and(|body| has_no_events(&body)),
    cause: "this is Xero's \"intent to receive\" check, in which it sends bad signatures on purpose \
            beside a good one",
    fix: REFUSE_PROBE,
};

#[cfg(feature = "ed25519")]
pub(super) const DISCORD_PROBE: Pitfall = Pitfall {
    fits: |_, body| {
        Object::parse(body).is_some_and(|it| {
            matches!(it.raw("type"), Some("0" | "1")) && it.raw("event").is_none()
        })
    },
    cause: "this is a ping, and Discord sends pings with a bad signature on purpose, to test that \
            the endpoint refuses them",
    fix: REFUSE_PROBE,
};

const REFUSE_PROBE: &str =
    "answer it with 401, as the layer does; doubt the key only if none of these requests verifies";

fn has(request: &Parts, header: &str) -> bool {
    request.headers.contains_key(header)
}
