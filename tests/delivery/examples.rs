//! The examples, as real processes.

use std::{process::Command, thread};

use crate::{
    fixture::{
        Backend,
        daemon::signal,
        eventually,
        receiver::{Load, post_to},
        wait_for_states,
    },
    support::process::{Server, example},
};

on_stores!([memory, sqlite, postgres, redis]: dedupe_handles_a_repeat_once);
on_stores!([sqlite, postgres]: the_inbox_handles_each_delivery_once_across_sigterm, two_processes_migrate_at_once);

pub(crate) fn command(name: &str, backend: &Backend) -> Command {
    let mut command = example(name);
    command.env_remove("DATABASE_URL").env_remove("REDIS_URL");
    match backend.kind() {
        "memory" => &mut command,
        "redis" => command.env("REDIS_URL", &backend.url),
        _ => command.env("DATABASE_URL", &backend.url),
    };
    command
}

/// Sends SIGTERM, and returns the ids that the process handled.
pub(crate) async fn terminate(mut server: Server) -> Vec<String> {
    signal(&server.child, "TERM");
    eventually("it ended", async || {
        server.child.try_wait().unwrap().is_some()
    })
    .await;
    let output = server.output();
    assert!(server.child.wait().unwrap().success(), "{output}");
    output
        .lines()
        .filter_map(|line| line.strip_prefix("handled "))
        .map(str::to_owned)
        .collect()
}

async fn dedupe_handles_a_repeat_once(backend: Backend) {
    let server = Server::start(&mut command("dedupe", &backend));
    for (id, status) in [("a", "204"), ("a", "200"), ("b", "204")] {
        assert_eq!(post_to(server.address, id, "").await, status);
    }
    assert_eq!(terminate(server).await, ["a", "b"]);
}

async fn the_inbox_handles_each_delivery_once_across_sigterm(backend: Backend) {
    let (_, store) = backend.inbox().await;
    let first = Server::start(&mut command("inbox", &backend));
    let load = Load::start(first.address);
    load.wait_for_more(50).await;
    let mut handled = terminate(first).await;
    assert_eq!(store.counts().await.unwrap()[0].running, 0);

    let second = Server::start(&mut command("inbox", &backend));
    load.redirect(second.address);
    let sent = load.finish().await;
    wait_for_states(&store, [0, 0, sent.len() as u64, 0]).await;
    handled.extend(terminate(second).await);
    handled.sort();
    assert_eq!(handled, sent);
}

async fn two_processes_migrate_at_once(backend: Backend) {
    let starting = [(); 2]
        .map(|()| command("inbox", &backend))
        .map(|mut command| thread::spawn(move || Server::start(&mut command)));
    for server in starting.map(|starting| starting.join().unwrap()) {
        assert_eq!(post_to(server.address, "a", "").await, "200");
    }
}

#[tokio::test]
async fn what_is_still_held_at_shutdown_is_logged_with_its_id() {
    let backend = Backend::sqlite();
    let server = Server::start(&mut command("inbox", &backend));
    backend
        .sql("ALTER TABLE tower_webhook_keys RENAME TO gone")
        .await;
    assert_eq!(post_to(server.address, "held", "").await, "503");
    signal(&server.child, "TERM");
    let line = server.wait_for_line("delivery dropped");
    assert!(line.contains(r#"id="held""#), "{line}");
}

/// A limit on the size of files fails SQLite's writes as a full disk does.
#[cfg(feature = "metrics")]
#[tokio::test]
async fn on_a_full_disk_the_log_and_health_say_so() {
    let backend = Backend::sqlite();
    let store = backend.inbox().await.1;
    crate::fixture::enqueue(&store, 0..100, |it| {
        (it.namespace, it.body) = ("example".into(), format!("{:>10000}", "{}").into());
    })
    .await;
    let example = command("metrics", &backend);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"trap "" XFSZ; ulimit -f 256; exec "$0""#])
        .arg(example.get_program());
    limited.envs(
        example
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let server = Server::start(&mut limited);
    server.wait_for_line("free some space");
    let request = http::Request::get("/health").body(String::new()).unwrap();
    let health =
        crate::fixture::summary(&crate::support::wire::send_to(server.address, request).await);
    assert!(
        health.starts_with("200 ") && health.contains("free some space"),
        "{health}"
    );
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn metrics_count_every_outcome_and_hold_no_text_of_a_sender() {
    use tower_webhook::inbox::{Inbox, JobError, Pause, Worker};

    use crate::{
        fixture::{enqueue, summary},
        support::wire,
    };

    let backend = Backend::sqlite();
    let store = backend.inbox().await.1;
    enqueue(&store, ["old"], |delivery| {
        delivery.namespace = "example".into()
    })
    .await;
    let dies = Worker::new(&Inbox::new(store.clone(), "example"), |_| async {
        Err(JobError::permanent("before the start"))
    });
    dies.run_until_idle().await;
    store
        .pause(&Pause::new("example", Some("stranger")))
        .await
        .unwrap();
    let reject =
        "CREATE TRIGGER bad BEFORE INSERT ON tower_webhook_requests WHEN length(new.body) = 3
    BEGIN SELECT raise(ABORT, 'bad'); END";
    backend.sql(reject).await;

    let server = Server::start(&mut command("metrics", &backend));
    let call = async |method: &str, path: &str| {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .body(http_body_util::Full::<bytes::Bytes>::default());
        summary(&wire::send_to(server.address, request.unwrap()).await)
    };
    for (id, body) in [
        ("stranger 1", "{}"),
        ("stranger 1", "{}"),
        ("stranger 2", "not JSON"),
    ] {
        assert_eq!(post_to(server.address, id, body).await, "200");
    }
    assert_eq!(post_to(server.address, "stranger 3", "bad").await, "503");
    assert_eq!(call("POST", "/webhooks").await, "400 missing_headers");
    wait_for_states(&store, [0, 0, 1, 2]).await;
    assert_eq!(call("GET", "/health").await, "200");
    server.wait_for_line("is dead: \"expected");

    let metrics = call("GET", "/metrics").await;
    for line in [
        r#"deliveries_total{scheme="standard",outcome="accepted"} 2"#,
        r#"deliveries_total{scheme="standard",outcome="duplicate"} 1"#,
        r#"deliveries_total{scheme="standard",outcome="missing_headers"} 1"#,
        r#"jobs_total{namespace="example",outcome="succeeded"} 1"#,
        r#"jobs_total{namespace="example",outcome="handler_failed"} 1"#,
        r#"jobs_total{namespace="example",outcome="handler_panicked"} 0"#,
        r#"job_deaths_total{namespace="example"} 1"#,
        r#"job_wait_seconds_count{namespace="example"} 2"#,
        r#"job_duration_seconds_count{namespace="example"} 2"#,
        r#"inbox_deliveries{namespace="example",state="dead"} "#,
        r#"inbox_backlog_age_seconds{namespace="example"} "#,
        r#"inbox_paused{namespace="example",scope="namespace"} 0"#,
        r#"inbox_paused{namespace="example",scope="tenant"} 1"#,
        r#"inbox_dropped_total{namespace="example"} 1"#,
    ] {
        assert!(
            metrics.contains(&format!("tower_webhook_{line}")),
            "no {line} in:\n{metrics}"
        );
    }
    assert!(
        !metrics.contains(r#"state="dead"} 0"#) && !metrics.contains("stranger"),
        "{metrics}"
    );
}
