//! Large deliveries: the memory that they take, and the time.

use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};
use tokio::{sync::Semaphore, task::JoinSet};
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{
    inbox::{Inbox, InboxStore, Job, Worker, backend::ClaimRequest},
    store::SqlStore,
};

use crate::{
    fixture::{
        Backend, Counter, LONG, NAMESPACE, Notes, Running, answer, delivery, enqueue, eventually,
        id_of, link::Link, ms, states, summary, wait_for_states,
    },
    support::{collected, layer},
};

const MIB: usize = 1024 * 1024;

on_stores!([sqlite, postgres]: a_claim_is_bounded_in_bytes, one_tenants_large_jobs_hold_up_no_other_tenant);
on_stores!([postgres]: the_time_allowed_follows_the_bytes);

#[tokio::test]
async fn dedupe_holds_no_more_than_its_budget_and_small_deliveries_pass() {
    let (starts, gate) = (Counter::default(), Arc::new(Semaphore::new(0)));
    let (counted, awaited) = (starts.clone(), gate.clone());
    let dedupe = Backend::memory().dedupe().await.0.memory_budget(8 * MIB);
    let service = dedupe.layer(service_fn(move |_| {
        counted.add();
        let passed = awaited.clone().acquire_owned();
        async { passed.await.map(|_| http::Response::new(String::new())) }
    }));
    let mut sent = JoinSet::new();
    for id in 0..10 {
        let service = service.clone();
        sent.spawn(async move {
            answer(&service, delivery(&id.to_string(), vec![0; MIB - 8192])).await
        });
    }
    for _ in 0..4 {
        assert_eq!(sent.join_next().await.unwrap().unwrap(), "503 overloaded");
    }
    let small = answer(&service, delivery("small", ""));
    let open_the_gate = async {
        eventually("the small one started too", async || starts.get() == 7).await;
        gate.add_permits(1);
    };
    assert_eq!(tokio::join!(small, open_the_gate).0, "200");
    assert_eq!(sent.join_all().await, ["200"; 6]);
    assert_eq!(
        answer(&service, delivery("afterwards", vec![0; MIB])).await,
        "200"
    );
}

#[tokio::test]
async fn the_inbox_holds_no_more_than_its_budget_and_small_deliveries_pass() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    let inbox = inbox.memory_budget(8 * MIB);
    let lock = backend.sql("BEGIN IMMEDIATE").await;
    let mut sent = JoinSet::new();
    for _ in 0..10 {
        let inbox = inbox.clone();
        sent.spawn(async move { answer(&inbox, delivery("replayed", vec![0; MIB - 8192])).await });
    }
    for _ in 0..4 {
        assert_eq!(sent.join_next().await.unwrap().unwrap(), "503 overloaded");
    }
    // A sender that hangs up frees nothing, since its delivery is still stored.
    assert!(
        tokio::time::timeout(ms(100), answer(&inbox, delivery("left", "")))
            .await
            .is_err()
    );
    let small = answer(&inbox, delivery("small", ""));
    assert_eq!(tokio::join!(small, async { drop(lock) }).0, "200");
    assert_eq!(sent.join_all().await, ["200"; 6]);
    assert_eq!(states(&store).await, [3, 0, 0, 0]);
}

async fn a_claim_is_bounded_in_bytes(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, ["large"], |delivery| {
        delivery.body = vec![7; MIB].into()
    })
    .await;
    enqueue(&store, 0..10, |delivery| {
        delivery.body = vec![0; MIB / 4 - 1].into()
    })
    .await;
    let mut request = ClaimRequest::new(NAMESPACE, 100, LONG);
    request.max_bytes = 2 * MIB;
    let claimed = store.claim(&request).await.unwrap();
    assert_eq!(
        (
            claimed.len(),
            claimed[0].has_body,
            claimed[0].size,
            claimed[0].job.delivery.body.len()
        ),
        (8, false, MIB + 1, 0)
    );
    assert!(store.read_body(claimed[0].job.claim).await.unwrap() == vec![7; MIB]);
    assert_eq!(store.claim(&request).await.unwrap().len(), 3);
}

