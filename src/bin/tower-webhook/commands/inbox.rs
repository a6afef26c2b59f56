//! `inbox`: an operator's view of the inbox at `DATABASE_URL`.

use std::{env, time::Duration};

use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Counts, DeliverySummary, InboxStore, State},
    store::SqlStore,
};

use crate::{
    outcome::{Context, Error, Outcome, Result},
    terminal,
};

/// Not a flag, since it may hold a password.
const VARIABLE: &str = "DATABASE_URL";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the deliveries in each state [default]
    Counts,
    /// List the dead deliveries, oldest first
    Dead {
        /// Only this namespace
        #[arg(long)]
        namespace: Option<String>,
        /// The most to list
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Make dead deliveries pending again
    Retry {
        /// A key that `inbox dead` printed
        #[arg(value_name = "KEY", required_unless_present = "all", conflicts_with_all = ["all", "namespace"])]
        keys: Vec<DeliveryKey>,
        /// Every dead delivery
        #[arg(long)]
        all: bool,
        /// With --all, only this namespace
        #[arg(long, requires = "all")]
        namespace: Option<String>,
    },
}

pub(super) async fn run(args: Args) -> Result<Outcome> {
    let url = env::var(VARIABLE)
        .map_err(|_| Error::new(format!("set {VARIABLE} to sqlite://PATH or postgres://…")))?;
    let store = SqlStore::connect_existing(url.trim())
        .await
        .context(VARIABLE)?;
    let action = args.action.unwrap_or(Action::Counts);
    if let Action::Dead {
        namespace: Some(name),
        ..
    }
    | Action::Retry {
        namespace: Some(name),
        ..
    } = &action
    {
        let counts = store.counts().await.context(VARIABLE)?;
        if !counts.iter().any(|counts| counts.namespace == *name) {
            return Err(Error::new(
                "no delivery has that namespace; `tower-webhook inbox` lists them",
            ));
        }
    }
    match action {
        Action::Counts => terminal::print(count_lines(store.counts().await.context(VARIABLE)?))?,
        Action::Dead { namespace, limit } => {
            let dead = store
                .list(namespace.as_deref(), State::Dead, limit.saturating_add(1))
                .await;
            terminal::print(dead_lines(&dead.context(VARIABLE)?, limit))?;
        }
        Action::Retry {
            all: true,
            namespace,
            ..
        } => {
            let count = store
                .retry_all(namespace.as_deref())
                .await
                .context(VARIABLE)?;
            terminal::print([format!("pending again: {count}")])?;
        }
        Action::Retry { keys, .. } => return retry(&store, keys).await,
    }
    Ok(Outcome::Success)
}

async fn retry(store: &SqlStore, keys: Vec<DeliveryKey>) -> Result<Outcome> {
    let mut all_were_dead = true;
    for key in keys {
        let was_dead = store.retry(key).await.context(VARIABLE)?;
        terminal::print([format!(
            "{}: {key}",
            if was_dead {
                "pending again"
            } else {
                "no such dead delivery"
            }
        )])?;
        all_were_dead &= was_dead;
    }
    Ok(Outcome::success_if(all_were_dead))
}

fn count_lines(all: Vec<Counts>) -> Vec<String> {
    if all.is_empty() {
        return vec!["the inbox is empty".to_owned()];
    }
    let line = |Counts {
                    namespace,
                    pending,
                    running,
                    done,
                    dead,
                    backlog_age,
                }| {
        let backlog = backlog_age.map(|age| format!("; the backlog is {} old", rounded(age)));
        format!(
            "{namespace}: {pending} pending, {running} running, {done} done, {dead} dead{}",
            backlog.unwrap_or_default()
        )
    };
    all.into_iter().map(line).collect()
}

fn dead_lines(dead: &[DeliverySummary], limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for delivery in dead.iter().take(limit) {
        let age = rounded(delivery.received_at.elapsed().unwrap_or_default());
        lines.push(delivery.key.to_string());
        lines.push(format!(
            "  in {}, received {age} ago, attempts: {}",
            delivery.namespace, delivery.attempts
        ));
        for (name, value) in [
            ("tenant", &delivery.tenant),
            ("id", &delivery.id),
            ("error", &delivery.error),
        ] {
            lines.extend(value.as_ref().map(|value| format!("  {name}: {value}")));
        }
    }
    if dead.is_empty() {
        lines.push("no dead deliveries".to_owned());
    } else if dead.len() > limit {
        lines.push("there are more; raise --limit".to_owned());
    }
    lines
}

fn rounded(age: Duration) -> String {
    format!(
        "{:#}",
        jiff::SignedDuration::from_secs(age.as_secs().try_into().unwrap_or(i64::MAX))
    )
}
