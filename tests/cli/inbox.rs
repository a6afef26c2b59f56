//! `inbox`, on databases that a real inbox and worker have used.

#[cfg(unix)]
#[allow(dead_code, reason = "the tests of the inbox itself use the rest")]
#[path = "../delivery/fixture/daemon.rs"]
mod daemon;

use std::{
    process::Command,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sqlx::{AssertSqlSafe, Connection};
use tower::{Layer, ServiceExt};
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Delivery, Inbox, InboxStore, Job, JobError, Worker},
    store::SqlStore,
};

use crate::{
    harness::{Cli, cli},
    support::*,
};

/// An id and a body that would drive a terminal.
const ID: &str = "msg\t\u{202e}1";
const BODY: &[u8] = b"\x1b[2J\xff\0 line\r\n";

/// Leaves `ID` dead in `forms` and `shop`, and one delivery for each other state and namespace.
async fn fill(url: &str) {
    let store = Arc::new(SqlStore::connect(url).await.unwrap());
    for (namespace, id) in [
        ("forms", ID),
        ("shop", ID),
        ("idle", "waits"),
        ("kept", "again"),
        ("erased", "gone"),
    ] {
        let inbox = Inbox::new(store.clone(), namespace).store_timeout(Duration::from_mins(1));
        let mut request = signed(BODY);
        *request.headers_mut() = signer().sign(id, SystemTime::now(), BODY).unwrap();
        assert_eq!(
            layer()
                .layer(inbox.clone())
                .oneshot(request)
                .await
                .unwrap()
                .status(),
            200
        );
        let worker = Worker::new(&inbox, move |_: Job| async move {
            match id {
                ID => Err(JobError::permanent(format!(
                    "no such form in {namespace} \u{1f600}"
                ))),
                _ => Ok(()),
            }
        });
        match namespace {
            "idle" => {}
            "kept" => {
                worker
                    .keep_content(Duration::from_mins(10))
                    .run_until_idle()
                    .await
            }
            _ => worker.run_until_idle().await,
        }
    }
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("inbox.db").display());
    cli("inbox")
        .env("DATABASE_URL", &url)
        .exits(2)
        .says("DATABASE_URL");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let mut connection = sqlx::SqliteConnection::connect(&format!("{url}?mode=rwc"))
        .await
        .unwrap();
    let sql = AssertSqlSafe(cli("inbox sql sqlite").exits(0).text);
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    use_every_command(&url).await;
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres() {
    let server = daemon::Daemon::postgres();
    cli("inbox")
        .env("DATABASE_URL", &server.url)
        .exits(2)
        .says("no tower-webhook tables");
    let mut connection = sqlx::PgConnection::connect(&server.url).await.unwrap();
    let sql = AssertSqlSafe(cli("inbox sql postgres").exits(0).text);
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    use_every_command(&server.url).await;
}

