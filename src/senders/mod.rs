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
//! so it is [`Scheme::standard`](crate::scheme::Scheme::standard).

mod builder;
mod catalog;
#[cfg(any(feature = "ecdsa", feature = "rsa"))]
mod client;
mod crypto;
mod described;
mod encoding;
mod endpoint;
#[cfg(any(feature = "ecdsa", feature = "rsa"))]
mod fetch;
mod form;
pub(crate) mod generate;
mod json;
mod jwt;
#[cfg(any(feature = "ecdsa", feature = "rsa"))]
mod key_set;
mod list;
mod preset;
mod presets;
mod setting;
mod signing;
mod splice;
mod summary;
mod template;
mod time_format;
mod url;

/// The builder's types. Their public home is [`crate::scheme`], beside `Scheme`.
pub(crate) mod types {
    pub use super::{
        builder::SchemeBuilder,
        crypto::{algorithm::Algorithm, key_format::KeyFormat},
        encoding::Encoding,
        list::SignatureList,
        setting::{Setting, Settings},
        summary::{KeyLocation, Pitfall, SignatureForm, Summary},
        time_format::TimeFormat,
    };
}

pub use catalog::{all, by_id};
pub use endpoint::Endpoint;
#[cfg(feature = "https")]
pub use fetch::HttpsClient;
pub use presets::*;
