use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use http::{Request, Response};
use tower_webhook::{
    Key, Rejection, Signer, Tenant, Verifier, VerifyWebhookLayer,
    scheme::{EventKey, Scheme},
};

use crate::support::*;

/// A layer, and the count of its lookups.
fn tenants() -> (VerifyWebhookLayer, Arc<AtomicUsize>) {
    let lookups = Arc::new(AtomicUsize::new(0));
    let count = lookups.clone();
    let verifier = Verifier::per_tenant(Scheme::standard(), move |request| {
        count.fetch_add(1, Relaxed);
        let name = request.uri.path()[1..].to_owned();
        async move {
            tokio::task::yield_now().await;
            match &*name {
                "a" => Ok(Some(Tenant::new(name, [SECRET]))),
                "b" => Ok(Some(Tenant::new(name, [OTHER_SECRET]))),
                "misconfigured" => Ok(Some(Tenant::new(name, [""]))),
                "down" => Err(format!("connection\nrefused{:999}", "")),
                "hung" => std::future::pending().await,
                _ => Ok(None),
            }
        }
    });
    (VerifyWebhookLayer::new(verifier.unwrap()), lookups)
}

fn as_seen(response: &Response<Bytes>) -> String {
    format!(
        "{:?}",
        (response.status(), response.headers(), response.body())
    )
}

#[tokio::test]
async fn each_tenant_has_only_its_own_keys() {
    let (layer, lookups) = tenants();
    for (secret, own, other) in [(SECRET, "a", "b"), (OTHER_SECRET, "b", "a")] {
        let to = |tenant| {
            signed_by(
                &Signer::new(secret).unwrap(),
                &format!("/{tenant}"),
                vec![0; 600_000],
            )
        };
        assert_eq!(
            handled(&send(&layer, to(own)).await).unwrap().tenant(),
            Some(own)
        );
        assert_eq!(
            status_and_text(&send(&layer, to(other)).await),
            (400, "no_matching_signature")
        );
    }
    assert_eq!(lookups.load(Relaxed), 4);
}

#[tokio::test]
async fn an_unknown_tenant_looks_like_a_wrong_signature() {
    let (layer, _) = tenants();
    let layer = layer.max_body_size(10);

    let forger = Signer::new(Key::raw("forged")).unwrap();
    let probes: [&dyn Fn(&str) -> Request<_>; 4] = [
        &|path| signed_by(&forger, path, "{}"),
        &|path| signed_by(&forger, path, "far too long"),
        &|path| with_header(signed_by(&forger, path, "{}"), "webhook-challenge", "x"),
        &|path| {
            with_header(
                Request::post(path).body(Default::default()).unwrap(),
                "webhook-challenge",
                "x",
            )
        },
    ];
    for probe in probes {
        let unknown = send(&layer, probe("/nobody")).await;
        assert!(unknown.status().is_client_error());
        assert_eq!(as_seen(&unknown), as_seen(&send(&layer, probe("/a")).await));
    }
    assert_eq!(
        send(
            &layer,
            with_header(signed_by(&signer(), "/a", ""), "webhook-challenge", "x")
        )
        .await
        .status(),
        204
    );
}

#[tokio::test]
async fn junk_costs_no_lookup() {
    let (layer, lookups) = tenants();
    let layer = layer.max_body_size(10);
    for request in [
        Request::default(),
        with_header(signed(""), "webhook-timestamp", "1"),
        signed("far too long"),
    ] {
        assert!(send(&layer, request).await.status().is_client_error());
    }
    assert_eq!(lookups.load(Relaxed), 0);
}

