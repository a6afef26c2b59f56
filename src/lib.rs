#![doc = manual::links!()]
#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), warn(clippy::unwrap_used))]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod clock;
#[cfg(feature = "dedupe")]
pub mod dedupe;
#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub mod delivery;
#[cfg(feature = "inbox")]
pub mod inbox;
#[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
mod key_pair;
pub mod limits;
pub mod manual;
pub mod middleware;
pub mod scheme;
#[cfg(feature = "senders")]
pub mod senders;
mod signer;
#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub mod store;
mod verify;

#[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
pub use key_pair::KeyPair;
pub use middleware::{layer::VerifyWebhookLayer, signing::SignWebhookLayer};
pub use scheme::{
    error::{ConfigError, SignError},
    key::Key,
    rejection::{Reason, Rejection},
    verified::Verified,
};
pub use signer::Signer;
#[cfg(feature = "rotation")]
pub use verify::rotation::KeyHandle;
pub use verify::{lookup::Tenant, verifier::Verifier};
