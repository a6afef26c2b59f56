//! What deduplication and the inbox share: keys, claims and the types of their responses.

pub(crate) mod answer;
mod body;
pub(crate) mod budget;
pub(crate) mod claim;
pub(crate) mod error;
mod future;
pub(crate) mod intake;
mod key;
pub(crate) mod throttle;
pub(crate) mod timeout;

pub use body::AnswerBody;
pub use claim::Claim;
pub(crate) use error::{StoreError, StoreFuture};
pub use future::AnswerFuture;
pub use key::{DeliveryKey, ParseKeyError};
