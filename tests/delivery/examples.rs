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
