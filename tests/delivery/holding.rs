//! What the inbox does with the deliveries that it has answered with 503.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};
use tower_webhook::{
    Verifier, VerifyWebhookLayer,
    inbox::{
        Delivery, Filter, Inbox, InboxStore,
        backend::{ClaimRequest, Claimed, UpdateRequest, Updated},
    },
    scheme::{EventKey, Scheme},
    store::{StoreErrorKind, StoreFuture},
};

use crate::fixture::{
    Backend, Counter, LONG, NAMESPACE, Notes, Running, answer, delivery, eventually,
    faulty::Faulty, key, listed, log::log_of, ms, noting, wait_for_states,
};

use crate::support::SECRET;

on_stores!([postgres]: a_crash_of_the_database_loses_no_delivery);

on_stores!([sqlite, postgres]: what_two_processes_have_held_runs_in_the_order_of_its_arrival, what_arrives_during_a_recovery_overtakes_nothing_held);

const UNAVAILABLE: &str = "503 store_unavailable";

/// A store for a paused clock. It answers no call that is made before `back_at`.
#[derive(Debug)]
struct Silent {
    back_at: Instant,
    /// How long a later call takes.
    latency: Duration,
    stored: Mutex<Vec<Delivery>>,
}

impl Silent {
    fn new(outage: Duration) -> Arc<Self> {
        Self::with_latency(outage, Duration::ZERO)
    }

    fn with_latency(outage: Duration, latency: Duration) -> Arc<Self> {
        let (back_at, stored) = (Instant::now() + outage, Mutex::default());
        Arc::new(Self {
            back_at,
            latency,
            stored,
        })
    }

    fn ids(&self) -> Vec<String> {
        self.ids_where(|_| true)
    }

    fn ids_where(&self, is_wanted: fn(&&Delivery) -> bool) -> Vec<String> {
        let stored = self.stored.lock().unwrap();
        Vec::from_iter(stored.iter().filter(is_wanted).flat_map(|it| it.id.clone()))
    }
}

impl InboxStore for Silent {
    fn enqueue<'a>(&'a self, deliveries: &'a [Delivery]) -> StoreFuture<'a, Vec<bool>> {
        if Instant::now() < self.back_at {
            return Box::pin(std::future::pending());
        }
        Box::pin(async {
            sleep(self.latency).await;
            self.stored.lock().unwrap().extend_from_slice(deliveries);
            Ok(vec![true; deliveries.len()])
        })
    }

    fn claim<'a>(&'a self, _: &'a ClaimRequest) -> StoreFuture<'a, Vec<Claimed>> {
        unreachable!("no worker runs")
    }

    fn update<'a>(&'a self, _: &'a UpdateRequest) -> StoreFuture<'a, Updated> {
        unreachable!("no worker runs")
    }

    fn prune<'a>(&'a self, _: &'a str, _: Option<Duration>) -> StoreFuture<'a, bool> {
        unreachable!("no worker runs")
    }

