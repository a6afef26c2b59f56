#![doc = manual::links!()]
#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), warn(clippy::unwrap_used))]

#[cfg(feature = "dedupe")]
pub mod dedupe;
#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub mod delivery;
#[cfg(feature = "inbox")]
pub mod inbox;
pub mod limits;
pub mod manual;
#[cfg(feature = "inbox")]
mod metrics;
pub mod middleware;
pub mod scheme;
#[cfg(feature = "senders")]
pub mod senders;
mod sign;
#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub mod store;
mod verify;

pub use middleware::{layer::VerifyWebhookLayer, signing::SignWebhookLayer, tenants::Tenant};
pub use scheme::{error::ConfigError, key::Key};
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
pub use sign::key_pair::KeyPair;
pub use sign::signer::{SignError, Signer};
#[cfg(feature = "rotation")]
pub use verify::rotation::KeyHandle;
pub use verify::{
    rejection::{Reason, Rejection},
    verified::Verified,
    verifier::Verifier,
};
