//! The generic sender that verifies and signs by a [`Description`]. It is behind `Scheme::new` and
//! most presets.

mod ambiguity;
mod checked;
mod description;
mod sign;
mod verify;

pub(crate) use checked::{Described, header_name, invalid};
pub(crate) use description::{Description, HandshakeRequest, HandshakeRule};
pub(crate) use verify::Signed;
