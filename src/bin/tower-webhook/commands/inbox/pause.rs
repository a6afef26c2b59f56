//! `inbox pause` and `inbox resume`.

use tower_webhook::{
    inbox::{Filter, InboxStore, Pause},
    store::SqlStore,
};

use super::{database::DATABASE_URL, render, select::any_matches};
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

    let is_new = store.pause(&pause).await.context(DATABASE_URL)?;
    let result = if is_new { "paused" } else { "paused already" };
    terminal::print([format!("{result}: {}", render::pause(&pause))])?;
    // A mistyped name must not look like a pause that holds.
    let filter = Filter::default().namespace(args.namespace);
    if !any_matches(store, args.tenant.into_iter().fold(filter, Filter::tenant)).await? {
        terminal::print(["  no delivery has that name yet; check its spelling"])?;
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
