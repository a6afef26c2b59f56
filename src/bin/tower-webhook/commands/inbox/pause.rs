//! `inbox pause` and `inbox resume`.

use tower_webhook::{
    inbox::{InboxStore, Pause},
    store::SqlStore,
};

use super::{database::DATABASE_URL, render};
use crate::{
    outcome::{Context, Outcome, Result},
    terminal,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The namespace
    #[arg(long)]
    namespace: String,
    /// Only this tenant in it
    #[arg(long)]
    tenant: Option<String>,
}

pub(super) async fn pause(store: &SqlStore, args: Args) -> Result<Outcome> {
    let pause = Pause::new(&args.namespace, args.tenant.as_deref());
    // A mistyped name must not look like a pause that holds.
    let all = store.counts().await.context(DATABASE_URL)?;
    let is_known = all.iter().any(|counts| counts.namespace == args.namespace);
    let is_new = store.pause(&pause).await.context(DATABASE_URL)?;
    let result = if is_new { "paused" } else { "paused already" };
    terminal::print([format!("{result}: {}", render::pause(&pause))])?;
    if !is_known {
        terminal::print([
            "  no delivery has that namespace yet; `tower-webhook inbox` lists them",
        ])?;
    }
    Ok(Outcome::Success)
}

pub(super) async fn resume(store: &SqlStore, args: Args) -> Result<Outcome> {
    let pause = Pause::new(&args.namespace, args.tenant.as_deref());
    let was_paused = store.resume(&pause).await.context(DATABASE_URL)?;
    let result = if was_paused {
        "resumed"
    } else {
        "no such pause"
    };
    let left = store.pauses(&args.namespace).await.context(DATABASE_URL)?;
    terminal::print([format!("{result}: {}", render::pause(&pause))])?;
    terminal::print(
        left.iter()
            .map(|pause| format!("  still paused: {}", render::pause(pause))),
    )?;
    Ok(Outcome::success_if(was_paused))
}
