//! A durable inbox: store each delivery before responding, and handle it in the background.
//!
//! [`Inbox`] is the service that commits verified deliveries to a [store](crate::store). A
//! [`Worker`] passes each to your handler as a [`Job`], and retries failures with backoff. The
//! [manual](crate::manual::inbox) covers ordering, tenants and exactly-once handling.
//!
//! A store of your own implements [`InboxStore`], with the types in [`backend`].
//!
//! # Why not an existing queue
//!
//! An inbox must remember a key for days after its job has ended, and commit before it responds.
//! graphile_worker, underway and sqlxmq forget a key when its job ends, so a late retry runs again.
//! pgmq has no keys. apalis fails on a duplicate in PostgreSQL, and switches SQLite's `synchronous`
//! off. For cron, priorities or workflows, have the handler forward to one of them.

pub mod backend;
mod batch;
mod health;
mod job;
mod metrics;
mod records;
mod redact;
mod report;
mod service;
mod worker;
mod workers;

pub use backend::InboxStore;
pub use health::Health;
pub use job::{Delivery, Job, JobError};
pub use records::{Counts, DeliverySummary, Filter, Pause, State};
pub use redact::is_credential;
pub use report::{JobOutcome, JobReport};
pub use service::Inbox;
pub use worker::Worker;
pub use workers::Workers;
