//! `inbox`, on a SQLite file that a real inbox and worker have used.

use std::sync::Arc;

use tower::{Layer, ServiceExt};
use tower_webhook::{
    delivery::DeliveryKey,
    inbox::{Inbox, Job, JobError, Worker},
    store::SqlStore,
};

use crate::{harness::cli, support::*};

/// Leaves one dead delivery in each of `forms` and `shop`, and a pending one in `idle`.
async fn fill(url: &str) {
    let store = Arc::new(SqlStore::connect(url).await.unwrap());
    for namespace in ["forms", "shop", "idle"] {
        let inbox = Inbox::new(store.clone(), namespace);
        let mut request = signed("{}");
        *request.headers_mut() = signer()
            .sign("msg\t\u{202e}1", std::time::SystemTime::now(), "{}")
            .unwrap();
        assert_eq!(
            layer()
                .layer(inbox.clone())
                .oneshot(request)
                .await
                .unwrap()
                .status(),
            200
        );
        if namespace != "idle" {
            let worker = Worker::new(&inbox, |_: Job| async {
                Err(JobError::permanent("no such form"))
            });
            worker.run_until_idle().await;
        }
    }
}

#[tokio::test]
async fn it_counts_lists_and_retries() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("inbox.db").display());
    let inbox = |arguments: &str| cli(&format!("inbox {arguments}")).env("DATABASE_URL", &url);
    inbox("").exits(2).says("DATABASE_URL");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    fill(&url).await;
    let [forms, shop] = ["forms", "shop"]
        .map(|namespace| DeliveryKey::new(namespace, None, "msg\t\u{202e}1").to_string());
    inbox("")
        .exits(0)
        .says("forms: 0 pending, 0 running, 0 done, 1 dead\n")
        .says("idle: 1 pending, 0 running, 0 done, 0 dead; the backlog is ");
    inbox("dead")
        .exits(0)
        .says(&forms)
        .says(&shop)
        .says("  error: no such form")
        .says(r"  id: msg\t\u{202e}1")
        .omits("more");
    inbox("dead --namespace shop")
        .exits(0)
        .says(&shop)
        .omits(&forms);
    inbox("dead --limit 1").exits(0).says("raise --limit");

    inbox("retry").exits(2);
    inbox("dead --namespace typo")
        .exits(2)
        .says("no delivery has that namespace");
    inbox("retry msg_1").exits(2).says("key");
    inbox("retry --all --namespace idle")
        .exits(0)
        .says("pending again: 0");
    inbox(&format!("retry {forms}")).exits(0);
    inbox(&format!("retry {forms}"))
        .exits(1)
        .says("no such dead delivery");
    inbox("retry --all").exits(0).says("pending again: 1");
    inbox("counts")
        .exits(0)
        .says("forms: 1 pending")
        .says("shop: 1 pending");
    inbox("dead").exits(0).says("no dead deliveries");
}

#[test]
fn a_missing_or_bad_url_is_named_and_not_repeated() {
    let mut unset = cli("inbox");
    unset.0.env_remove("DATABASE_URL");
    unset.exits(2).says("set DATABASE_URL");
    cli("inbox")
        .env("DATABASE_URL", "mysql://me:hunter2@127.0.0.1/db")
        .exits(2)
        .says("sqlite://")
        .omits("hunter2");
}
