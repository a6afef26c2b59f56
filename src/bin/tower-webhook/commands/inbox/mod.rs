//! `inbox`: an operator's view of the inbox at `DATABASE_URL`.

mod change;
mod database;
mod pause;
mod read;
mod render;
mod select;

use tower_webhook::{inbox::State, store::SqlDialect};

use self::{change::Change, database::open};
use crate::{
    outcome::{Error, Outcome, Result},
    terminal,
};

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
    /// Run dead deliveries again, and those that wait for their next attempt at once
    Retry(change::Args),
    /// Make done deliveries pending again, if their content was kept
    Replay(change::Args),
    /// Mark pending or dead deliveries as done without running them, and erase their content. Their ids stay known
    Skip(change::Args),
    /// Delete done or dead deliveries, so that their ids count as new
    Remove(change::Args),
    /// Keep every worker from starting the deliveries of a namespace or a tenant. Intake goes on
    Pause(pause::Args),
    /// Lift a pause
    Resume(pause::Args),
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
        Action::Skip(args) => change::run(&open().await?, Change::Skip, args).await,
        Action::Remove(args) => change::run(&open().await?, Change::Remove, args).await,
        Action::Pause(args) => pause::pause(&open().await?, args).await,
        Action::Resume(args) => pause::resume(&open().await?, args).await,
        Action::Sql { database, from } => print_sql(database, from),
    }
}

fn print_sql(database: Database, from: u32) -> Result<Outcome> {
    let (dialect, command) = match database {
        Database::Postgres => (
            SqlDialect::Postgres,
            "psql -1 -v ON_ERROR_STOP=1 -v VERBOSITY=terse -f FILE URL",
        ),
        Database::Sqlite => (
            SqlDialect::Sqlite,
            "sqlite3 -bail DATABASE BEGIN '.read FILE' COMMIT",
        ),
    };
    let latest = SqlDialect::FORMAT_VERSION;
    let too_new = || {
        Error::new(format!(
            "--from: this release knows format versions up to {latest}"
        ))
    };
    let sql = dialect.migration(from).ok_or_else(too_new)?;
    let title = format!(
        "-- tower-webhook: from format version {from} to {latest}. Run it in one transaction that stops at an error: {command}"
    );
    terminal::print([&*title].into_iter().chain(sql.lines()))?;
    Ok(Outcome::Success)
}
