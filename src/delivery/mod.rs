//! The types that deduplication and the inbox share.
//!
//! A [`DeliveryKey`] is a delivery's idempotency key, and a [`Claim`] is the exclusive right to
//! handle it. [`AnswerFuture`] and [`AnswerBody`] are the future and the response body of both
//! services.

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
pub use key::{DeliveryKey, ParseDeliveryKeyError};
