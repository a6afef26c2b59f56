//! What a signature scheme is made of, and Standard Webhooks. Nothing here does I/O or knows a
//! preset, dedupe or the inbox. [`crate::scheme`] is its public face.

#[cfg(feature = "ed25519")]
pub(crate) mod ed25519;
pub(crate) mod error;
pub(crate) mod handshake;
mod head;
pub(crate) mod headers;
pub(crate) mod key;
pub(crate) mod key_ring;
pub(crate) mod mac;
pub(crate) mod payload;
pub(crate) mod profile;
pub(crate) mod proof;
mod rejection;
pub(crate) mod scheme;
pub(crate) mod secret;
mod sender;
pub(crate) mod sign;
pub(crate) mod standard;
pub(crate) mod time;
mod verified;

pub use error::{ConfigError, ConfigErrorKind, SignError, SignErrorKind};
pub use handshake::HandshakeResponse;
pub use head::Head;
pub use key::Key;
pub(crate) use payload::BoxFuture;
pub use payload::Payload;
pub use proof::{Coverage, Match, Proof};
pub use rejection::{Reason, Rejection};
pub use scheme::Scheme;
pub use sender::{Handshake, Sender};
pub use sign::{Outgoing, Sign};
pub use time::Timestamp;
pub use verified::Verified;
