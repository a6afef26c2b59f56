//! The built `tower-webhook` binary, against real servers on loopback.

#[path = "../support/mod.rs"]
mod support;

mod bodies;
mod captures;
mod check;
mod curl;
mod diagnosis;
mod exports;
mod harness;
mod https;
mod inbox;
mod listen;
mod presets;
mod reports;
mod secrets;
mod send;
mod usage;
