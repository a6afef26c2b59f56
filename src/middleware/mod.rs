//! The services, futures and bodies behind the layers. Most programs never name them.

mod admission;
mod body;
pub(crate) mod budget;
mod buffer;
mod config;
mod future;
pub(crate) mod layer;
pub(crate) mod report;
pub(crate) mod response;
mod service;
pub(crate) mod signing;

pub use body::{BufferedBody, ResponseBody};
pub use future::VerifyFuture;
pub use service::VerifyWebhook;
pub use signing::{SignFuture, SignWebhook};
