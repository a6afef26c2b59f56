//! `secret`: generates a secret or a key pair. No other command prints one.

use tower_webhook::Signer;

use crate::{
    endpoint::SchemeFlag,
    outcome::{Context, Error, Outcome, Result},
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    preset: SchemeFlag,
    /// Print a key pair; a scheme that takes no shared secret always does
    #[arg(long)]
    key_pair: bool,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let scheme = args.preset.scheme;
    if args.key_pair || scheme.summary().algorithm.uses_public_key() {
        let pair = Signer::generate_key_pair(&scheme).context("no key pair")?;
        terminal::print([
            format!("private {}", on_one_line(pair.private_key())),
            format!("public {}", on_one_line(pair.public_key())),
        ])?;
    } else {
        terminal::print([Signer::generate_secret_for(&scheme).map_err(Error::new)?])?;
    }
    Ok(Outcome::Success)
}

/// PEM as an environment variable holds it, which the library reads too.
fn on_one_line(key: &str) -> String {
    key.trim_end().replace('\n', "\\n")
}
