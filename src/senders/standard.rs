//! Senders that use Standard Webhooks, each with its own twist.

use crate::scheme::{
    Algorithm, KeyFormat, Scheme,
    error::ConfigError,
    key::Role,
    key_format::{KeyBytes, SECRET_PREFIX},
};

fn standard_named(id: &str) -> Scheme {
    Scheme::standard_family(id, "webhook-", "svix-")
}

fn read(format: KeyFormat, secret: &str) -> Result<KeyBytes, ConfigError> {
    format.read(secret, Algorithm::HmacSha256, Role::Verify)
}

/// Svix, Clerk and Resend: Standard Webhooks, looked for in `svix-*` headers first.
pub fn svix() -> Scheme {
    Scheme::standard_family("svix", "svix-", "webhook-")
}

/// Ikiform: Standard Webhooks with a cap of 300 KiB, since its payloads stop at 256 KB.
pub fn ikiform() -> Scheme {
    standard_named("ikiform").default_max_body_size(300 * 1024)
}

/// OpenAI. Like its SDK, this takes a secret without `whsec_` as plain text.
pub fn openai() -> Scheme {
    let mut scheme = standard_named("openai");
    scheme.hooks.read_key = Some(|secret| {
        let format = if secret.starts_with(SECRET_PREFIX) {
            KeyFormat::Standard
        } else {
            KeyFormat::Text
        };
        Ok(vec![read(format, secret)?])
    });
    scheme
}

/// Supabase Auth hooks. The secret is `v1,whsec_…`, or several joined by `|`.
pub fn supabase() -> Scheme {
    let mut scheme = standard_named("supabase");
    scheme.hooks.read_key = Some(|secrets| {
        secrets
            .split('|')
            .map(|secret| read(KeyFormat::Standard, secret.trim()))
            .collect()
    });
    scheme
}

/// Polar. Its older secrets are used as text and its newer ones decoded; they look alike, so both
/// keys are tried.
pub fn polar() -> Scheme {
    let mut scheme = standard_named("polar");
    scheme.hooks.read_key = Some(|secret| {
        let text = read(KeyFormat::Text, secret)?;
        let decoded = read(KeyFormat::Standard, secret);
        Ok(decoded.into_iter().chain([text]).collect())
    });
    scheme
}

/// Standard Webhooks where a plain `whpk_…` string is a [`v1a` key](crate::Key::v1a).
///
/// Needs the feature `ed25519`.
#[cfg(feature = "ed25519")]
pub fn standard_v1a() -> Scheme {
    standard_named("standard_v1a")
        .signature_prefix("v1a,")
        .algorithm(Algorithm::Ed25519)
}

/// Standard Webhooks that takes no shared secret. Give it [`Key::v2a`](crate::Key::v2a).
///
/// Needs the feature `ed25519`.
#[cfg(feature = "ed25519")]
pub fn standard_v2a() -> Scheme {
    let mut scheme = standard_named("standard_v2a")
        .signature_prefix("v2a,")
        .algorithm(Algorithm::Ed25519OverSha256);
    scheme.hooks.read_key = Some(|_| {
        let message = "this scheme takes only a v2a key with its endpoint id: use Key::v2a";
        Err(ConfigError::new(
            crate::scheme::ConfigErrorKind::InvalidEndpoint,
            message,
        ))
    });
    scheme
}
