//! The store moves: its connections go silent, die, or lead to a server that takes no writes.

use std::sync::Arc;

use futures_util::future::join_all;
use tower::Layer;
use tower_webhook::{
    dedupe::{Dedupe, DedupeLayer},
    inbox::Worker,
    store::RedisStore,
};

use crate::fixture::{
    Backend, Counter, Handler, LEASE, LONG, NAMESPACE, Running, answer,
    backend::{Application, open_dedupe, open_inbox},
    daemon::{Daemon, free_port},
    delivery, eventually,
    link::Link,
    ms, wait_for_states,
};

on_stores!([postgres, redis]: silent_connections_are_replaced, a_demoted_primary_costs_no_delivery, a_restart_costs_no_delivery);
on_stores!([postgres]: a_worker_outlives_silent_connections, a_role_that_sees_no_sessions_outlives_them, a_duplicate_waits_for_the_standby_as_the_first_did);

fn counting(dedupe: DedupeLayer) -> Dedupe<Handler> {
    dedupe.layer(Counter::default().handler(ms(0)))
}

/// Sends enough at once to use every connection.
async fn burst(service: &Dedupe<Handler>, name: &str) -> Vec<String> {
    join_all((0..30).map(|n| answer(service, delivery(&format!("{name} {n}"), "")))).await
}

async fn silent_connections_are_replaced(backend: Backend) {
    let link = Link::to(&backend.url).await;
    let dedupe = open_dedupe(&link.url).await.0;
    let (patient, hasty) = (
        counting(dedupe.clone()),
        counting(dedupe.store_timeout(ms(300))),
    );
    assert_eq!(burst(&patient, "before").await, ["200 handled"; 30]);
    link.silence();
    assert_eq!(
        answer(&hasty, delivery("a", "")).await,
        "503 store_unavailable"
    );
    assert_eq!(burst(&patient, "after").await, ["200 handled"; 30]);
}

async fn a_worker_outlives_silent_connections(backend: Backend) {
    let link = Link::to(&backend.url).await;
    let inbox = open_inbox(&link.url).await.0.store_timeout(ms(500));
    let _worker = Running::start(Worker::new(&inbox, |_| async { Ok(()) }).lease(LEASE));
    for (done, id) in [(1, "before"), (2, "after")] {
        eventually("it was stored", async || {
            answer(&inbox, delivery(id, "")).await == "200"
        })
        .await;
        wait_for_states(&backend.inbox().await.1, [0, 0, done, 0]).await;
        link.silence();
    }
}

async fn a_role_that_sees_no_sessions_outlives_them(backend: Backend) {
    backend
        .sql("CREATE ROLE webhooks LOGIN; GRANT ALL ON SCHEMA public TO webhooks; REVOKE SELECT ON pg_stat_activity FROM PUBLIC")
        .await;
    let link = Link::to(&backend.url.replace("postgres@", "webhooks@")).await;
    let inbox = open_inbox(&link.url).await.0;
    assert_eq!(answer(&inbox, delivery("before", "")).await, "200");
    link.silence();
    assert_eq!(
        answer(&inbox.clone().store_timeout(ms(300)), delivery("a", "")).await,
        "503 store_unavailable"
    );
    assert_eq!(answer(&inbox, delivery("after", "")).await, "200");
}

async fn a_duplicate_waits_for_the_standby_as_the_first_did(mut backend: Backend) {
    let (inbox, dedupe) = (backend.inbox().await.0, backend.dedupe().await.0);
    // Nothing is known of how far these got, as after a commit that waited in vain and a restart.
    assert_eq!(answer(&inbox, delivery("a", "")).await, "200");
    assert_eq!(
        answer(&counting(dedupe.clone()), delivery("a", "")).await,
        "200 handled"
    );
    let url = backend.url.clone();
    let mut restart_with = async |standby: &str| {
        backend
            .sql(&format!(
                "ALTER SYSTEM SET synchronous_standby_names = '{standby}'"
            ))
            .await;
        backend.daemon.as_mut().unwrap().crash();
        backend.daemon.as_mut().unwrap().start();
    };
    let repeat = async |patience| {
        let (inbox, dedupe) = (
            inbox.clone().store_timeout(patience),
            counting(dedupe.clone().store_timeout(patience)),
        );
        let (stored, handled) = tokio::join!(
            answer(&inbox, delivery("a", "")),
            answer(&dedupe, delivery("a", ""))
        );
        [stored, handled]
    };
    restart_with("down").await;
    assert_eq!(repeat(LEASE).await, ["503 store_unavailable"; 2]);

    // Each commit that is abandoned keeps a session of the server.
    let hasty = inbox.clone().store_timeout(ms(300));
    for id in 0..20 {
        assert_eq!(
            answer(&hasty, delivery(&id.to_string(), "")).await,
            "503 store_unavailable"
        );
    }
    let stuck =
        "SELECT wait_event FROM pg_stat_activity WHERE wait_event IN ('SyncRep', 'transactionid')";
    let stuck = Application::connect(&url).await.texts(stuck).await;
    assert!(stuck.len() <= 4, "{stuck:?}");
    let error = inbox.health().await.store.unwrap_err();
    assert!(error.to_string().contains("synchronous standby"), "{error}");
    restart_with("").await;
    assert_eq!(repeat(LONG).await, ["200"; 2]);
}

