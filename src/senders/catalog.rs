//! The list of presets.

use super::presets::{self, *};
use crate::signature::Scheme;

const PRESETS: &[fn() -> Scheme] = &[
    Scheme::standard,
    #[cfg(feature = "ed25519")]
    standard_v1a,
    #[cfg(feature = "ed25519")]
    standard_v2a,
    adyen,
    adyen_header,
    airtable,
    #[cfg(feature = "app_store")]
    presets::app_store::unconfigured,
    asana,
    basic_auth,
    bitbucket,
    r#box,
    presets::braintree::unconfigured,
    buildkite,
    calcom,
    calendly,
    checkout,
    circleci,
    cloudflare_stream,
    coinbase_commerce,
    contentful,
    #[cfg(feature = "ed25519")]
    discord,
    docusign,
    dropbox,
    elevenlabs,
    gitea,
    github,
    #[cfg(feature = "ecdsa")]
    github_secret_scanning,
    gitlab,
    gitlab_token,
    gocardless,
    #[cfg(feature = "rsa")]
    presets::google_pubsub::unconfigured,
    grafana,
    hubspot,
    ikiform,
    intercom,
    jira,
    #[cfg(feature = "rsa")]
    presets::shared_key::kick_unbound,
    lemonsqueezy,
    line,
    linear,
    presets::hashed_jwt::livekit_unconfigured,
    mailgun,
    mercadopago,
    meta,
    microsoft_graph,
    mollie,
    mux,
    netlify,
    notion,
    okta,
    openai,
    orb,
    paddle,
    pagerduty,
    #[cfg(feature = "rsa")]
    presets::paypal::unconfigured,
    paystack,
    polar,
    pusher,
    qstash,
    quickbooks,
    razorpay,
    sanity,
    #[cfg(feature = "ecdsa")]
    sendgrid,
    sentry,
    shopify,
    slack,
    #[cfg(feature = "rsa")]
    presets::sns::unconfigured,
    square,
    stripe,
    supabase,
    svix,
    tailscale,
    tally,
    teams,
    telegram,
    #[cfg(feature = "ed25519")]
    telnyx,
    tiktok,
    twilio,
    twitch,
    typeform,
    vercel,
    vonage,
    #[cfg(feature = "rsa")]
    presets::shared_key::wise_unbound,
    woocommerce,
    workos,
    xero,
    zendesk,
    zoom,
    zulip,
];

/// Every preset that the enabled features allow, [`Scheme::standard`] first.
pub fn all() -> impl Iterator<Item = Scheme> {
    PRESETS.iter().map(|preset| preset())
}

/// The preset with this [id](Scheme::id), in any case, if the enabled features allow it.
///
/// If the preset's function takes arguments, supply them with [`Scheme::setting`].
pub fn by_id(id: &str) -> Option<Scheme> {
    all().find(|scheme| scheme.id().eq_ignore_ascii_case(id.trim()))
}

/// Returns the feature that the preset `id` needs beside `senders`, whether or not that is on.
pub(super) fn feature_of(id: &str) -> Option<&'static str> {
    match id {
        "app_store" => Some("app_store"),
        "discord" | "standard_v1a" | "standard_v2a" | "telnyx" => Some("ed25519"),
        "google_pubsub" | "kick" | "paypal" | "sns" | "wise" => Some("rsa"),
        "github_secret_scanning" | "sendgrid" => Some("ecdsa"),
        _ => None,
    }
}
