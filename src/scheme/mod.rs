//! What a signature is: where it sits, what it covers and how it is encoded.
//!
//! A [`Scheme`] is a declaration. The [`Verifier`](crate::Verifier) and the
//! [`Signer`](crate::Signer) both work from it, so freshness, the constant-time comparison and the
//! [limits](crate::limits) hold for a scheme of your own as they do for a preset.

pub(crate) mod algorithm;
mod challenge;
pub(crate) mod description;
#[cfg(feature = "ecdsa")]
pub(crate) mod ecdsa;
#[cfg(feature = "ed25519")]
pub(crate) mod ed25519;
pub(crate) mod encoding;
pub(crate) mod error;
pub(crate) mod hooks;
mod id_guard;
#[cfg(feature = "senders")]
pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod key_format;
mod list;
pub(crate) mod prepared;
pub(crate) mod rules;
mod standard;
mod summary;
pub(crate) mod template;
pub(crate) mod time;
pub(crate) mod url;

pub use algorithm::Algorithm;
pub use description::Scheme;
pub use encoding::Encoding;
pub use error::ConfigErrorKind;
pub use key_format::KeyFormat;
pub use list::SignatureList;
pub use summary::Summary;
pub use time::TimeFormat;