    fn ping(&self) -> StoreFuture<'_, ()> {
        Box::pin(async { Ok(()) })
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_a_minute_loses_nothing_and_keeps_the_order() {
    let store = Silent::new(Duration::from_mins(1));
    let inbox = Inbox::new(store.clone(), NAMESPACE).order_by(|_, _| Some("one key"));
    let send = async |number: u32| {
        sleep(number * ms(100)).await;
        answer(&inbox, delivery(&number.to_string(), "")).await
    };
    let answers = join_all((0..700).map(send)).await;
    assert_eq!(answers[..570], [UNAVAILABLE; 570]);
    assert_eq!(answers[650..], ["200"; 50]);
    assert_eq!(store.ids(), Vec::from_iter((0..700).map(|n| n.to_string())));
}

#[tokio::test(start_paused = true)]
async fn a_delivery_that_queues_as_an_outage_begins_or_ends_counts_as_held() {
    // The first call times out at 2 s, and its retry ends at 2.5 s.
    for arrivals in [[0, 500, 600, 9000], [0, 2200, 2300, 9000]] {
        let store = Silent::with_latency(ms(100), ms(500));
        let inbox = Inbox::new(store.clone(), NAMESPACE);
        let send_at = async |millis: u64| {
            sleep(ms(millis)).await;
            answer(&inbox, delivery(&millis.to_string(), "")).await
        };
        let answers = join_all(arrivals.map(send_at)).await;
        assert_eq!(answers, [UNAVAILABLE, "200", "200", "200"]);
        assert_eq!(store.ids_where(|it| !it.was_held), ["9000"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_order_key_does_not_prolong_an_outage() {
    let store = Silent::with_latency(ms(100), ms(30));
    let inbox = Inbox::new(store.clone(), NAMESPACE).order_by(|_, _| Some("busy"));
    let send = async |number: u32| {
        sleep(number * ms(7)).await;
        answer(&inbox, delivery(&number.to_string(), "")).await;
        inbox.health().await.store.is_ok()
    };
    assert_eq!(join_all((0..1000).map(send)).await[500..], [true; 500]);
    let held = store.ids_where(|it| it.was_held).len();
    assert!((1..500).contains(&held), "{held}");
    assert_eq!(
        store.ids(),
        Vec::from_iter((0..1000).map(|n| n.to_string()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_delivery_is_held_once_and_one_without_room_is_logged() {
    let store = Silent::new(LONG);
    // Each delivery counts a little over 4 KiB.
    let inbox = Inbox::new(store.clone(), NAMESPACE).memory_budget(14 * 1024);
    let log = log_of(tracing::Level::ERROR, async {
        for id in ["a", "a", "a", "a", "b", "c"] {
            assert_eq!(answer(&inbox, delivery(id, "")).await, UNAVAILABLE);
            sleep(ms(3000)).await;
        }
        assert_eq!(
            answer(&inbox, delivery("no room", "")).await,
            "503 overloaded"
        );
        assert!(inbox.health().await.store.is_err());
        sleep(LONG).await;
    });
    let log = log.await;
    assert_eq!(log.matches("delivery dropped").count(), 1, "{log}");
    assert!(log.contains(r#"id="no room""#), "{log}");
    assert_eq!(store.ids(), ["a", "b", "c"]);
    assert_eq!(inbox.health().await.store, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_delivery_that_the_store_keeps_failing_on_is_dropped_alone() {
    let store = Silent::new(ms(0));
    let faulty = Faulty::new(&store, |_, deliveries| {
        deliveries
            .iter()
            .any(|it| it.key == key("cursed"))
            .then_some(StoreErrorKind::Unavailable)
    });
    let inbox = Inbox::new(faulty, NAMESPACE);
    let log = log_of(tracing::Level::ERROR, async {
        let together = ["cursed", "beside it"].map(|id| answer(&inbox, delivery(id, "")));
        assert_eq!(join_all(together).await, [UNAVAILABLE; 2]);
        for number in 0..100 {
            assert_eq!(
                answer(&inbox, delivery(&number.to_string(), "")).await,
                "200"
            );
            sleep(ms(250)).await;
        }
    });
    let log = log.await;
    assert!(
        log.matches("dropped").count() == 1 && log.contains(r#"id="cursed""#),
        "{log}"
    );
    assert!(store.ids().contains(&"beside it".into()));
}

async fn a_crash_of_the_database_loses_no_delivery(mut backend: Backend) {
    let ((inbox, store), runs) = (backend.inbox().await, Notes::default());
    let ids: Vec<_> = (0..130).map(|number| format!("{number:03}")).collect();
    let hasty = inbox.clone().store_timeout(ms(500));
    backend.daemon.as_mut().unwrap().crash();
    let answers = join_all(ids.iter().map(|id| answer(&hasty, delivery(id, "")))).await;
    assert_eq!(answers, [UNAVAILABLE; 130]);
    backend.daemon.as_mut().unwrap().start();
    wait_for_states(&store, [130, 0, 0, 0]).await;
    eventually("nothing was held", async || {
        hasty.health().await.store.is_ok()
    })
    .await;

    assert_eq!(answer(&inbox, delivery("007", "")).await, "200");
    assert_eq!(listed(&store, Filter::default()).await.len(), 130);
    noting(&inbox, &runs).run_until_idle().await;
    assert_eq!(runs.sorted(), ids);
}

async fn what_two_processes_have_held_runs_in_the_order_of_its_arrival(backend: Backend) {
    let (store, runs, recovered) = (
        backend.inbox().await.1,
        Notes::default(),
        Counter::default(),
    );
    let inboxes = [1, 2].map(|place| {
        let recovered = recovered.clone();
        let faulty = Faulty::new(&store, move |_, _| {
            (recovered.get() < place).then_some(StoreErrorKind::Unavailable)
        });
        Inbox::new(faulty, NAMESPACE)
            .store_timeout(LONG)
            .order_by(|_, _| Some("one key"))
    });
    let healthy = Inbox::new(store.clone(), NAMESPACE)
        .store_timeout(LONG)
        .order_by(|_, _| Some("one key"));
    assert_eq!(answer(&healthy, delivery("before", "")).await, "200");
    for number in 0..6 {
        sleep(ms(2)).await;
        assert_eq!(
            answer(
                &inboxes[(number + 1) % 2],
                delivery(&number.to_string(), "")
            )
            .await,
            UNAVAILABLE
        );
    }
    // The process with 1, 3 and 5 gets the store back first, and new deliveries come before the other does.
    recovered.add();
    wait_for_states(&store, [4, 0, 0, 0]).await;
    let _worker = Running::start(noting(&healthy, &runs));
    assert_eq!(answer(&healthy, delivery("after", "")).await, "200");
    sleep(ms(300)).await;
    recovered.add();
    eventually("all were stored", async || {
        listed(&store, Filter::default()).await.len() == 8
    })
    .await;
    assert_eq!(answer(&healthy, delivery("last", "")).await, "200");
    wait_for_states(&store, [0, 0, 9, 0]).await;
    assert_eq!(runs.get().join(" "), "before 0 1 2 3 4 5 after last");
}

async fn what_arrives_during_a_recovery_overtakes_nothing_held(backend: Backend) {
    let (store, runs) = (backend.inbox().await.1, Notes::default());
    let recovered = Counter::default();
    let failing_on = |id: &'static str| {
        let recovered = recovered.clone();
        let faulty = Faulty::new(&store, move |_, deliveries| {
            (recovered.get() == 0 && deliveries.iter().any(|it| it.key == key(id)))
                .then_some(StoreErrorKind::Unavailable)
        });
        Inbox::new(faulty, NAMESPACE)
            .store_timeout(LONG)
            .order_by(|_, body| Some(body.to_vec()))
    };
    let (slow, quick) = (failing_on("first"), failing_on("unrelated"));
    let _worker = Running::start(noting(&Inbox::new(store.clone(), NAMESPACE), &runs));
    assert_eq!(answer(&slow, delivery("first", "a")).await, UNAVAILABLE);
    assert_eq!(
        answer(&quick, delivery("unrelated", "b")).await,
        UNAVAILABLE
    );
    assert_eq!(answer(&quick, delivery("second", "a")).await, "200");
    sleep(ms(1500)).await;
    recovered.add();
    wait_for_states(&store, [0, 0, 3, 0]).await;
    let mut runs = runs.get();
    runs.retain(|id| id != "unrelated");
    assert_eq!(runs, ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_delivery_without_a_dedupe_key_is_not_held_but_logged() {
    let store = Silent::new(ms(5000));
    let verifier = Verifier::for_scheme(Scheme::standard().event_key(EventKey::Nothing), [SECRET]);
    let service =
        VerifyWebhookLayer::new(verifier.unwrap()).layer(Inbox::new(store.clone(), NAMESPACE));
    let log = log_of(tracing::Level::ERROR, async {
        assert_eq!(
            service.oneshot(delivery("a", "")).await.unwrap().status(),
            503
        );
        sleep(LONG).await;
    });
    let log = log.await;
    assert!(
        log.contains(r#"id="a" cause="it has no dedupe key""#),
        "{log}"
    );
    assert!(store.ids().is_empty());
}
