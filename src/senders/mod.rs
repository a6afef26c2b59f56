//! Presets for senders, and the builder that describes a sender of your own.
//!
//! ```
//! use tower_webhook::{Verifier, senders};
//!
//! let stripe = Verifier::for_scheme(senders::stripe(), ["whsec_from_the_dashboard"])?;
//!
//! let twilio = senders::twilio().public_url("https://example.com/webhooks/twilio");
//! let twilio = Verifier::for_scheme(twilio, ["the auth token"])?;
//!
//! assert_eq!(senders::by_id("github").unwrap().id(), "github");
//! # Ok::<(), tower_webhook::ConfigError>(())
//! ```
//!
//! The [manual](crate::manual::presets) has a row for each. Plain Standard Webhooks needs no feature,
//! so it is [`Scheme::standard`].

mod builder;
mod crypto;
mod described;
mod description;
mod encoding;
#[cfg(feature = "rsa")]
mod fetch;
mod form;
pub(crate) mod generate;
mod json;
mod jwt;
mod list;
mod preset;
mod presets;
mod setting;
mod summary;
mod template;
mod time_format;
mod url;

/// The builder's types. Their public home is [`crate::scheme`], beside `Scheme`.
pub(crate) mod types {
    pub use super::{
        crypto::{algorithm::Algorithm, key_format::KeyFormat},
        description::SignatureForm,
        encoding::Encoding,
        list::SignatureList,
        setting::Setting,
        summary::Summary,
        time_format::TimeFormat,
    };
}

#[cfg(feature = "rsa")]
pub use fetch::*;
pub use presets::*;

use crate::scheme::Scheme;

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
