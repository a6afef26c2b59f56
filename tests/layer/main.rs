//! The layers, in process and over real sockets.

mod answers;
mod budget;
mod buffering;
mod challenge;
mod fairness;
#[cfg(feature = "rsa")]
mod fetching;
mod grpc;
#[cfg(feature = "senders")]
mod handshakes;
#[cfg(feature = "tracing")]
mod logs;
mod placements;
#[cfg(feature = "rotation")]
mod rotation;
mod sockets;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
