//! Completion in the handler's own transaction.

use tokio::time::sleep;
use tower_webhook::inbox::{Job, State, Worker};

use crate::fixture::{
    Backend, LONG, Running, answer, backend::Application, claim, delivery, ms, states,
    wait_for_states,
};

on_stores!([sqlite, postgres]: only_one_transaction_has_an_effect);

async fn only_one_transaction_has_an_effect(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    let application = Application::connect(&backend.url).await;
    answer(&inbox, delivery("a", "")).await;

    let late = claim(&*store, State::Pending, ms(20)).await.remove(0);
    sleep(ms(30)).await;
    assert!(application.transact(&late, true).await.is_err());
    let owner = claim(&*store, State::Running, LONG).await.remove(0);
    assert!(application.transact(&late, true).await.is_err());
    assert!(application.transact(&owner, false).await.is_err());
    assert!(application.effects().await.is_empty());
    application.transact(&owner, true).await.unwrap();
    assert!(application.transact(&owner, true).await.is_err());
    assert_eq!(application.effects().await, ["a"]);

    // A rollback first, and then a failure after the commit.
    answer(&inbox, delivery("b", "")).await;
    let used = application.clone();
    let worker = Worker::new(&inbox, move |job: Job| {
        let application = used.clone();
        async move {
            application.transact(&job, job.attempt > 1).await?;
            Err("too late to matter".into())
        }
    });
    let worker = Running::start(worker.backoff(ms(1), ms(1)));
    wait_for_states(&*store, [0, 0, 2, 0]).await;
    worker.stop().await;
    assert_eq!(states(&*store).await, [0, 0, 2, 0]);
    assert_eq!(application.effects().await, ["a", "b"]);
}
