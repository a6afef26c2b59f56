//! The stores' side of a lease: a claim holds until another takes its delivery, and no longer.

use tokio::time::sleep;
use tower_webhook::{
    dedupe::ClaimOutcome::{Done, Granted, Running},
    delivery::{Claim, DeliveryKey},
    inbox::{
        InboxStore,
        backend::{
            ClaimRequest, NextState,
            UpdateStatus::{Applied, Deferred, Lost},
        },
    },
};

use crate::fixture::{
    Backend, DEAD, DONE, LONG, NAMESPACE, claim, enqueue, id_of, ms, states, update,
};

on_stores!([memory, sqlite, postgres, redis]: dedupe_fences_out_a_claim_that_was_taken_over);
on_stores!([sqlite, postgres]: the_inbox_fences_out_a_claim_that_was_taken_over, concurrent_claims_share_nothing, a_claim_stays_in_its_namespace);
on_stores!([postgres]: a_locked_row_holds_up_no_other);

async fn dedupe_fences_out_a_claim_that_was_taken_over(backend: Backend) {
    let (_, store) = backend.dedupe().await;
    let claims =
        |id| [1, 2, 3].map(|byte| Claim::new(DeliveryKey::new(NAMESPACE, None, id), [byte; 16]));
    let refuses = async |claim| {
        assert_eq!(store.renew(claim, LONG).await, Ok(false));
        assert_eq!(store.complete(claim, LONG).await, Ok(false));
        assert_eq!(store.release(claim).await, Ok(false));
    };
    let ([old, new, third], [late, other, _]) = (claims("a"), claims("b"));
    for claim in [old, late] {
        assert_eq!(store.claim(claim, ms(20)).await, Ok(Granted));
    }
    sleep(ms(30)).await;
    assert_eq!(store.complete(late, LONG).await, Ok(true));
    assert_eq!(store.claim(other, LONG).await, Ok(Done));

    assert_eq!(store.claim(new, LONG).await, Ok(Granted));
    refuses(old).await;
    assert_eq!(store.forget(new.key).await, Ok(false));
    assert_eq!(store.claim(third, LONG).await, Ok(Running));
    assert_eq!(store.renew(new, LONG).await, Ok(true));
    assert_eq!(store.complete(new, LONG).await, Ok(true));
    refuses(new).await;
    assert_eq!(store.claim(third, LONG).await, Ok(Done));
}

async fn the_inbox_fences_out_a_claim_that_was_taken_over(backend: Backend) {
    let (_, store) = backend.inbox().await;
    let refuses = async |claim| {
        let kept = NextState::Done { keep_content: LONG };
        for next in [
            NextState::Renew,
            NextState::Start,
            NextState::Retry(ms(0)),
            DONE,
            kept,
            DEAD,
        ] {
            assert_eq!(update(&store, &[claim], next).await, [Lost]);
        }
        assert!(store.read_body(claim).await.is_err());
    };
    enqueue(
        &store,
        ["taken over", "renewed late", "completed late", "still held"],
        |_| {},
    )
    .await;
    let first = claim(&store, ms(20)).await;
    let [old, renewed, completed, held] = [0, 1, 2, 3].map(|n| first[n].claim);
    sleep(ms(30)).await;
    assert_eq!(
        update(&store, &[renewed], NextState::Renew).await,
        [Applied]
    );
    assert_eq!(update(&store, &[completed], DONE).await, [Applied]);

    let mut request = ClaimRequest::new(NAMESPACE, 10, LONG);
    request.held = vec![held];
    let taken = store.claim(&request).await.unwrap();
    let summary: Vec<_> = taken
        .iter()
        .map(|new| (new.job.claim.key, new.job.attempt, new.crashes))
        .collect();
    assert_eq!(summary, [(old.key, 1, 1)]);
    refuses(old).await;
    assert!(store.claim(&request).await.unwrap().is_empty());
    assert_eq!(
        (store.remove(old.key).await, store.skip(old.key).await),
        (Ok(0), Ok(0))
    );
    // Another claim's token in the same call must not vouch for the old one.
    assert_eq!(
        update(&store, &[old, renewed, held], DONE).await,
        [Lost, Applied, Applied]
    );
    assert_eq!(update(&store, &[taken[0].job.claim], DONE).await, [Applied]);
    refuses(taken[0].job.claim).await;
    assert_eq!(states(&store).await, [0, 0, 4, 0]);
}

async fn concurrent_claims_share_nothing(backend: Backend) {
    enqueue(&backend.inbox().await.1, 0..1500, |delivery| {
        delivery.tenant = Some((delivery.key.0[0] % 40).to_string());
    })
    .await;
    let claim_all = async || {
        let (store, mut keys) = (backend.inbox().await.1, Vec::new());
        while let jobs = claim(&store, LONG).await
            && !jobs.is_empty()
        {
            keys.extend(jobs.into_iter().map(|job| job.claim.key));
        }
        keys
    };
    let mut keys = futures_util::future::join_all([(); 4].map(|()| claim_all()))
        .await
        .concat();
    assert_eq!(keys.len(), 1500);
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 1500);
}

async fn a_claim_stays_in_its_namespace(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, ["theirs"], |it| it.namespace = "other".into()).await;
    enqueue(&store, ["ours"], |_| {}).await;
    let ids: Vec<_> = claim(&store, LONG).await.iter().map(id_of).collect();
    assert_eq!(ids, ["ours"]);
}

/// A handler's transaction locks its delivery's row until it commits.
async fn a_locked_row_holds_up_no_other(backend: Backend) {
    let (_, store) = backend.inbox().await;
    enqueue(&store, ["locked", "renewed", "expired"], |_| {}).await;
    let claims: Vec<_> = claim(&store, ms(0))
        .await
        .iter()
        .map(|job| job.claim)
        .collect();
    let lock = "BEGIN; SELECT FROM tower_webhook_deliveries ORDER BY seq LIMIT 1 FOR UPDATE";
    let _transaction = backend.sql(lock).await;
    assert_eq!(
        update(&store, &claims[..2], NextState::Renew).await,
        [Deferred, Applied]
    );
    assert_eq!(update(&store, &claims[..1], DONE).await, [Deferred]);
    let ids: Vec<_> = claim(&store, LONG).await.iter().map(id_of).collect();
    assert_eq!(ids, ["expired"]);
}
