//! The types that deduplication and the inbox share. It is empty without one of their features.
//!
//! A `DeliveryKey` is a delivery's idempotency key, and a `Claim` is the exclusive right to handle
//! it.

pub(crate) mod rules;

cfg_select! {
    any(feature = "dedupe", feature = "inbox") => {
        pub(crate) mod responder;
        pub(crate) mod budget;
        pub(crate) mod claim;
        pub(crate) mod error;
        mod future;
        pub(crate) mod intake;
        mod key;
        pub(crate) mod throttle;
        pub(crate) mod timeout;

        pub use claim::Claim;
        pub(crate) use error::{StoreError, StoreFuture};
        pub use future::ResponseFuture;
        pub use key::{DeliveryKey, ParseDeliveryKeyError};
    }
    _ => {}
}
