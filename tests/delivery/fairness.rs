//! Tenants take turns.

use std::collections::HashSet;

use tokio::time::sleep;
use tower_webhook::inbox::{Delivery, InboxStore, Job, Worker, backend::ClaimRequest};

use crate::fixture::{
    Backend, Counter, LONG, NAMESPACE, Notes, Running, enqueue, eventually, id_of, ms, states,
    wait_for_states,
};

on_stores!([sqlite, postgres]:
    a_quiet_tenant_does_not_wait_for_a_burst,
    a_tenant_whose_handlers_hang_leaves_a_slot,
    claims_go_round_every_tenant,
);

fn of(tenant: &str) -> impl Fn(&mut Delivery) {
    move |delivery| delivery.tenant = Some(tenant.to_owned())
}

async fn a_quiet_tenant_does_not_wait_for_a_burst(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, 0..2000, of("busy")).await;
    let starts = Notes::default();
    let noted = starts.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        noted.add(id_of(&job));
        async {
            sleep(ms(100)).await;
            Ok(())
        }
    }));
    // One on each side of the busy tenant's name, and one with no tenant.
    for tenant in ["a quiet one", "quiet", ""] {
        eventually("the burst was running", async || starts.get().len() >= 16).await;
        enqueue(&store, [tenant], |delivery| {
            delivery.tenant = Some(tenant.to_owned()).filter(|name| !name.is_empty())
        })
        .await;
        let before = starts.get().len();
        eventually("it ran", async || {
            starts.get().iter().any(|id| id == tenant)
        })
        .await;
        let place = starts.get().iter().position(|id| id == tenant).unwrap();
        // Two seconds are 140 of the burst's jobs.
        assert!(
            place < before + 70,
            "{tenant:?} came {place}th, and arrived after {before}"
        );
    }
}

async fn a_tenant_whose_handlers_hang_leaves_a_slot(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    enqueue(&store, 0..500, of("hanging")).await;
    let hanging = Counter::default();
    let counted = hanging.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        let hangs = job.delivery.tenant.as_deref() == Some("hanging");
        let counted = counted.clone();
        async move {
            if hangs {
                counted.add();
                std::future::pending::<()>().await;
            }
            Ok(())
        }
    }));
    eventually("it took its share", async || hanging.get() == 7).await;
    enqueue(&store, 500..1500, of("quick")).await;
    wait_for_states(&store, [493, 7, 1000, 0]).await;
    assert_eq!(hanging.get(), 7);
}

async fn claims_go_round_every_tenant(backend: Backend) {
    let (_, store) = backend.inbox().await;
    // An index could not hold the last name whole.
    let long: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(9000)
        .collect();
    let tenants: Vec<_> = (0..49)
        .map(|n| format!("t\0{n:02}"))
        .chain([format!("z{long}")])
        .collect();
    for (n, tenant) in tenants.iter().enumerate() {
        enqueue(&store, n * 10..n * 10 + 10, of(tenant)).await;
    }
    let mut request = ClaimRequest::new(NAMESPACE, 8, LONG);
    request.skip_tenants = vec![tenants[3].clone(), tenants[49].clone()];
    request.after_tenant = tenants[41].clone();
    let mut served = HashSet::new();
    for last in [0, 9, 17, 25, 33, 41] {
        let claimed = store.claim(&request).await.unwrap();
        served.extend(
            claimed
                .into_iter()
                .map(|claimed| claimed.job.delivery.tenant.unwrap()),
        );
        assert!(served.contains(&tenants[last]), "{last}");
        request.after_tenant = tenants[last].clone();
    }
    assert_eq!((served.len(), states(&store).await), (48, [452, 48, 0, 0]));
    assert!(
        request
            .skip_tenants
            .iter()
            .all(|skipped| !served.contains(skipped))
    );
}

#[tokio::test]
async fn a_worker_takes_tenants_in_turn() {
    let backend = Backend::sqlite();
    let ((inbox, store), starts) = (backend.inbox().await, Notes::default());
    for tenant in ["a", "b", "c"] {
        enqueue(
            &store,
            (0..3).map(|number| format!("{tenant}{number}")),
            of(tenant),
        )
        .await;
    }
    let noted = starts.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        noted.add(job.delivery.tenant.unwrap());
        // Slow enough that nothing is claimed ahead.
        async {
            sleep(ms(150)).await;
            Ok(())
        }
    });
    worker.concurrency(1).run_until_idle().await;
    assert!(
        starts.get()[..5].contains(&"c".into()),
        "{:?}",
        starts.get()
    );
}
