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

#[cfg(feature = "metrics")]
#[tokio::test]
async fn metrics_count_every_outcome_and_hold_no_text_of_a_sender() {
    use tower_webhook::inbox::{Inbox, JobError, Worker};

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
