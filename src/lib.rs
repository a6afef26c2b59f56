#![doc = manual::links!()]
// Its programs are tested only when their features are on.
#![cfg_attr(
    any(not(doctest), all(feature = "senders", feature = "sqlite")),
    doc = include_str!("../README.md")
)]
#![cfg_attr(not(test), warn(clippy::unwrap_used))]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod clock;
mod deadline;
#[cfg(feature = "dedupe")]
pub mod dedupe;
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
mod signature;
mod signer;
#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub mod store;
mod verify;

#[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
pub use key_pair::KeyPair;
pub use middleware::{layer::VerifyWebhookLayer, signing::SignWebhookLayer};
pub use signature::{ConfigError, Key, Reason, Rejection, SignError, Verified};
pub use signer::Signer;
#[cfg(feature = "rotation")]
pub use verify::rotation::KeyHandle;
pub use verify::{lookup::Tenant, verifier::Verifier};
