//! What stands between a receiver and its store: PgBouncer, and TLS.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
    process::Command,
    sync::Arc,
};

use futures_util::future::join_all;
use tower::Layer;
use tower_webhook::{
    dedupe::DedupeLayer,
    inbox::{Job, Worker},
    store::{RedisStore, SqlStore, StoreErrorKind},
};

use crate::fixture::{
    Backend, Counter, LONG, NAMESPACE, Running, answer,
    backend::{Application, open_dedupe, open_inbox},
    daemon::Daemon,
    delivery, ms, wait_for_states,
};

/// Takes 200 deliveries through dedupe, the inbox and a handler's transaction.
async fn assert_works(url: &str, application_url: &str) {
    let dedupe = open_dedupe(url)
        .await
        .0
        .layer(Counter::default().handler(ms(0)));
    let ((inbox, store), application) = (
        open_inbox(url).await,
        Application::connect(application_url).await,
    );
    let inbox = inbox.order_by(|_, body| Some(body.clone()));
    let used = application.clone();
    let _worker = Running::start(Worker::new(&inbox, move |job: Job| {
        let application = used.clone();
        async move { application.transact(&job, true).await }
    }));
    let send = async |n: usize| {
        let request = || delivery(&n.to_string(), (n % 50).to_string());
        [
            answer(&dedupe, request()).await,
            answer(&inbox, request()).await,
        ]
    };
    for answers in join_all((0..200).map(send)).await {
        assert_eq!(answers, ["200 handled", "200"]);
    }
    wait_for_states(&store, [0, 0, 200, 0]).await;
    assert_eq!(application.effects().await.len(), 200);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and `.ci/pgbouncer target/pgbouncer`"]
async fn a_current_pgbouncer_works_and_an_old_one_is_named() {
    let backend = Backend::postgres();
    backend.sql(Application::CREATE_EFFECTS).await;
    for options in ["", "?statement-cache-capacity=0"] {
        let old = Daemon::pgbouncer("1.18", &backend.url);
        let error = SqlStore::connect(&format!("{}{options}", old.url))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
        assert!(
            error.to_string().contains("PgBouncer 1.21 or later"),
            "{error}"
        );
    }
    let current = Daemon::pgbouncer("1.24", &backend.url);
    assert_works(
        &format!("{}?statement-cache-capacity=0", current.url),
        &current.url,
    )
    .await;
}

/// Writes `ca.crt`, and `server.crt` and `server.key` for 127.0.0.1, owned by the folder's owner.
fn write_certificates(folder: &Path) {
    for arguments in [
        "-subj /CN=ca -keyout ca.key -out ca.crt",
        "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    ] {
        let common = "req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
        let arguments = common.split(' ').chain(arguments.split_whitespace());
        let made = Command::new("openssl")
            .args(arguments)
            .current_dir(folder)
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    chown(
        folder.join("server.key"),
        Some(folder.metadata().unwrap().uid()),
        None,
    )
    .unwrap();
}

// The command line's feature is the one that gives sqlx TLS.
#[cfg(feature = "cli")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn postgres_over_tls() {
    let mut authority = std::path::PathBuf::new();
    let server = Daemon::postgres_with(|data, command| {
        write_certificates(data);
        fs::write(
            data.join("pg_hba.conf"),
            "hostssl all all 127.0.0.1/32 trust",
        )
        .unwrap();
        command.args(["-c", "ssl=on"]);
        authority = data.join("ca.crt");
    });
    assert!(
        SqlStore::connect(&format!("{}?sslmode=verify-full", server.url))
            .await
            .is_err()
    );
    let mut backend = Backend::on(server);
    backend.url += &format!("?sslmode=verify-full&sslrootcert={}", authority.display());
    backend.sql(Application::CREATE_EFFECTS).await;
    assert_works(&backend.url, &backend.url).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_over_tls() {
    // The tests' build has two providers, so rustls cannot pick one.
    #[allow(deprecated, reason = "the other provider is slow to build")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let folder = tempfile::tempdir().unwrap();
    write_certificates(folder.path());
    let server = Daemon::redis_with(&format!(
        "port 0\ntls-port PORT\ntls-auth-clients no\ntls-cert-file {0}/server.crt\ntls-key-file {0}/server.key",
        folder.path().display()
    ));
    let url = server.url.replace("redis:", "rediss:");
    assert!(
        RedisStore::connect(&url)
            .await
            .unwrap_err()
            .to_string()
            .contains("certificate")
    );
    let root_cert = fs::read(folder.path().join("ca.crt")).ok();
    let client = redis::Client::build_with_tls(
        url,
        redis::TlsCertificates {
            client_tls: None,
            root_cert,
        },
    );
    let store = Arc::new(RedisStore::with_client(client.unwrap()).await.unwrap());
    let service = DedupeLayer::new(store, NAMESPACE)
        .store_timeout(LONG)
        .layer(Counter::default().handler(ms(0)));
    for expected in ["200 handled", "200"] {
        assert_eq!(answer(&service, delivery("a", "")).await, expected);
    }
}
