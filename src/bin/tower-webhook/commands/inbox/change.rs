//! `inbox retry`, `inbox replay`, `inbox skip` and `inbox remove`.

use std::collections::BTreeMap;

use tower_webhook::{
    inbox::{DeliverySummary, Filter, State},
    store::SqlStore,
};

use super::{database::DATABASE_URL, select::Filters};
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
    Skip,
    Remove,
}

impl Change {
    async fn apply(self, store: &SqlStore, filter: Filter) -> Result<u64> {
        match self {
            Self::Retry => store.retry(filter).await,
            Self::Replay => store.replay(filter).await,
            Self::Skip => store.skip(filter).await,
            Self::Remove => store.remove(filter).await,
        }
        .context(DATABASE_URL)
    }

    fn result(self) -> &'static str {
        match self {
            Self::Retry => "due now",
            Self::Replay => "pending again",
            Self::Skip => "skipped",
            Self::Remove => "removed",
        }
    }

    fn states(self) -> &'static [State] {
        match self {
            Self::Retry | Self::Skip => &[State::Pending, State::Dead],
            Self::Replay => &[State::Done],
            Self::Remove => &[State::Done, State::Dead],
        }
    }

    /// Says why the change does not apply to a delivery in `state`, if it does not.
    fn state_mismatch(self, state: State) -> Option<String> {
        let needed: Vec<_> = self.states().iter().map(|state| state.as_str()).collect();
        (!self.states().contains(&state))
            .then(|| format!("{}, not {}", state.as_str(), needed.join(" or ")))
    }

    /// Says why the change left a delivery as it was.
    fn obstacle(self, delivery: &DeliverySummary) -> String {
        let obstacle = match self {
            _ if let Some(mismatch) = self.state_mismatch(delivery.state) => return mismatch,
            Self::Replay if !delivery.has_content => {
                "content erased, by a skip or by a worker that does not keep it"
            }
            Self::Retry if delivery.blocked_by.is_some() => {
                "waiting for an earlier delivery with the same order key"
            }
            Self::Retry if delivery.is_paused => "paused",
            Self::Retry if delivery.state == State::Pending => "due already; is a worker running?",
            _ => "state changing; try again",
        };
        obstacle.to_owned()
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
        let problem = match delivery {
            None => Some("no such delivery".to_owned()),
            Some(found) if change.apply(store, found.key.into()).await? > 0 => None,
            Some(found) => Some(change.obstacle(&found)),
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
    if matches!(change, Change::Skip) && !all && filters.state.is_none() {
        return Err(Error::new(
            "this would erase every pending and dead delivery that matches; add --state or --all",
        ));
    }
    if let Some(state_mismatch) = filters.state.and_then(|state| change.state_mismatch(state)) {
        return Err(Error::new(format!("--state is {state_mismatch}")));
    }
    let changed = change.apply(store, filters.filter()).await?;
    terminal::print([format!("{}: {changed}", change.result())])?;
    if changed == 0 {
        filters.ensure_namespace_exists(store).await?;
        terminal::print(explain(store, change, filters.filter()).await?)?;
    }
    Ok(Outcome::Success)
}

/// Says why a change to what `filter` selects changed nothing.
async fn explain(store: &SqlStore, change: Change, filter: Filter) -> Result<Vec<String>> {
    let (mut listing, mut obstacles) = (
        store.list(filter).await.context(DATABASE_URL)?,
        BTreeMap::new(),
    );
    while let Some(delivery) = listing.next().await.context(DATABASE_URL)? {
        *obstacles.entry(change.obstacle(&delivery)).or_insert(0_u64) += 1;
    }
    if obstacles.is_empty() {
        return Ok(vec!["  no delivery matches".to_owned()]);
    }
    let line = |(obstacle, count)| format!("  {count} match, but: {obstacle}");
    Ok(obstacles.into_iter().map(line).collect())
}
