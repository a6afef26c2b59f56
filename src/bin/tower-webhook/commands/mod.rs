//! The subcommands. Each is a file with its `Args` and its `run`, a variant here and an arm below.

mod check;
mod inbox;
mod listen;
mod schemes;
mod secret;
mod send;
mod verify;

use crate::outcome::{Context, Outcome, Result};

/// What `--help` prints after the flags of a command that takes a secret.
macro_rules! help {
    ($command:literal) => {
        concat!(
            include_str!(concat!("help/", $command, ".txt")),
            include_str!("help/secrets.txt")
        )
    };
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new secret or key pair
    Secret(secret::Args),
    /// Sign a body or a captured delivery, post it and print the response
    #[command(after_long_help = help!("send"))]
    Send(send::Args),
    /// Test that your receiver accepts a good delivery and refuses bad ones
    #[command(after_long_help = help!("check"))]
    Check(check::Args),
    /// Receive deliveries on loopback, and print each or why it was refused
    #[command(after_long_help = help!("listen"))]
    Listen(listen::Args),
    /// Check a captured delivery, and say why it fails
    #[command(after_long_help = help!("verify"))]
    Verify(verify::Args),
    /// Count, list, show, retry, replay or remove the deliveries in the inbox at DATABASE_URL
    Inbox(inbox::Args),
    /// List the presets for --scheme
    Schemes,
}

impl Command {
    pub(crate) fn run(self) -> Result<Outcome> {
        match self {
            Self::Secret(args) => secret::run(args),
            Self::Send(args) => send::run(args),
            Self::Check(args) => check::run(args),
            Self::Listen(args) => block_on(listen::run(args)),
            Self::Verify(args) => verify::run(args),
            Self::Inbox(args) => block_on(inbox::run(args)),
            Self::Schemes => schemes::run(),
        }
    }
}

fn block_on(command: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.context("cannot start")?.block_on(command)
}
