//! Senders that use Standard Webhooks, with their own headers, key formats or limits.

use std::time::Duration;

use http::StatusCode;

use super::{
    other_credentials,
    units::{MIB, hours},
};
#[cfg(feature = "ed25519")]
use crate::senders::types::Algorithm;
use crate::{
    senders::preset::standard_summary,
    signature::{
        Key, Scheme,
        secret::{self, SECRET_PREFIX},
        standard::{ParseKeys, SVIX, Standard, WEBHOOK},
    },
};

fn preset(id: &str, standard: Standard) -> Scheme {
    Scheme::from_summary(id, standard_summary(&standard), move |_| {
        Ok(standard.clone())
    })
}

fn standard_with(id: &str, parse_keys: ParseKeys) -> Scheme {
    preset(
        id,
        Standard {
            parse_keys,
            ..Standard::DEFAULT
        },
    )
}

/// Svix, Clerk and Resend: Standard Webhooks, looked for in `svix-*` headers first.
pub fn svix() -> Scheme {
    let headers = [SVIX, WEBHOOK];
    preset(
        "svix",
        Standard {
            headers,
            ..Standard::DEFAULT
        },
    )
    .retry_period(hours(28))
}

/// Ikiform: Standard Webhooks with a cap of 300 KiB, since its payloads stop at 256 KB.
pub fn ikiform() -> Scheme {
    preset("ikiform", Standard::DEFAULT).default_max_body_size(300 * 1024)
}

/// GitLab's signing token: Standard Webhooks with GitLab's cap of 25 MiB.
pub fn gitlab() -> Scheme {
    preset("gitlab", Standard::DEFAULT).default_max_body_size(25 * MIB)
}

/// OpenAI. Like its SDK, this takes a secret without `whsec_` as plain text.
pub fn openai() -> Scheme {
    standard_with("openai", |text| match text.starts_with(SECRET_PREFIX) {
        true => Ok(vec![Key::new(text)]),
        false => {
            other_credentials::OPENAI.check(&Key::new(text))?;
            secret::check_text(text, SECRET_PREFIX).map(|_| vec![Key::raw(text)])
        }
    })
    .retry_period(hours(72))
}

/// Supabase Auth hooks. The secret is `v1,whsec_…`, or several joined by `|`.
///
/// Supabase takes a 200 that is not JSON for an error, so a delivery is acknowledged with 204. It
/// retries a 503 only if that has a `Retry-After`.
pub fn supabase() -> Scheme {
    standard_with("supabase", |text| {
        Ok(text.split('|').map(Key::new).collect())
    })
    .acknowledgement(StatusCode::NO_CONTENT, "")
    .retry_after(Duration::from_secs(2))
}

/// Polar. Its older secrets are used as text and its newer ones decoded; they look alike, so both
/// keys are tried.
pub fn polar() -> Scheme {
    standard_with("polar", |text| {
        secret::check_text(text, SECRET_PREFIX)?;
        let decoded = secret::decode(text, SECRET_PREFIX).map(|_| Key::new(text));
        Ok(decoded.into_iter().chain([Key::raw(text)]).collect())
    })
}

/// Standard Webhooks where a plain `whpk_…` string is a [`v1a` key](crate::Key::v1a).
#[cfg(feature = "ed25519")]
pub fn standard_v1a() -> Scheme {
    standard_only("standard_v1a", "v1a,", Algorithm::Ed25519, |text| {
        Ok(vec![Key::v1a(text)])
    })
}

/// Standard Webhooks that takes no shared secret. Give it [`Key::v2a`](crate::Key::v2a).
#[cfg(feature = "ed25519")]
pub fn standard_v2a() -> Scheme {
    use crate::signature::{ConfigErrorKind::InvalidEndpoint, error::ConfigError};

    standard_only("standard_v2a", "v2a,", Algorithm::Ed25519OverSha256, |_| {
        let message = "this scheme takes only a v2a key with its endpoint id";
        Err(ConfigError::new(InvalidEndpoint, message).advise("use Key::v2a"))
    })
}

#[cfg(feature = "ed25519")]
fn standard_only(
    id: &str,
    version: &'static str,
    algorithm: Algorithm,
    parse_keys: ParseKeys,
) -> Scheme {
    let standard = Standard {
        version,
        parse_keys,
        ..Standard::DEFAULT
    };
    let mut summary = standard_summary(&standard);
    summary.algorithm = algorithm;
    Scheme::from_summary(id, summary, move |_| Ok(standard.clone()))
}
