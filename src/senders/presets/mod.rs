//! The presets. Most are a few lines of the builder; the others have a file each.

mod body_only;
mod handshakes;
mod hubspot;
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
mod public_key;
mod standard;
mod timed;
mod twilio;

pub use body_only::*;
pub use hubspot::hubspot;
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
pub use public_key::*;
pub use standard::*;
pub use timed::*;
pub use twilio::twilio;
