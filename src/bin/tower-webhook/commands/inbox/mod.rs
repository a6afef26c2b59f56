//! `inbox`: an operator's view of the inbox at `DATABASE_URL`.

mod change;
mod read;
mod render;
mod select;

use std::env;

use tower_webhook::{
    inbox::State,
    store::{SqlDialect, SqlStore},
};

use self::change::Change;
use crate::{
    outcome::{Context, Error, Outcome, Result},
    terminal,
};

/// Not a flag, since it may hold a password.
const DATABASE_URL: &str = "DATABASE_URL";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the deliveries in each state [default]
    Counts {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// List deliveries, oldest first
    List(read::ListArgs),
    /// Short for `list --state dead`
    Dead(read::ListArgs),
    /// Show one delivery, with its headers and body
    Show(read::ShowArgs),
    /// Make dead deliveries pending again
    Retry(change::Args),
    /// Make done deliveries pending again, if their content was kept
    Replay(change::Args),
    /// Delete done or dead deliveries, so that their ids count as new
    Remove(change::Args),
    /// Print the SQL that creates or upgrades the tables
    Sql {
        database: Database,
        /// The format version that the tables have now, or 0 if there are none
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        from: u32,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Database {
    #[value(alias = "postgresql")]
    Postgres,
    Sqlite,
}

pub(super) async fn run(args: Args) -> Result<Outcome> {
    match args.action.unwrap_or(Action::Counts { json: false }) {
        Action::Counts { json } => read::counts(&open().await?, json).await,
        Action::List(args) => read::list(&open().await?, args, None).await,
        Action::Dead(args) => read::list(&open().await?, args, Some(State::Dead)).await,
        Action::Show(args) => read::show(&open().await?, args).await,
        Action::Retry(args) => change::run(&open().await?, Change::Retry, args).await,
        Action::Replay(args) => change::run(&open().await?, Change::Replay, args).await,
        Action::Remove(args) => change::run(&open().await?, Change::Remove, args).await,
        Action::Sql { database, from } => print_sql(database, from),
    }
}

async fn open() -> Result<SqlStore> {
    let url = env::var(DATABASE_URL).map_err(|_| {
        Error::new(format!(
            "set {DATABASE_URL} to sqlite://PATH or postgres://…"
        ))
    })?;
    SqlStore::connect_existing(url.trim())
        .await
        .context(DATABASE_URL)
}

fn print_sql(database: Database, from: u32) -> Result<Outcome> {
    let dialect = match database {
        Database::Postgres => SqlDialect::Postgres,
        Database::Sqlite => SqlDialect::Sqlite,
    };
    let latest = SqlDialect::FORMAT_VERSION;
    let too_new = || {
        Error::new(format!(
            "--from: this release knows format versions up to {latest}"
        ))
    };
    let sql = dialect.migration(from).ok_or_else(too_new)?;
    let title = format!(
        "-- tower-webhook: from format version {from} to {latest}. Run it in one transaction."
    );
    terminal::print([&*title].into_iter().chain(sql.lines()))?;
    Ok(Outcome::Success)
}