async fn a_demoted_primary_costs_no_delivery(old: Backend) {
    let new = if old.kind() == "redis" {
        Backend::redis()
    } else {
        Backend::postgres()
    };
    new.dedupe().await;
    let link = Link::to(&old.url).await;
    let service = counting(open_dedupe(&link.url).await.0);
    assert_eq!(burst(&service, "before").await, ["200 handled"; 30]);

    link.redirect(&new.url);
    if old.kind() == "redis" {
        old.redis_command::<()>(&[
            "REPLICAOF",
            "127.0.0.1",
            new.daemon.as_ref().unwrap().port(),
        ])
        .await;
    } else {
        old.sql("ALTER SYSTEM SET default_transaction_read_only = on")
            .await;
        old.sql("SELECT pg_reload_conf(), pg_sleep(0.3)").await;
    }
    assert_eq!(burst(&service, "after").await, ["200 handled"; 30]);
    assert_eq!(
        answer(&counting(new.dedupe().await.0), delivery("after 29", "")).await,
        "200"
    );
}

async fn a_restart_costs_no_delivery(mut backend: Backend) {
    let service = counting(backend.dedupe().await.0);
    assert_eq!(burst(&service, "before").await, ["200 handled"; 30]);
    backend.daemon.as_mut().unwrap().crash();
    backend.daemon.as_mut().unwrap().start();
    assert_eq!(burst(&service, "after").await, ["200 handled"; 30]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_redis_cluster_works_from_any_node_and_outlives_that_node() {
    let buses = [(); 3].map(|()| free_port());
    let mut nodes = buses.each_ref().map(|bus| {
        let settings =
            format!("cluster-enabled yes\ncluster-port {bus}\ncluster-require-full-coverage no");
        Backend::on(Daemon::redis_with(&settings))
    });
    for (n, slots) in [["0", "5460"], ["5461", "10922"], ["10923", "16383"]]
        .into_iter()
        .enumerate()
    {
        nodes[n]
            .redis_command::<()>(&["CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1]])
            .await;
        let port = nodes[n].daemon.as_ref().unwrap().port();
        nodes[0]
            .redis_command::<()>(&["CLUSTER", "MEET", "127.0.0.1", port, &buses[n]])
            .await;
    }
    for node in &nodes {
        eventually("the cluster formed", async || {
            let info = node.redis_command::<String>(&["CLUSTER", "INFO"]).await;
            info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")
        })
        .await;
    }
    let dedupe = nodes[2].dedupe().await.0;
    assert_eq!(
        burst(&counting(dedupe.clone()), "a").await,
        ["200 handled"; 30]
    );
    assert_eq!(
        burst(&counting(nodes[1].dedupe().await.0), "a").await,
        ["200"; 30]
    );

    // The first node takes over the slots of the one that the store was given.
    let lost = nodes[2].redis_command::<String>(&["CLUSTER", "MYID"]).await;
    nodes[2].daemon.as_mut().unwrap().crash();
    for node in &nodes[..2] {
        node.redis_command::<()>(&["CLUSTER", "FORGET", &lost])
            .await;
    }
    nodes[0]
        .redis_command::<()>(&["CLUSTER", "ADDSLOTSRANGE", "10923", "16383"])
        .await;
    let service = counting(dedupe.store_timeout(LEASE).lease(LEASE));
    eventually("every slot was served", async || {
        burst(&service, "b")
            .await
            .iter()
            .all(|answer| answer.starts_with("200"))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn sentinel_leads_to_the_new_primary() {
    let mut primary = Daemon::redis_with("repl-diskless-sync-delay 0");
    let replica = Backend::on(Daemon::redis_with(&format!(
        "replicaof 127.0.0.1 {}",
        primary.port()
    )));
    eventually("the replica was in step", async || {
        replica
            .redis_command::<String>(&["INFO", "replication"])
            .await
            .contains("master_link_status:up")
    })
    .await;
    let watch = format!(
        "sentinel monitor hooks 127.0.0.1 {} 1\nsentinel down-after-milliseconds hooks 1000",
        primary.port()
    );
    let sentinel = Backend::on(Daemon::redis_with(&watch));
    assert!(
        RedisStore::connect(&sentinel.url)
            .await
            .unwrap_err()
            .to_string()
            .contains("with_discovery")
    );
    eventually("the sentinel knew the replica", async || {
        sentinel
            .redis_command::<String>(&["INFO", "sentinel"])
            .await
            .contains("slaves=1")
    })
    .await;

    let url = sentinel.url.clone();
    let store = RedisStore::with_discovery(move || {
        let urls = vec![url.clone()];
        async {
            redis::sentinel::Sentinel::build(urls)?
                .async_master_for("hooks", None)
                .await
        }
    });
    let service = counting(DedupeLayer::new(Arc::new(store.await.unwrap()), NAMESPACE));
    eventually("it was handled", async || {
        answer(&service, delivery("a", "")).await == "200 handled"
    })
    .await;
    primary.crash();
    eventually("it was served again", async || {
        answer(&service, delivery("b", "")).await == "200 handled"
    })
    .await;
}
