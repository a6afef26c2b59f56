//! Selects the deliveries for an `inbox` command: by filters, by key or by the sender's id.

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use tower_webhook::{
    inbox::{DeliverySummary, Filter, State},
    store::SqlStore,
};

use super::{database::DATABASE_URL, render};
use crate::{
    outcome::{Context, Error, Result},
    terminal,
};

/// The most that are listed for an ambiguous id.
const MAX_CANDIDATES: u64 = 20;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filters {
    /// Only this state
    #[arg(long, ignore_case = true, value_parser = states())]
    pub(super) state: Option<State>,
    /// Only this namespace
    #[arg(long)]
    namespace: Option<String>,
    /// Only this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only those received since then: 2h, 3d, 2026-05-01 (UTC) or 2026-05-01T12:00:00+02:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<SystemTime>,
    /// Only those received before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    before: Option<SystemTime>,
    /// Only those whose last error contains this text, in any case (on SQLite, only of ASCII letters)
    #[arg(long, value_name = "TEXT")]
    error: Option<String>,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.iter().map(|state| state.as_str())).try_map(|name| {
        let is_named = |state: &&State| state.as_str().eq_ignore_ascii_case(&name);
        State::ALL
            .iter()
            .find(is_named)
            .copied()
            .ok_or("no such state")
    })
}

fn time(text: &str) -> std::result::Result<SystemTime, &'static str> {
    let text = text.trim();
    let ago = |span: Span| {
        Timestamp::now()
            .to_zoned_datetime(TimeZone::UTC)
            .checked_sub(span.abs())
    };
    let time = match (text.parse::<Timestamp>(), text.parse::<Span>()) {
        (Ok(time), _) => Ok(time),
        (_, Ok(span)) => ago(span).map(|time| time.timestamp()),
        // Not `parse::<Date>`, which accepts a time of day and silently drops it.
        _ => Date::strptime("%F", text)
            .and_then(|date| Ok(date.to_zoned_datetime(TimeZone::UTC)?.timestamp())),
    };
    let expected = "expected an age such as 2h, a date, or a time with its offset such as 2026-05-01T12:00:00Z";
    time.ok()
        .and_then(|time| time.try_into().ok())
        .ok_or(expected)
}

pub(super) async fn any_matches(store: &SqlStore, filter: Filter) -> Result<bool> {
    let mut listing = store.list(filter.limit(1)).await.context(DATABASE_URL)?;
    Ok(listing.next().await.context(DATABASE_URL)?.is_some())
}

impl Filters {
    pub(super) fn filter(&self) -> Filter {
        fn set<T: Clone>(
            filter: Filter,
            value: &Option<T>,
            with: fn(Filter, T) -> Filter,
        ) -> Filter {
            value.iter().cloned().fold(filter, with)
        }
        let filter = set(Filter::default(), &self.state, Filter::state);
        let filter = set(filter, &self.namespace, Filter::namespace);
        let filter = set(filter, &self.tenant, Filter::tenant);
        let filter = set(filter, &self.since, Filter::since);
        let filter = set(filter, &self.before, Filter::before);
        set(filter, &self.error, Filter::error_contains)
    }

    /// Called when nothing was found, so that a mistyped namespace does not look like a healthy
    /// one.
    pub(super) async fn ensure_namespace_exists(&self, store: &SqlStore) -> Result<()> {
        let Some(name) = &self.namespace else {
            return Ok(());
        };
        match any_matches(store, Filter::default().namespace(name)).await? {
            true => Ok(()),
            false => Err(Error::new(
                "no delivery has that namespace; `tower-webhook inbox` lists them",
            )),
        }
    }

    /// Finds the delivery whose key or id is `name`. If several have that id, it lists them and fails.
    pub(super) async fn find(
        &self,
        store: &SqlStore,
        name: &str,
    ) -> Result<Option<DeliverySummary>> {
        // A sender's id may look like a key.
        let by_key = name.trim().parse().ok().map(|key| self.filter().key(key));
        for filter in by_key.into_iter().chain([self.filter().id(name)]) {
            let mut listing = store
                .list(filter.limit(MAX_CANDIDATES))
                .await
                .context(DATABASE_URL)?;
            let mut found = Vec::new();
            while let Some(delivery) = listing.next().await.context(DATABASE_URL)? {
                found.push(delivery);
            }
            if found.len() > 1 {
                terminal::print(found.iter().flat_map(render::summary_lines))?;
                return Err(Error::new(
                    "several deliveries have that id; pass a key, --namespace or --tenant",
                ));
            }
            if let Some(delivery) = found.pop() {
                return Ok(Some(delivery));
            }
        }
        Ok(None)
    }
}
