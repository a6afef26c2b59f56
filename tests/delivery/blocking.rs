//! Handlers that block every thread of the runtime for longer than their lease.

use std::thread;

use futures_util::future::join_all;
use tower::{Layer, service_fn};
use tower_webhook::inbox::{Inbox, Worker};

use crate::fixture::{
    Backend, Counter, NAMESPACE, Running, answer, delivery, enqueue, ms, wait_for_states,
};

on_stores!([sqlite, postgres]: each_job_runs_once);
on_stores!([memory, sqlite, postgres, redis]: each_request_runs_once);

async fn each_job_runs_once(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, 0..8, |_| {}).await;
    let runs = Counter::default();
    let counted = runs.clone();
    let worker = Worker::new(&Inbox::new(store.clone(), NAMESPACE), move |_| {
        counted.add();
        thread::sleep(ms(700));
        // A handler that had lost its lease would be stopped here.
        async {
            tokio::time::sleep(ms(100)).await;
            Ok(())
        }
    });
    let _worker = Running::start(worker.lease(ms(200)));
    wait_for_states(&store, [0, 0, 8, 0]).await;
    assert_eq!(runs.get(), 8);
}

async fn each_request_runs_once(backend: Backend) {
    let runs = Counter::default();
    let counted = runs.clone();
    let service = backend
        .dedupe()
        .await
        .0
        .lease(ms(100))
        .layer(service_fn(move |_| {
            counted.add();
            thread::sleep(ms(400));
            async {
                tokio::time::sleep(ms(100)).await;
                Ok::<_, std::io::Error>(http::Response::new("handled".to_owned()))
            }
        }));
    let send_all = || join_all(["a", "b", "c", "d"].map(|id| answer(&service, delivery(id, ""))));
    let retries = async {
        tokio::time::sleep(ms(200)).await;
        send_all().await
    };
    assert_eq!(tokio::join!(send_all(), retries).0, ["200 handled"; 4]);
    assert_eq!(send_all().await, ["200"; 4]);
    assert_eq!(runs.get(), 4);
}