#[tokio::test]
async fn a_lookup_that_fails_asks_for_a_retry() {
    let layer = tenants().0.deadline(std::time::Duration::from_millis(500));
    for (path, cause) in [
        ("/down", r"connection\nrefused"),
        ("/misconfigured", "the key is empty"),
        ("/misconfigured", "(tenant misconfigured)"),
        ("/hung", "deadline"),
    ] {
        let response = send(&layer, signed_by(&signer(), path, "")).await;
        assert_eq!(status_and_text(&response), (503, "key_lookup_failed"));
        assert!(!response.headers().contains_key("retry-after"));
        let logged = response
            .extensions()
            .get::<Rejection>()
            .unwrap()
            .to_string();
        assert!(logged.contains(cause) && logged.len() < 400, "{logged}");
    }
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn every_preset_takes_tenants() {
    for scheme in tower_webhook::senders::all().map(presets::configured) {
        let (signing, verifying) = presets::keys_for(&scheme);
        let signer = Signer::for_scheme(scheme.clone(), [signing]).unwrap();
        let verifier = Verifier::per_tenant(scheme, move |request| {
            let tenant =
                (request.uri.path() == "/a").then(|| Tenant::new("a", [verifying.clone()]));
            std::future::ready(Ok::<_, String>(tenant))
        });
        let (layer, body) = (
            VerifyWebhookLayer::new(verifier.unwrap()),
            presets::event(std::time::SystemTime::now(), ""),
        );
        assert_eq!(
            handled(&send(&layer, signed_by(&signer, "/a", &body)).await)
                .unwrap()
                .tenant(),
            Some("a")
        );
        assert!(
            send(&layer, signed_by(&signer, "/b", &body))
                .await
                .status()
                .is_client_error()
        );
    }
}

#[tokio::test]
async fn a_cached_tenant_serves_each_verifier_under_its_own_scheme() {
    let tenant = Tenant::new("a", [SECRET]);
    for event_key in [EventKey::Id, EventKey::Body] {
        let (scheme, tenant) = (Scheme::standard().event_key(event_key), tenant.clone());
        let verifier = Verifier::per_tenant(scheme, move |_| {
            std::future::ready(Ok::<_, String>(Some(tenant.clone())))
        });
        let layer = VerifyWebhookLayer::new(verifier.unwrap());
        for _ in ["prepared", "cached"] {
            let response = send(&layer, signed("{}")).await;
            assert_eq!(handled(&response).unwrap().event_key(), event_key);
        }
    }
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn tenants_bring_their_own_schemes_and_a_stranger_cannot_tell() {
    use tower_webhook::senders::{github, shopify, slack, square, stripe};

    let listed = [
        stripe(),
        github(),
        shopify(),
        square().public_url("https://unused.example"),
    ];
    let own_url = || square().public_url("https://d.example/hook");
    let verifier = Verifier::per_tenant_among(listed, move |request| {
        let tenant = Tenant::new(&request.uri.path()[1..], ["key"]);
        std::future::ready(Ok::<_, String>(match request.uri.path() {
            "/a" => Some(tenant),
            "/b" => Some(tenant.scheme(github())),
            "/c" => Some(tenant.scheme(shopify())),
            "/d" => Some(tenant.scheme(own_url())),
            "/unlisted" => Some(tenant.scheme(slack())),
            _ => None,
        }))
    });
    let layer = VerifyWebhookLayer::new(verifier.unwrap());
    let from = |scheme: &Scheme, key, path, body: &str| {
        signed_by(
            &Signer::for_scheme(scheme.clone(), [key]).unwrap(),
            path,
            body,
        )
    };
    let large = format!("{{{}}}", " ".repeat(2 << 20));

    for (scheme, path, status) in [
        (stripe(), "/a", 400),
        (github(), "/b", 400),
        (shopify(), "/c", 401),
        (own_url(), "/d", 400),
    ] {
        for body in ["{}", &large] {
            let response = send(&layer, from(&scheme, "key", path, body)).await;
            let verified = handled(&response).unwrap();
            assert_eq!(
                (verified.scheme(), verified.tenant()),
                (scheme.id(), Some(&path[1..]))
            );
        }
        let unknown = send(&layer, from(&scheme, "key", "/nobody", "{}")).await;
        assert_eq!(status_and_text(&unknown), (status, "no_matching_signature"));
        for other in ["/a", "/b", "/c", "/d"] {
            let key = if other == path { "forged" } else { "key" };
            let known = send(&layer, from(&scheme, key, other, "{}")).await;
            assert_eq!(as_seen(&known), as_seen(&unknown));
            assert_eq!(
                known.extensions().get::<Rejection>(),
                unknown.extensions().get()
            );
        }
    }
    assert_eq!(
        status_and_text(&send(&layer, signed("{}")).await),
        (400, "missing_headers")
    );
    // The scheme whose headers are present explains the refusal, wherever it is in the list.
    let malformed = with_header(
        from(&shopify(), "key", "/c", "{}"),
        "x-shopify-hmac-sha256",
        &"A".repeat(20_000),
    );
    assert_eq!(
        status_and_text(&send(&layer, malformed).await),
        (401, "invalid_headers")
    );
    assert_eq!(
        send(&layer, from(&stripe(), "key", "/unlisted", "{}"))
            .await
            .status(),
        503
    );
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn each_listed_sender_gets_its_handshake_whatever_the_order() {
    use tower_webhook::senders::{dropbox, meta};

    let meta = || meta().verify_token("t");
    for listed in [[dropbox(), meta()], [meta(), dropbox()]] {
        let nobody = |_: &_| std::future::ready(Ok::<Option<Tenant>, String>(None));
        let layer = VerifyWebhookLayer::new(Verifier::per_tenant_among(listed, nobody).unwrap());
        for uri in [
            "/?challenge=c",
            "/?hub.mode=subscribe&hub.challenge=c&hub.verify_token=t",
        ] {
            let request = http::Request::get(uri).body(String::new()).unwrap();
            assert_eq!(status_and_text(&send(&layer, request).await), (200, "c"));
        }
    }
}

#[test]
fn a_verifier_with_a_lookup_refuses_everything_outside_the_layer() {
    let find = |_: &_| async { Ok::<_, String>(Some(Tenant::new("a", [SECRET]))) };
    let verifier = Verifier::per_tenant(Scheme::standard(), find).unwrap();
    let rejection = verifier.verify(signed("{}").headers(), "{}").unwrap_err();
    assert_eq!(rejection.status(), 503);
    assert!(rejection.to_string().contains("only in VerifyWebhookLayer"));
    #[cfg(feature = "rotation")]
    assert!(verifier.rotatable().1.replace([SECRET]).is_err());
}
