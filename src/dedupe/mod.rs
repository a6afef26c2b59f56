//! Skips deliveries that a webhook handler has already handled. Each still runs at least once, and
//! after a crash it may run again.
//!
//! [`DedupeLayer`] claims each verified delivery in a [store](crate::store), runs the handler, and
//! records a success. After a failure it releases the claim, so that the sender's retry runs. A
//! store of your own implements [`DedupeStore`].
//!
//! The [manual](crate::manual::delivery) compares this with the inbox, and says what counts as a
//! duplicate.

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
