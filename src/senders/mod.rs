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
//! The [manual](crate::manual::senders) has a row for each. Plain Standard Webhooks needs no feature,
//! so it is [`Scheme::standard`].

mod builder;
mod crypto;
mod declared;
mod description;
mod encoding;
mod form;
pub(crate) mod generate;
mod json;
mod list;
mod preset;
mod presets;
mod summary;
mod template;
mod time_format;
mod url;

/// The builder's types. Their public home is [`crate::scheme`], beside `Scheme`.
pub(crate) mod vocabulary {
    pub use super::{
        crypto::{algorithm::Algorithm, key_format::KeyFormat},
        encoding::Encoding,
        list::SignatureList,
        preset::Setting,
        summary::Summary,
        time_format::TimeFormat,
    };
}

pub use presets::*;

use crate::scheme::Scheme;

const PRESETS: &[fn() -> Scheme] = &[
    Scheme::standard,
    #[cfg(feature = "ed25519")]
    standard_v1a,
    #[cfg(feature = "ed25519")]
    standard_v2a,
    bitbucket,
    calendly,
    #[cfg(feature = "ed25519")]
    discord,
    docusign,
    dropbox,
    gitea,
    github,
    hubspot,
    ikiform,
    intercom,
    lemonsqueezy,
    line,
    linear,
    meta,
    mux,
    notion,
    openai,
    paddle,
    pagerduty,
    polar,
    razorpay,
    sanity,
    #[cfg(feature = "ecdsa")]
    sendgrid,
    sentry,
    shopify,
    slack,
    square,
    stripe,
    supabase,
    svix,
    tally,
    #[cfg(feature = "ed25519")]
    telnyx,
    twilio,
    twitch,
    typeform,
    vercel,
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
pub fn by_id(id: &str) -> Option<Scheme> {
    all().find(|scheme| scheme.id().eq_ignore_ascii_case(id.trim()))
}
