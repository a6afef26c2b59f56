//! The services, futures and bodies behind the layers. Most programs never name them.

mod admission;
pub(crate) mod body;
pub(crate) mod budget;
mod buffer;
mod config;
mod deadline;
mod future;
pub(crate) mod layer;
#[cfg_attr(not(feature = "metrics"), path = "no_metrics.rs")]
pub(crate) mod metrics;
pub(crate) mod response;
mod service;
pub(crate) mod signing;
mod state;

pub use body::{BufferedBody, ResponseBody};
pub use future::VerifyFuture;
pub use service::VerifyWebhook;
pub use signing::{SignFuture, SignWebhook};

pub use crate::verify::{
    lookup::{ByKeyId, TenantLookup},
    verifier::NoTenants,
};
