//! Which deliveries count as the same, in both modes.

use std::{convert::Infallible, sync::Arc, time::SystemTime};

use bytes::Bytes;
use http::{Request, request::Parts};
use http_body_util::Full;
use tower::{Layer, ServiceExt};
use tower_webhook::{
    Signer, Tenant, Verifier, VerifyWebhookLayer,
    dedupe::{DedupeLayer, DedupeStore},
    delivery::DeliveryKey,
    inbox::Inbox,
    scheme::Scheme,
    senders,
    store::SqlStore,
};

use crate::{
    fixture::{Backend, Counter, LONG, NAMESPACE, delivery, ms, states},
    support::{SECRET, with_header},
};

on_stores!([memory, sqlite, postgres, redis]: dedupe_tells_deliveries_apart);
on_stores!([sqlite, postgres]: the_inbox_tells_deliveries_apart);

enum Mode {
    Dedupe(Arc<dyn DedupeStore>),
    Inbox(Arc<SqlStore>),
}

/// One delivery. The tenant is `acme` and the namespace `test`, unless they are changed.
#[derive(Clone)]
struct Sent {
    scheme: Scheme,
    namespace: &'static str,
    tenant: &'static str,
    id: String,
    body: Vec<u8>,
    by_body: bool,
    forged: bool,
}

fn sent(scheme: Scheme, id: &str, body: impl Into<Vec<u8>>) -> Sent {
    Sent {
        scheme,
        namespace: NAMESPACE,
        tenant: "acme",
        id: id.to_owned(),
        body: body.into(),
        by_body: false,
        forged: false,
    }
}

impl Mode {
    /// Returns whether the delivery counted as new.
    async fn is_new(&self, sent: &Sent) -> bool {
        let signer = Signer::for_scheme(sent.scheme.clone(), [SECRET]).unwrap();
        let mut request: Request<Full<Bytes>> = Request::new(sent.body.clone().into());
        *request.headers_mut() = signer
            .sign(&sent.id, SystemTime::now(), &sent.body)
            .unwrap();
        if sent.forged {
            request = with_header(
                delivery(&sent.id, &sent.body),
                "webhook-signature",
                "v1,AAAA",
            );
        }
        let (tenant, by_body) = (Tenant::new(sent.tenant, [SECRET]), sent.by_body);
        let lookup = move |_: &Parts| std::future::ready(Ok::<_, Infallible>(Some(tenant.clone())));
        let verify =
            VerifyWebhookLayer::new(Verifier::per_tenant(sent.scheme.clone(), lookup).unwrap());
        let key_by = move |_: &Parts, body: &Bytes| by_body.then(|| body.clone());
        let (status, is_new) = match self {
            Self::Dedupe(store) => {
                let runs = Counter::default();
                let dedupe = DedupeLayer::new(store.clone(), sent.namespace)
                    .key_by(key_by)
                    .store_timeout(LONG);
                let response = verify
                    .layer(dedupe.layer(runs.handler(ms(0))))
                    .oneshot(request)
                    .await;
                (response.unwrap().status(), runs.get() == 1)
            }
            Self::Inbox(store) => {
                let before = states(store).await;
                let inbox = Inbox::new(store.clone(), sent.namespace)
                    .key_by(key_by)
                    .store_timeout(LONG);
                let response = verify.layer(inbox).oneshot(request).await;
                (response.unwrap().status(), states(store).await != before)
            }
        };
        assert_eq!(status, if sent.forged { 400 } else { 200 });
        is_new
    }

    async fn check(&self) {
        let standard = |id: &str, body: &[u8]| sent(Scheme::standard(), id, body);
        let github = |id, body| sent(senders::github(), id, body);
        let stripe =
            |id: &str, n| sent(senders::stripe(), "", format!(r#"{{"id":"{id}","n":{n}}}"#));
        let no_id = |body| sent(senders::dropbox(), "", body);
        let mut random = fastrand::Rng::with_seed(10);
        let huge: String = (0..300_000).map(|_| random.alphanumeric()).collect();
        for (case, sent, is_new) in [
            (
                "a bad signature",
                Sent {
                    forged: true,
                    ..standard("a", b"")
                },
                false,
            ),
            (
                "the id that it used, with an empty body",
                standard("a", b""),
                true,
            ),
            ("a signed id with another body", standard("a", b"x"), false),
            (
                "another namespace",
                Sent {
                    namespace: "other",
                    ..standard("a", b"")
                },
                true,
            ),
            (
                "another tenant",
                Sent {
                    tenant: "o'\0",
                    ..standard("a", b"")
                },
                true,
            ),
            (
                "the same text cut elsewhere",
                Sent {
                    namespace: "testa",
                    tenant: "cme",
                    ..standard("a", b"")
                },
                true,
            ),
            ("NUL and non-UTF-8", standard("b", b"\0\xff"), true),
            (
                "SQL as an id",
                standard("');DROP TABLE x;--{now}", b""),
                true,
            ),
            (
                "the longest id in a header",
                standard(&huge[..4096], b""),
                true,
            ),
            ("that again", standard(&huge[..4096], b""), false),
            ("an id in the body", stripe("evt\\u0000", 1), true),
            ("that id in another body", stripe("evt\\u0000", 2), false),
            ("a huge id in the body", stripe(&huge, 1), true),
            ("that again", stripe(&huge, 2), false),
            (
                "an old body replayed under a coming event's id",
                github("g", "old"),
                true,
            ),
            ("that event", github("g", "new"), true),
            ("its repeat", github("g", "new"), false),
            ("an equal event", github("h", "new"), true),
            ("no id", no_id("x"), true),
            ("no id again", no_id("x"), true),
            (
                "keyed by the body",
                Sent {
                    by_body: true,
                    ..github("i", "y")
                },
                true,
            ),
            (
                "that under a new id",
                Sent {
                    by_body: true,
                    ..github("j", "y")
                },
                false,
            ),
            (
                "an empty key",
                Sent {
                    by_body: true,
                    ..no_id("")
                },
                true,
            ),
            (
                "an empty key again",
                Sent {
                    by_body: true,
                    ..no_id("")
                },
                true,
            ),
        ] {
            assert_eq!(self.is_new(&sent).await, is_new, "{case}");
        }
    }
}

async fn dedupe_tells_deliveries_apart(backend: Backend) {
    let (_, store) = backend.dedupe().await;
    Mode::Dedupe(store.clone()).check().await;
    assert_eq!(
        store
            .forget(DeliveryKey::with_body(NAMESPACE, Some("acme"), "g", b"new"))
            .await,
        Ok(true)
    );
}

async fn the_inbox_tells_deliveries_apart(backend: Backend) {
    Mode::Inbox(backend.inbox().await.1).check().await;
}
