//! What deduplication and the inbox share: keys, claims and the types of their answers.

pub(crate) mod answer;
mod body;
pub(crate) mod error;
mod future;
pub(crate) mod intake;
mod key;
pub(crate) mod lease;

pub use body::AnswerBody;
pub(crate) use error::{StoreError, StoreFuture};
pub use future::AnswerFuture;
pub use key::DeliveryKey;
pub use lease::Claim;