async fn use_every_command(url: &str) {
    let inbox = |arguments: &str| cli(&format!("inbox {arguments}")).env("DATABASE_URL", url);
    let json = |arguments: &str| -> Vec<serde_json::Value> {
        let text = inbox(&format!("{arguments} --json")).exits(0).text;
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    inbox("").exits(0).says("the inbox is empty");
    fill(url).await;
    let [forms, shop] =
        ["forms", "shop"].map(|namespace| DeliveryKey::new(namespace, None, ID).to_string());

    inbox("")
        .exits(0)
        .says("forms: 0 pending, 0 running, 0 done, 1 dead\n")
        .says("idle: 1 pending, 0 running, 0 done, 0 dead; the backlog is ");
    assert_eq!(json("counts")[1]["dead"], 1);
    inbox("dead")
        .exits(0)
        .says(&forms)
        .says(&shop)
        .says("  error: no such form")
        .says(r"  id: msg\t\u{202e}1")
        .omits("more");
    inbox("dead --limit 1")
        .exits(0)
        .says("raise --limit")
        .omits(&shop);
    let dead = &json("list --state dead --namespace shop")[0];
    assert_eq!(
        [&dead["key"], &dead["id"], &dead["error"]],
        [&*shop, ID, "no such form in shop \u{1f600}"]
    );
    for (filters, found) in [
        ("", 5),
        ("--limit 2", 2),
        ("--state DONE", 2),
        ("--error forms", 1),
        ("--tenant acme", 0),
        ("--since 1h", 5),
        ("--before 3d", 0),
        ("--since 2020-01-01 --before 2999-01-01T00:00:00+02:00", 5),
    ] {
        assert_eq!(json(&format!("list {filters}")).len(), found, "{filters}");
    }
    inbox("list --since 2020-01-01T10:00")
        .exits(2)
        .says("offset");
    inbox("list --namespace typo")
        .exits(2)
        .says("no delivery has that namespace");

    inbox("show")
        .arg(ID)
        .exits(2)
        .says(&forms)
        .says(&shop)
        .says("several deliveries");
    inbox("show --namespace shop")
        .arg(ID)
        .exits(0)
        .says("path: /webhooks")
        .says(r"| \u{1b}[2J")
        .omits(&forms);
    assert_eq!(
        inbox(&format!("show {forms} --body"))
            .0
            .output()
            .unwrap()
            .stdout,
        BODY
    );
    inbox("show gone").exits(0).says("erased");
    inbox("show gone --body").exits(2).says("erased");
    inbox("show unknown")
        .exits(2)
        .says("no delivery has that key or id");

    for change in ["retry", "replay", "skip", "remove"] {
        inbox(change).exits(2).says("--all");
        inbox(&format!("{change} --state running"))
            .exits(2)
            .says("--state is running, not");
        inbox(&format!("{change} unknown"))
            .exits(1)
            .says("no such delivery: unknown");
        inbox(change)
            .arg(&forms)
            .arg(ID)
            .exits(2)
            .says("several deliveries");
    }
    inbox("retry --all --namespace idle")
        .exits(0)
        .says("due now: 0")
        .says("1 match, but: due already");
    inbox("remove waits")
        .exits(1)
        .says("pending, not done or dead: waits");
    inbox("replay --namespace erased")
        .exits(0)
        .says("1 match, but: content erased");
    inbox("skip --namespace idle")
        .exits(2)
        .says("add --state or --all");
    inbox("skip --all --tenant acme")
        .exits(0)
        .says("no delivery matches");
    inbox(&format!("retry {forms}")).exits(0);
    inbox("retry --error SHOP").exits(0).says("due now: 1");
    inbox("replay again gone")
        .exits(1)
        .says("pending again: again")
        .says("does not keep it: gone");
    inbox("remove --all").exits(0).says("removed: 1");
    inbox("counts")
        .exits(0)
        .says("forms: 1 pending")
        .says("shop: 1 pending")
        .says("kept: 1 pending")
        .omits("erased");
    inbox("dead").exits(0).says("no dead deliveries");

    inbox("pause --namespace idle")
        .exits(0)
        .says("paused: idle")
        .omits("no delivery");
    inbox("pause --namespace idle --tenant acme")
        .exits(0)
        .says("paused: tenant acme in idle")
        .says("check its spelling");
    inbox("pause --namespace typo")
        .exits(0)
        .says("check its spelling");
    inbox("dead --namespace typo")
        .exits(2)
        .says("no delivery has that namespace");
    inbox("").exits(0).says("; paused; tenant acme is paused");
    assert_eq!(json("counts")[1]["paused_tenants"][0], "acme");
    inbox("show waits")
        .exits(0)
        .says("waits for: `inbox resume`");
    inbox("resume --namespace idle")
        .exits(0)
        .says("still paused: tenant acme in idle");
    inbox("resume --namespace idle")
        .exits(1)
        .says("no such pause");
    inbox("skip waits").exits(0).says("skipped: waits");
    inbox("")
        .exits(0)
        .says("idle: 0 pending, 0 running, 1 done");
    #[cfg(unix)]
    follow_the_runbook(url).await;
}

/// Runs each of our commands in the runbook, on deliveries that it must change.
#[cfg(unix)]
async fn follow_the_runbook(url: &str) {
    let store = Arc::new(SqlStore::connect(url).await.unwrap());
    let deliveries = [
        "evt_waits",
        "evt_wrong",
        "evt_gone",
        "evt_poison",
        "evt_behind",
    ]
    .map(|id| {
        let mut delivery = Delivery::new(DeliveryKey::new("stripe", None, id), "stripe", "{}");
        delivery.id = Some(id.to_owned());
        delivery.received_at -= Duration::from_mins(90);
        delivery.order_key = ["evt_poison", "evt_behind"].contains(&id).then_some(1);
        delivery
    });
    let worker = Worker::new(
        &Inbox::new(store.clone(), "stripe").store_timeout(Duration::from_mins(1)),
        |job: Job| async move {
            match job.delivery.id.as_deref() {
                Some("evt_waits") => Err("Connection refused".into()),
                Some("evt_poison") => Err(JobError::permanent("attempts_used_up")),
                _ => Ok(()),
            }
        },
    );
    let hour = Duration::from_hours(1);
    let worker = worker.backoff(hour, hour);
    store.enqueue(&deliveries[2..]).await.unwrap();
    worker.clone().run_until_idle().await;
    store.enqueue(&deliveries[..2]).await.unwrap();
    worker.keep_content(hour).run_until_idle().await;
    let waits_for = format!("waits for: {}", deliveries[3].key);
    for command in ["inbox show evt_behind", "inbox list --namespace stripe"] {
        cli(command)
            .env("DATABASE_URL", url)
            .exits(0)
            .says(&waits_for);
    }

    let runbook = include_str!("../../docs/operations.md")
        .split("\n## ")
        .nth(1)
        .unwrap();
    let (receiver, mut output) = (cli("listen --scheme stripe").start(), String::new());
    for line in runbook
        .lines()
        .filter(|line| line.starts_with("tower-webhook "))
    {
        let line = line.replace("127.0.0.1:3000", &receiver.address.to_string());
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &line.replace("tower-webhook ", r#""$0" "#)])
            .arg(cli("").0.get_program());
        output += &Cli(shell)
            .secret(SECRET)
            .env("DATABASE_URL", url)
            .exits(0)
            .omits("match")
            .text;
    }
    for said in [
        "paused: stripe",
        "due now: 1",
        "resumed: stripe",
        "pending again: 1",
        "removed: 1",
        "skipped: evt_poison",
    ] {
        assert!(output.contains(said), "no {said:?} in:\n{output}");
    }
    let counts = "stripe: 3 pending, 0 running, 1 done, 0 dead";
    cli("inbox").env("DATABASE_URL", url).exits(0).says(counts);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_raw_body_never_goes_to_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("inbox.db").display());
    fill(&url).await;
    let new_terminal = std::fs::File::options().write(true).open("/dev/ptmx");
    let mut show = cli("inbox show waits --body").env("DATABASE_URL", &url);
    show.0.stdout(new_terminal.unwrap());
    show.exits(2).says("send it to a file or a pipe");
}

#[test]
fn sql_upgrades_from_a_known_version_and_needs_no_database() {
    cli("inbox sql postgres --from 1")
        .exits(0)
        .says("CREATE TABLE tower_webhook_deliveries")
        .omits("CREATE TABLE tower_webhook_dedupe");
    cli("inbox sql sqlite --from 4").exits(2).says("up to 3");
}

#[test]
fn a_missing_or_bad_url_is_named_and_not_repeated() {
    let mut unset = cli("inbox");
    unset.0.env_remove("DATABASE_URL");
    unset.exits(2).says("set DATABASE_URL");
    cli("inbox")
        .env("DATABASE_URL", "mysql://me:hunter2@127.0.0.1/db")
        .exits(2)
        .says("sqlite://")
        .omits("hunter2");
}
