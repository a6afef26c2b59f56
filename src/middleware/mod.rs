//! The services, futures and bodies behind the layers. Most programs never name them.

pub(crate) mod admission;
pub(crate) mod body;
mod budget;
mod buffer;
mod call;
mod config;
mod deadline;
mod decoys;
mod future;
pub(crate) mod layer;
pub(crate) mod response;
mod service;
pub(crate) mod signing;
pub(crate) mod tenants;

pub use body::{BufferedBody, ResponseBody};
pub use future::VerifyFuture;
pub use service::VerifyWebhook;
pub use signing::{SignFuture, SignWebhook};
pub use tenants::TenantLookup;

pub use crate::verify::verifier::NoTenants;