/// The large delivery takes 2.5 s each way, and a call may take 1 s.
async fn the_time_allowed_follows_the_bytes(backend: Backend) {
    let link = Link::to(&backend.url).await;
    let store = Arc::new(SqlStore::connect(&link.url).await.unwrap());
    let inbox = Inbox::new(store.clone(), NAMESPACE).store_timeout(ms(1000));
    link.set_megabits_per_second(32);
    link.set_round_trip(ms(2));
    let notes = Notes::default();
    let send = async |id: &str, len: usize| {
        let service = layer().max_body_size(len).layer(inbox.clone());
        let response = service.oneshot(delivery(id, vec![1; len])).await.unwrap();
        notes.add(format!("{id} {}", summary(&collected(response).await)));
    };
    let behind_it = async {
        tokio::time::sleep(ms(300)).await;
        join_all([send("small", 1000), send("small", 1000)]).await;
    };
    tokio::join!(send("large", 10 * MIB), behind_it);
    assert_eq!(notes.get(), ["small 200", "small 200", "large 200"]);

    enqueue(&store, ["later"], |_| {}).await;
    let noted = notes.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        noted.add(format!(
            "{} {} {}",
            id_of(&job),
            job.delivery.body.len(),
            job.attempt
        ));
        async { Ok(()) }
    }));
    wait_for_states(&backend.inbox().await.1, [0, 0, 3, 0]).await;
    assert_eq!(notes.get()[5..], [format!("large {} 1", 10 * MIB)]);
}

#[tokio::test]
async fn what_a_worker_claims_ahead_is_bounded_in_bytes() {
    let backend = Backend::sqlite();
    let ((inbox, store), hung) = (backend.inbox().await, Counter::default());
    // The quick ones teach the worker to claim far ahead.
    enqueue(&store, 0..500, |_| {}).await;
    enqueue(&store, 500..700, |it| it.body = vec![0; MIB / 5].into()).await;
    let counted = hung.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let hangs = (job.delivery.body.len() > 3).then(|| counted.add());
        async move {
            match hangs {
                Some(_) => std::future::pending().await,
                None => Ok(()),
            }
        }
    });
    let _worker = Running::start(worker);
    eventually("every slot hung", async || hung.get() == 8).await;
    for _ in 0..20 {
        let [pending, ..] = states(&store).await;
        // It may hold 24 MiB, the delivery that crosses that line, and those that run.
        assert!(pending >= 200 - (24 * 5 + 1 + 8), "{pending}");
        tokio::time::sleep(ms(50)).await;
    }
}

async fn one_tenants_large_jobs_hold_up_no_other_tenant(backend: Backend) {
    let ((inbox, store), hung) = (backend.inbox().await, Counter::default());
    let body = bytes::Bytes::from(vec![0; 13_000_000]);
    let store_large = async |id: String, tenant: &str| {
        enqueue(&store, [id], |it| {
            (it.tenant, it.body) = (Some(tenant.into()), body.clone())
        })
        .await;
    };
    for id in 0..7 {
        store_large(id.to_string(), "busy").await;
    }
    let counted = hung.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        let hangs = (job.delivery.tenant.unwrap() == "busy").then(|| counted.add());
        async move {
            match hangs {
                Some(_) => std::future::pending().await,
                None => Ok(()),
            }
        }
    }));
    eventually("it took its share", async || hung.get() == 4).await;
    store_large("large".into(), "other").await;
    enqueue(&store, ["small"], |it| it.tenant = Some("quiet".into())).await;
    eventually("the others ran", async || states(&store).await[2] == 2).await;
    assert_eq!(hung.get(), 4);
}

#[tokio::test]
async fn a_delivery_whose_sender_hangs_up_while_it_is_hashed_is_stored() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    let inbox = inbox.key_by(|_, body| Some(body.clone()));
    let hang_up = service_fn(|request| {
        assert!(inbox.clone().oneshot(request).now_or_never().is_none());
        async { Ok::<_, std::io::Error>(http::Response::new(String::new())) }
    });
    let service = layer().max_body_size(2 * MIB).layer(hang_up);
    service
        .oneshot(delivery("a", vec![0; 2 * MIB]))
        .await
        .unwrap();
    wait_for_states(&store, [1, 0, 0, 0]).await;
}
