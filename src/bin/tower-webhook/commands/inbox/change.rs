//! `inbox retry`, `inbox replay` and `inbox remove`.

use tower_webhook::{
    inbox::{Filter, State},
    store::SqlStore,
};

use super::{DATABASE_URL, select::Filters};
use crate::{
    outcome::{Context, Error, Outcome, Result},
    terminal,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A delivery's key, or the sender's id for it. Without any, the filters select
    #[arg(value_name = "DELIVERY", conflicts_with = "all")]
    names: Vec<String>,
    /// Every delivery that it can apply to, unless there are filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Retry,
    Replay,
    Remove,
}

impl Change {
    async fn apply(self, store: &SqlStore, filter: Filter) -> Result<u64> {
        match self {
            Self::Retry => store.retry(filter).await,
            Self::Replay => store.replay(filter).await,
            Self::Remove => store.remove(filter).await,
        }
        .context(DATABASE_URL)
    }

    fn result(self) -> &'static str {
        match self {
            Self::Retry | Self::Replay => "pending again",
            Self::Remove => "removed",
        }
    }

    /// Says why the change does not apply to a delivery in `state`, if it does not.
    fn state_mismatch(self, state: State) -> Option<String> {
        let needed = match (self, state) {
            (Self::Retry, State::Dead) | (Self::Replay, State::Done) => return None,
            (Self::Remove, State::Dead | State::Done) => return None,
            (Self::Retry, _) => "dead",
            (Self::Replay, _) => "done",
            (Self::Remove, _) => "done or dead",
        };
        Some(format!("{}, not {needed}", state.as_str()))
    }
}

pub(super) async fn run(store: &SqlStore, change: Change, args: Args) -> Result<Outcome> {
    if args.names.is_empty() {
        return by_filters(store, change, args).await;
    }
    // All are found first, so that an ambiguous id changes nothing.
    let mut named = Vec::new();
    for name in &args.names {
        named.push((name, args.filters.find(store, name).await?));
    }
    let mut all_changed = true;
    for (name, delivery) in named {
        let problem = match (
            delivery.map(|found| (found.key, change.state_mismatch(found.state))),
            change,
        ) {
            (None, _) => Some("no such delivery".to_owned()),
            (Some((_, Some(state_mismatch))), _) => Some(state_mismatch),
            (Some((key, None)), _) if change.apply(store, key.into()).await? > 0 => None,
            (_, Change::Replay) => Some("its content was not kept".to_owned()),
            _ => Some("its state has just changed".to_owned()),
        };
        terminal::print([format!(
            "{}: {name}",
            problem.as_deref().unwrap_or(change.result())
        )])?;
        all_changed &= problem.is_none();
    }
    Ok(Outcome::success_if(all_changed))
}

async fn by_filters(
    store: &SqlStore,
    change: Change,
    Args { all, filters, .. }: Args,
) -> Result<Outcome> {
    if !all && filters == Filters::default() {
        return Err(Error::new("name a delivery, or pass a filter or --all"));
    }
    if let Some(state_mismatch) = filters.state.and_then(|state| change.state_mismatch(state)) {
        return Err(Error::new(format!("--state is {state_mismatch}")));
    }
    let changed = change.apply(store, filters.filter()).await?;
    if changed == 0 {
        filters.ensure_namespace_exists(store).await?;
    }
    terminal::print([format!("{}: {changed}", change.result())])?;
    Ok(Outcome::Success)
}
