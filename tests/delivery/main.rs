//! Deduplication and the inbox under faults: one suite, run against every store.
//!
//! The tests for PostgreSQL and Redis are ignored by default. They start their own servers.

#![cfg(unix)]

#[macro_use]
mod fixture;
#[path = "../support/mod.rs"]
mod support;

mod crashes;
mod dedupe;
mod examples;
mod format;
mod grpc;
mod inbox;
mod keys;
mod leases;
mod memory;
mod opening;
mod outages;
mod placements;
mod repeats;
mod transactions;
mod worker;
