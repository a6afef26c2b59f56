//! The stores' side of a lease.

use tokio::time::sleep;
use tower_webhook::{
    dedupe::ClaimOutcome::{Done, Granted, Running},
    delivery::{Claim, DeliveryKey},
    inbox::{Failure, State},
};

use crate::fixture::{Backend, LONG, NAMESPACE, answer, claim, delivery, ms, states};

on_stores!([memory, sqlite, postgres, redis]: dedupe_refuses_an_owner_past_its_lease);
on_stores!([sqlite, postgres]: the_inbox_refuses_an_owner_past_its_lease);

async fn dedupe_refuses_an_owner_past_its_lease(backend: Backend) {
    let (_, store) = backend.dedupe().await;
    let key = DeliveryKey::new(NAMESPACE, None, "a");
    let [old, new, third] = [1, 2, 3].map(|byte| Claim {
        key,
        token: [byte; 16],
    });
    let refuses = async |claim| {
        assert_eq!(store.renew(claim, LONG).await, Ok(false));
        assert_eq!(store.complete(claim, LONG).await, Ok(false));
        assert_eq!(store.release(claim).await, Ok(false));
    };
    assert_eq!(store.claim(old, ms(20)).await, Ok(Granted));
    sleep(ms(30)).await;
    refuses(old).await;

    assert_eq!(store.claim(new, LONG).await, Ok(Granted));
    refuses(old).await;
    assert_eq!(store.forget(key).await, Ok(false));
    assert_eq!(store.claim(third, LONG).await, Ok(Running));
    assert_eq!(store.renew(new, LONG).await, Ok(true));
    assert_eq!(store.complete(new, LONG).await, Ok(true));
    refuses(new).await;
    assert_eq!(store.claim(third, LONG).await, Ok(Done));
}

async fn the_inbox_refuses_an_owner_past_its_lease(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let failure = Failure {
        error: "",
        attempts: 1,
        retry_after: None,
    };
    let refuses = async |claim| {
        assert_eq!(store.renew(claim, LONG).await, Ok(false));
        assert_eq!(store.complete(&[claim]).await, Ok(0));
        assert_eq!(store.fail(claim, failure).await, Ok(false));
    };
    answer(&inbox, delivery("a", "")).await;
    let old = claim(&*store, State::Pending, ms(20)).await.remove(0);
    sleep(ms(30)).await;
    refuses(old.claim).await;

    let new = claim(&*store, State::Running, LONG).await.remove(0);
    assert_eq!((old.attempt, new.attempt), (1, 2));
    refuses(old.claim).await;
    assert!(claim(&*store, State::Running, LONG).await.is_empty());
    assert_eq!(store.remove(new.claim.key).await, Ok(false));
    assert_eq!(store.complete(&[new.claim]).await, Ok(1));
    // A handler may go on after it has committed, and may then fail.
    assert_eq!(store.renew(new.claim, LONG).await, Ok(true));
    assert_eq!(store.fail(new.claim, failure).await, Ok(false));
    assert!(claim(&*store, State::Done, LONG).await.is_empty());
    assert_eq!(states(&*store).await, [0, 0, 1, 0]);
}
