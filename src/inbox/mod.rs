//! Stores a delivery before answering it, and handles it later. Start at [`Inbox`] and [`Worker`].
//!
//! A store of your own implements [`InboxStore`], with the types in [`backend`].

pub mod backend;
mod batch;
mod health;
mod job;
mod records;
mod redact;
mod report;
mod service;
mod worker;

pub use backend::InboxStore;
pub use health::Health;
pub use job::{Delivery, Job, JobError};
pub use records::{Counts, DeliverySummary, Filter, State};
pub use redact::is_credential;
pub use report::{JobOutcome, JobReport};
pub use service::Inbox;
pub use worker::Worker;
