//! The presets. Most are a few lines of the builder; the others have a file each.

mod adyen;
#[cfg(feature = "app_store")]
pub(super) mod app_store;
mod body_only;
pub(super) mod braintree;
mod contentful;
#[cfg(feature = "ecdsa")]
mod github_secret_scanning;
#[cfg(feature = "rsa")]
pub(super) mod google_pubsub;
mod handshakes;
pub(super) mod hashed_jwt;
mod hubspot;
mod mailgun;
mod mercadopago;
mod microsoft_graph;
mod other_credentials;
#[cfg(feature = "rsa")]
pub(super) mod paypal;
mod pitfalls;
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
mod public_key;
#[cfg(feature = "rsa")]
pub(super) mod shared_key;
#[cfg(feature = "rsa")]
pub(super) mod sns;
mod standard;
mod timed;
mod token;
mod twilio;
mod units;
mod zulip;

pub use adyen::adyen;
#[cfg(feature = "app_store")]
pub use app_store::{
    APPLE_ROOT_CA_G3, app_store, app_store_is_sandbox, app_store_payload, app_store_sandbox,
};
pub use body_only::*;
pub use braintree::braintree;
pub use contentful::contentful;
#[cfg(feature = "ecdsa")]
pub use github_secret_scanning::github_secret_scanning;
pub use hashed_jwt::{livekit, netlify, qstash, vonage};
pub use hubspot::hubspot;
pub use mailgun::mailgun;
pub use mercadopago::mercadopago;
pub use microsoft_graph::microsoft_graph;
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
pub use public_key::*;
pub use standard::*;
pub use timed::*;
pub(super) use token::BASIC;
pub use token::{basic_auth, gitlab_token, okta, telegram};
pub use twilio::twilio;
pub use zulip::zulip;
#[cfg(feature = "rsa")]
pub use {
    google_pubsub::google_pubsub,
    paypal::paypal,
    shared_key::{kick, wise},
    sns::sns,
};
