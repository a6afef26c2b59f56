//! Stores a delivery before answering it, and handles it later. Start at [`Inbox`] and [`Worker`].

mod batch;
mod headers;
mod job;
mod policy;
mod runner;
mod service;
mod slots;
mod store;
mod worker;

pub use job::{Delivery, Job, JobError};
pub use service::Inbox;
pub use store::{Counts, DeliverySummary, Due, Failure, InboxStore, State};
pub use worker::Worker;
