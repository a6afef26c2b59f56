//! Signature schemes: how a sender signs its deliveries, and how to add a sender of your own.
//!
//! A [`Scheme`] is [Standard Webhooks](Scheme::standard), a preset or a description (both with the
//! feature `senders`), or an implementation of [`Sender`], which may also [`Sign`]. Freshness, the
//! [limits](crate::limits) and the constant-time comparison are the same for all of them.

// Listed by name, since rustdoc shows no feature on what a glob re-exports.
#[cfg(feature = "senders")]
pub use crate::senders::types::{
    Algorithm, Encoding, KeyFormat, KeyLocation, Pitfall, SchemeBuilder, Setting, Settings,
    SignatureForm, SignatureList, Summary, TimeFormat,
};
pub use crate::{
    delivery::rules::EventKey,
    signature::{
        ConfigErrorKind, Coverage, Handshake, HandshakeResponse, Head, Match, Outgoing, Payload,
        Proof, Scheme, Sender, Sign, SignErrorKind, Timestamp,
    },
};
