//! Deduplication and the inbox under faults: one suite, run against every store.
//!
//! The tests for PostgreSQL and Redis are ignored by default. They start their own servers.

#![cfg(unix)]

#[macro_use]
mod fixture;
#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod crashes;
mod credentials;
mod dedupe;
mod examples;
mod failed_calls;
mod failover;
mod fairness;
mod faults;
mod format;
mod grpc;
mod holding;
mod inbox;
mod keys;
mod large;
mod leases;
mod memory;
mod observing;
mod opening;
mod operator;
mod order;
mod outages;
mod placements;
mod poolers;
mod repeats;
mod retention;
mod transactions;
mod worker;
