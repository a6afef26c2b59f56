//! The simulation's check of the history, on real processes that are killed and frozen at random,
//! while an operator pauses, retries and skips.

#[path = "../simulation/history.rs"]
mod history;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use tower_webhook::{
    inbox::{Filter, Pause, State},
    store::{SqlStore, StoreError},
};

use self::history::{Event, History};
use crate::{
    fixture::{
        Backend, Counter, LEASE, LONG, NAMESPACE,
        daemon::signal,
        delivery, eventually, ms,
        receiver::{ORDER_KEY, append, send, start},
        wait_for_states,
    },
    support::with_header,
};

on_stores!([sqlite, postgres]: kills_and_freezes_break_no_promise);

const ORDER_KEYS: usize = 24;

fn event(line: &str) -> Event {
    let (what, numbers) = line.split_once(' ').unwrap();
    let (id, other) = numbers.split_once(' ').unwrap();
    let (id, process): (_, u32) = (id.parse().unwrap(), other.parse().unwrap());
    match what {
        "sent" => Event::Acknowledged {
            id,
            order_key: Some(process.into()),
        },
        "started" => Event::Started { id, process },
        "skipped" => Event::SetAside { id },
        "stalled" => Event::Stalled { process },
        _ => Event::Ended {
            id,
            process,
            has_succeeded: what == "succeeded",
        },
    }
}

/// A command may fail while the database is down, so each is repeated.
async fn operate(store: Arc<SqlStore>, history: PathBuf) {
    let pause = Pause::new(NAMESPACE, None);
    loop {
        let round = async {
            store.pause(&pause).await?;
            store.retry(Filter::default().state(State::Pending)).await?;
            store.resume(&pause).await?;
            let mut dead = store.list(Filter::default().state(State::Dead)).await?;
            while let Some(delivery) = dead.next().await? {
                append(&history, &format!("skipped {} 0", delivery.id.unwrap()));
                store.skip(delivery.key).await?;
            }
            Ok::<_, StoreError>(())
        };
        drop(round.await);
        sleep(ms(200)).await;
    }
}

async fn kills_and_freezes_break_no_promise(mut backend: Backend) {
    let (store, path) = (backend.inbox().await.1, backend.file("effects"));
    let mut receivers = [(); 2].map(|()| start(&backend, "history"));
    let addresses = Arc::new(Mutex::new(receivers.each_ref().map(|it| it.address)));
    let (sent, is_over) = (Counter::default(), Arc::new(AtomicBool::new(false)));

    // Each sends one order key's deliveries, and repeats each until it is acknowledged.
    let sender = |order_key: usize| {
        let (addresses, sent, is_over, path) = (
            addresses.clone(),
            sent.clone(),
            is_over.clone(),
            path.clone(),
        );
        async move {
            while !is_over.load(Relaxed) {
                let id = sent.add().to_string();
                append(&path, &format!("sent {id} {order_key}"));
                for receiver in order_key.. {
                    let address = addresses.lock().unwrap()[receiver % 2];
                    let request = with_header(delivery(&id, ""), ORDER_KEY, &order_key.to_string());
                    let answer = timeout(ms(500), send(address, request)).await;
                    sleep(ms(50)).await;
                    if answer.is_ok_and(|status| status == "200") {
                        break;
                    }
                }
            }
        }
    };
    let senders: JoinSet<_> = (0..ORDER_KEYS).map(sender).collect();

    let operator = tokio::spawn(operate(store.clone(), path.clone()));

    let mut random = fastrand::Rng::with_seed(21);
    for fault in ["kill", "freeze", "database", "freeze", "kill"] {
        let target = sent.get() + random.usize(50..100);
        eventually("more was sent", async || sent.get() >= target).await;
        let victim = random.usize(..2);
        let stalled = format!("stalled 0 {}", receivers[victim].child.id());
        match (fault, &mut backend.daemon) {
            ("freeze", _) => {
                signal(&receivers[victim].child, "STOP");
                sleep(ms(50)).await;
                append(&path, &stalled);
                sleep(LEASE + ms(500)).await;
                signal(&receivers[victim].child, "CONT");
            }
            ("database", Some(daemon)) => {
                daemon.crash();
                daemon.start();
            }
            _ => {
                let child = &mut receivers[victim].child;
                child.kill().and_then(|()| child.wait()).unwrap();
                append(&path, &stalled);
                receivers[victim] = start(&backend, "history");
                addresses.lock().unwrap()[victim] = receivers[victim].address;
            }
        }
    }
    is_over.store(true, Relaxed);
    timeout(LONG, senders.join_all()).await.unwrap();
    wait_for_states(&store, [0, 0, sent.get() as u64, 0]).await;

    operator.abort();

    let mut history = History::default();
    for line in fs::read_to_string(path).unwrap().lines() {
        history.add(event(line));
    }
    history.assert_nothing_is_lost();
}
