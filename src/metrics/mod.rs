//! Reports to the `metrics` crate, or without that feature does nothing.
//!
//! Every label is the program's own text: a scheme's name, a namespace or a fixed word.

#[cfg_attr(not(feature = "metrics"), path = "off/worker.rs")]
#[cfg(feature = "inbox")]
mod worker;

#[cfg(feature = "inbox")]
pub(crate) use worker::WorkerMetrics;
