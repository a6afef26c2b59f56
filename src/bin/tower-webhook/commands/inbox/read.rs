//! `inbox counts`, `inbox list` and `inbox show`.

use std::io::{self, IsTerminal, Write};

use tower_webhook::{inbox::State, store::SqlStore};

use super::{database::DATABASE_URL, render, select::Filters};
use crate::{
    outcome::{Context, Error, Outcome, Result},
    terminal,
};

/// Lines of a listing that are written together.
const LINES_PER_WRITE: usize = 1024;

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// The most to list
    #[arg(long)]
    limit: Option<u64>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// The delivery's key, or the sender's id for it
    #[arg(value_name = "DELIVERY")]
    name: String,
    /// Write only the body, byte for byte, to a file or a pipe
    #[arg(long)]
    body: bool,
    #[command(flatten)]
    filters: Filters,
}

pub(super) async fn counts(store: &SqlStore, json: bool) -> Result<Outcome> {
    let all = store.counts().await.context(DATABASE_URL)?;
    match json {
        true => terminal::print(all.iter().map(render::counts_json))?,
        false if all.is_empty() => terminal::print(["the inbox is empty"])?,
        false => terminal::print(all.iter().map(render::counts_line))?,
    }
    Ok(Outcome::Success)
}

pub(super) async fn list(
    store: &SqlStore,
    mut args: ListArgs,
    state: Option<State>,
) -> Result<Outcome> {
    args.filters.state = state.or(args.filters.state);
    let limit = args.limit.unwrap_or(u64::MAX);
    let filter = args.filters.filter().limit(limit.saturating_add(1));
    let mut listing = store.list(filter).await.context(DATABASE_URL)?;
    let (mut lines, mut found) = (Vec::new(), 0);
    while let Some(delivery) = listing.next().await.context(DATABASE_URL)? {
        found += 1;
        match args.json {
            true if found > limit => {}
            true => lines.push(render::summary_json(&delivery)),
            false if found > limit => lines.push("there are more; raise --limit".to_owned()),
            false => lines.extend(render::summary_lines(&delivery)),
        }
        if lines.len() >= LINES_PER_WRITE {
            terminal::print(lines.drain(..))?;
        }
    }
    if found == 0 {
        args.filters.ensure_namespace_exists(store).await?;
        let state = args.filters.state.map_or("such", State::as_str);
        lines.extend((!args.json).then(|| format!("no {state} deliveries")));
    }
    terminal::print(lines)?;
    Ok(Outcome::Success)
}

pub(super) async fn show(store: &SqlStore, args: ShowArgs) -> Result<Outcome> {
    let summary = args.filters.find(store, &args.name).await?;
    let summary = summary.ok_or_else(|| Error::new("no delivery has that key or id"))?;
    let delivery = store.delivery(summary.key).await.context(DATABASE_URL)?;
    const ERASED: &str = "it is done, and its content has been erased";
    match delivery {
        None if args.body => return Err(Error::new(ERASED)),
        Some(delivery) if args.body => write_body(&delivery.body)?,
        _ => {
            let content = delivery
                .as_ref()
                .map_or_else(|| vec![format!("  {ERASED}")], render::content_lines);
            terminal::print(render::summary_lines(&summary).into_iter().chain(content))?;
        }
    }
    Ok(Outcome::Success)
}

/// The one output that is not escaped, so it never goes to a terminal.
fn write_body(body: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    if output.is_terminal() {
        return Err(Error::new(
            "--body writes a sender's raw bytes, so send it to a file or a pipe",
        ));
    }
    match output.write_all(body).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Error::OutputClosed),
        written => written.context("cannot write to standard output"),
    }
}
