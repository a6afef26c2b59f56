//! What the inbox stores, and what it leaves out.

use std::{os::unix::fs::MetadataExt, process::Command, time::SystemTime};

use futures_util::future::join_all;
use http::{HeaderName, HeaderValue};
use tower_webhook::inbox::{Filter, Job, JobError, Worker, is_credential};

use crate::{
    fixture::{Backend, LONG, answer, backend::Application, claim, delivery, id_of, states},
    support::with_header,
};

on_stores!([sqlite, postgres]: a_delivery_comes_back_whole_but_for_its_credentials, one_bad_row_fails_alone);
on_stores!([postgres]: a_batch_that_fails_as_a_whole_is_not_split);

async fn a_delivery_comes_back_whole_but_for_its_credentials(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    let request = |id| {
        let mut request = delivery(id, b"private\0\xff");
        for name in [
            "authorization",
            "cookie",
            "referer",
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
        *request.uri_mut() = "/webhooks?code=DE&key=PROJ&Token=b&client%5Fsecret=c&private"
            .parse()
            .unwrap();
        with_header(request, "x-some-proxy", "/webhooks?code=DE&Token=b")
    };
    let names = |job: &Job| {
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
    let job = claim(&store, LONG).await.remove(0);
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
    assert_eq!(
        job.delivery.path_and_query,
        "/webhooks?code=DE&key=PROJ&private"
    );
    assert!(
        SystemTime::now()
            .duration_since(job.delivery.timestamp.unwrap())
            .unwrap()
            < LONG
    );
    assert!(!format!("{job:?} {inbox:?}").contains("private"));

    assert!(job.delivery.received_at.elapsed().unwrap() < LONG);

    let inbox = inbox.redact(|name| name == "code" || name.starts_with("webhook"));
    assert_eq!(answer(&inbox, request("own rule")).await, "200");
    let job = claim(&store, LONG).await.remove(0);
    assert_eq!(
        job.delivery.path_and_query,
        "/webhooks?key=PROJ&Token=b&client%5Fsecret=c&private"
    );
    assert_eq!(
        names(&job).join(" "),
        "referer x-api-key x-event-key x-functions-key x-gitlab-token x-vercel-protection-bypass"
    );

    let inbox =
        inbox.keep_headers(["authorization", "x-gitlab-token"].map(HeaderName::from_static));
    assert_eq!(answer(&inbox, request("b")).await, "200");
    assert_eq!(names(&claim(&store, LONG).await[0]), ["x-gitlab-token"]);
}

async fn one_bad_row_fails_alone(backend: Backend) {
    let (inbox, store) = backend.inbox().await;
    backend
        .sql(match backend.kind() {
            "sqlite" => {
                "CREATE TRIGGER bad BEFORE INSERT ON tower_webhook_requests WHEN length(new.body) = 3
                 BEGIN SELECT raise(ABORT, 'bad'); END"
            }
            _ => "ALTER TABLE tower_webhook_requests ADD CHECK (length(body) <> 3)",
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
    assert_eq!(states(&store).await, [49, 0, 0, 0]);
}

async fn a_batch_that_fails_as_a_whole_is_not_split(backend: Backend) {
    let (inbox, _) = backend.inbox().await;
    // A sequence is not rolled back, so it counts the statements.
    backend
        .sql(
            "CREATE SEQUENCE tries;
             CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
               AS $$BEGIN PERFORM nextval('tries'), pg_sleep(0.3); RAISE disk_full; END$$;
             CREATE TRIGGER no_room BEFORE INSERT ON tower_webhook_keys EXECUTE FUNCTION no_room()",
        )
        .await;
    let answers = join_all((0..64).map(|id| answer(&inbox, delivery(&id.to_string(), "")))).await;
    assert_eq!(answers, ["503 store_unavailable"; 64]);
    let tries = Application::connect(&backend.url)
        .await
        .texts("SELECT last_value::text FROM tries")
        .await;
    assert!(tries[0].parse::<u32>().unwrap() < 10, "{tries:?}");
}

#[test]
fn one_rule_reads_the_words_of_a_name() {
    let credentials = "token Token TOKEN access_token accessToken accesstoken access-tokens client_secret clientSecret
        X-Amz-Signature X-Amz-Credential x-amz-security-token sig api_key apiKey APIKey apikey x-api-key
        x-functions-key ocp-apim-subscription-key password user[password] pwd x-hub-signature-256 auth x-auth-user
        x-shopify-hmac-sha256 verif-hash cf-access-jwt-assertion x-amzn-oidc-data x-vercel-protection-bypass
        referer x-envoy-original-path x-original-url x-forwarded-uri X-Rewrite-URL token2";
    let data = "code key hash id state author authority signal design passenger keyword country_code project_key
        x-event-key idempotency-key x-github-event content-type x-request-id traceparent url path session_id
        monkey AccountSid é _";
    for (names, expected) in [(credentials, true), (data, false)] {
        for name in names.split_whitespace() {
            assert_eq!(is_credential(name), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn erased_content_is_in_none_of_sqlites_files_and_only_the_owner_reads_them() {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    backend.sql(Application::CREATE_EFFECTS).await;
    let files = ["store.db", "store.db-wal", "store.db-shm"].map(|name| backend.file(name));
    // Another process reads them, since closing a file here would drop SQLite's locks on it.
    let any_holds = |text| {
        Command::new("grep")
            .args(["-q", text])
            .args(&files)
            .status()
            .unwrap()
            .success()
    };
    for (id, repeats) in [
        ("plain", 1),
        ("plain, on many pages", 50_000),
        ("committed", 1),
        ("committed too", 9000),
    ] {
        assert_eq!(
            answer(&inbox, delivery(id, "card number ".repeat(repeats))).await,
            "200"
        );
    }
    assert_eq!(
        answer(&inbox, delivery("dead", "passport number")).await,
        "200"
    );
    assert!(any_holds("card number") && any_holds("passport number"));

    let application = Application::connect(&backend.url).await;
    let worker = || {
        let application = application.clone();
        Worker::new(&inbox, move |job: Job| {
            let application = application.clone();
            async move {
                match id_of(&job) {
                    id if id.starts_with("committed") => application.transact(&job, true).await,
                    id if id == "dead" => Err(JobError::permanent("hopeless")),
                    _ => Ok(()),
                }
            }
        })
    };
    worker().run_until_idle().await;
    assert_eq!(states(&store).await, [0, 0, 4, 1]);
    assert!(!any_holds("card number") && any_holds("passport number"));
    assert_eq!(store.remove(Filter::default()).await, Ok(5));
    assert!(!any_holds("passport number"));
    assert_eq!(
        files.map(|file| file.metadata().unwrap().mode() & 0o777),
        [0o600; 3]
    );
}

#[tokio::test]
async fn a_delivery_names_its_scheme_and_keeps_a_signed_query_whole() {
    use tower::{Layer, ServiceExt};
    use tower_webhook::{VerifyWebhookLayer, senders};

    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    for (scheme, kept) in [
        (senders::twilio(), "/?token=t&code=DE"),
        (senders::github(), "/?code=DE"),
    ] {
        let name = scheme.id().to_owned();
        let (signer, verifier) = crate::support::presets::ends_of(scheme);
        let request = http::Request::post("/?token=t&code=DE")
            .body(String::new())
            .unwrap();
        let request = signer
            .sign_delivery(request, &name, SystemTime::now())
            .unwrap();
        let response = VerifyWebhookLayer::new(verifier)
            .layer(inbox.clone())
            .oneshot(request.map(axum::body::Body::from))
            .await;
        assert!(response.unwrap().status().is_success());
        let stored = claim(&store, LONG).await.remove(0).delivery;
        assert_eq!((stored.scheme, &*stored.path_and_query), (Some(name), kept));
    }
}
