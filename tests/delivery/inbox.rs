//! What the inbox stores, and what an operator sees of it.

use std::time::SystemTime;

use futures_util::future::join_all;
use http::{HeaderName, HeaderValue};
use tokio::time::sleep;
use tower_webhook::inbox::{Due, Failure, Inbox, State};

use crate::{
    fixture::{Backend, LONG, NAMESPACE, answer, claim, delivery, ms, states},
    support::with_header,
};

on_stores!([sqlite, postgres]:
    a_delivery_comes_back_whole_but_for_its_credentials,
    one_bad_row_fails_alone,
    a_claim_of_large_bodies_is_bounded,
    an_operator_counts_lists_and_retries_across_namespaces,
);

async fn a_delivery_comes_back_whole_but_for_its_credentials(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let request = |id| {
        let mut request = delivery(id, b"private\0\xff");
        for name in [
            "authorization",
            "cookie",
            "x-api-key",
            "x-functions-key",
            "x-vercel-protection-bypass",
            "x-gitlab-token",
            "x-event-key",
        ] {
            request = with_header(request, name, "private");
        }
        request
            .headers_mut()
            .append("x-event-key", HeaderValue::from_bytes(b"a: \xff").unwrap());
        *request.uri_mut() = "/webhooks?code=a&private=1&token=b".parse().unwrap();
        request
    };
    let names = |job: &tower_webhook::inbox::Job| {
        let mut names: Vec<_> = job
            .delivery
            .headers
            .keys()
            .map(HeaderName::to_string)
            .collect();
        names.sort();
        names
    };
    assert_eq!(answer(&inbox, request("a")).await, "200");
    let job = claim(&*store, State::Pending, LONG).await.remove(0);
    assert_eq!(
        names(&job),
        ["webhook-id", "webhook-timestamp", "x-event-key"]
    );
    let values: Vec<_> = job
        .delivery
        .headers
        .get_all("x-event-key")
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    assert_eq!(values, [&b"private"[..], b"a: \xff"]);
    assert_eq!(job.delivery.body, b"private\0\xff"[..]);
    assert_eq!(job.delivery.path_and_query, "/webhooks?private=1");
    assert!(
        SystemTime::now()
            .duration_since(job.delivery.timestamp.unwrap())
            .unwrap()
            < LONG
    );
    assert!(!format!("{job:?} {inbox:?}").contains("private"));

    let inbox =
        inbox.keep_headers(["authorization", "x-gitlab-token"].map(HeaderName::from_static));
    assert_eq!(answer(&inbox, request("b")).await, "200");
    assert_eq!(
        names(&claim(&*store, State::Pending, LONG).await[0]),
        ["x-gitlab-token"]
    );
}

async fn one_bad_row_fails_alone(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    backend
        .sql(match backend.kind() {
            "sqlite" => {
                "CREATE TRIGGER bad BEFORE INSERT ON tower_webhook_inbox WHEN length(new.body) = 3
                 BEGIN SELECT raise(ABORT, 'bad'); END"
            }
            _ => "ALTER TABLE tower_webhook_inbox ADD CHECK (length(body) <> 3)",
        })
        .await;
    // Each id comes twice, so a batch also holds duplicates.
    let sent = (0..100).map(|n| (n / 2, if n / 2 == 20 { "bad" } else { "good" }));
    let answers =
        join_all(sent.map(|(id, body)| answer(&inbox, delivery(&id.to_string(), body)))).await;
    for (n, answer) in answers.iter().enumerate() {
        assert_eq!(
            answer,
            if n / 2 == 20 {
                "503 store_unavailable"
            } else {
                "200"
            },
            "{n}"
        );
    }
    assert_eq!(states(&*store).await, [49, 0, 0, 0]);
}

async fn a_claim_of_large_bodies_is_bounded(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let body = vec![b'x'; 1024 * 1024];
    let ids = 0..10;
    join_all(ids.map(|id| answer(&inbox, delivery(&id.to_string(), &body)))).await;
    for expected in [8, 2, 0] {
        assert_eq!(claim(&*store, State::Pending, LONG).await.len(), expected);
    }
}

async fn an_operator_counts_lists_and_retries_across_namespaces(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let other = Inbox::new(store.clone(), "other").store_timeout(LONG);
    for (inbox, id) in [(&inbox, "a"), (&inbox, "b"), (&other, "c")] {
        answer(inbox, delivery(id, "")).await;
        sleep(ms(20)).await;
    }
    let counts = store.counts().await.unwrap();
    assert_eq!(
        counts
            .iter()
            .map(|c| (&*c.namespace, c.pending))
            .collect::<Vec<_>>(),
        [("other", 1), (NAMESPACE, 2)]
    );
    assert!((ms(59)..LONG).contains(&counts[1].backlog_age.unwrap()));

    for (namespace, expected) in [(NAMESPACE, 2), ("other", 1)] {
        let due = Due {
            namespace,
            state: State::Pending,
            attempts: 0..=0,
            limit: 10,
        };
        let jobs = store.claim(&due, LONG).await.unwrap();
        assert_eq!(jobs.len(), expected);
        for job in jobs {
            store
                .fail(
                    job.claim,
                    Failure {
                        error: "private",
                        attempts: 1,
                        retry_after: None,
                    },
                )
                .await
                .unwrap();
        }
    }
    assert_eq!(store.counts().await.unwrap()[1].backlog_age, None);
    let ids = async |namespace, limit| {
        let dead = store.list(namespace, State::Dead, limit).await.unwrap();
        assert!(!format!("{dead:?}").contains("private"));
        dead.into_iter()
            .filter_map(|dead| dead.id)
            .collect::<String>()
    };
    assert_eq!(
        [
            ids(None, usize::MAX).await,
            ids(None, 1).await,
            ids(Some("other"), 9).await
        ],
        ["abc", "a", "c"]
    );

    let first = store.list(None, State::Dead, 1).await.unwrap().remove(0);
    assert_eq!(
        store.remove(first.key.to_string().parse().unwrap()).await,
        Ok(true)
    );
    assert_eq!(store.retry(first.key).await, Ok(false));
    assert_eq!(store.retry_all(Some("other")).await, Ok(1));
    assert_eq!(store.retry_all(None).await, Ok(1));
    assert_eq!(states(&*store).await, [2, 0, 0, 0]);
    assert_eq!(claim(&*store, State::Pending, LONG).await[0].attempt, 1);
}
