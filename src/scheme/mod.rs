//! Signature schemes: how a sender signs its deliveries, and how to add a sender of your own.
//!
//! A [`Scheme`] is [Standard Webhooks](Scheme::standard), a preset or a description (both with the
//! feature `senders`), or an implementation of [`Sender`]. Freshness, the [limits](crate::limits)
//! and the constant-time comparison are the same for all of them.

pub(crate) mod definition;
#[cfg(feature = "ed25519")]
pub(crate) mod ed25519;
pub(crate) mod erased;
pub(crate) mod error;
pub(crate) mod handshake;
pub(crate) mod head;
pub(crate) mod headers;
pub(crate) mod key;
pub(crate) mod mac;
pub(crate) mod payload;
pub(crate) mod proof;
pub(crate) mod rejection;
pub(crate) mod secret;
pub(crate) mod sender;
pub(crate) mod standard;
mod standard_factory;
pub(crate) mod time;
pub(crate) mod verified;

pub use definition::{EventKey, Scheme};
pub use error::{ConfigErrorKind, SignErrorKind};
pub use handshake::{Handshake, HandshakeResponse};
pub use head::Head;
pub use payload::Payload;
pub use proof::{Coverage, Match, Proof};
pub use sender::Sender;
pub use time::Timestamp;

// Listed by name, since rustdoc shows no feature on what a glob re-exports.
#[cfg(feature = "senders")]
pub use crate::senders::types::{
    Algorithm, Encoding, KeyFormat, Setting, SignatureForm, SignatureList, Summary, TimeFormat,
};
