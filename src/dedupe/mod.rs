//! Skips a delivery that has been handled already. Start at [`DedupeLayer`].

mod config;
mod layer;
mod lease;
mod outcome;
mod running;
mod service;
mod store;

pub use layer::DedupeLayer;
pub use service::Dedupe;
pub use store::{ClaimOutcome, DedupeStore};
