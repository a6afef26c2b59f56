//! Sends test deliveries, and says why a signature fails. `docs/cli.md` is its manual.

#![warn(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

mod archive;
mod argument;
mod capture;
mod client;
mod commands;
mod curl;
mod diagnosis;
mod endpoint;
mod input;
mod outcome;
mod payload;
mod received;
mod report;
mod secret;
mod sender;
mod terminal;
mod url;

use std::{env, process::ExitCode};

use clap::Parser;

use commands::Command;
use outcome::{Error, Outcome, Result};

/// Sends test webhooks, and says why a signature fails.
///
/// The secret comes from WEBHOOK_SECRET or --secret-file. The exit status is 0 for success, 1 for
/// a rejection and 2 for bad usage or configuration.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match run() {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Failure) => ExitCode::FAILURE,
        Err(error) => terminal::fail(&error),
    }
}

fn run() -> Result<Outcome> {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli.command.run(),
        Err(error) => error,
    };
    // clap quotes the argument that it rejects, so it does not get to print for itself.
    let text = error.to_string();
    if !error.use_stderr() {
        terminal::print(text.lines())?;
        return Ok(Outcome::Success);
    }
    if env::args_os().any(|argument| argument::is_secret(&argument)) {
        return Err(Error::new(argument::NEVER_A_SECRET));
    }
    Err(Error::Usage(text))
}
