use std::{cell::Cell, rc::Rc};

use bytes::Bytes;
use http::{Request, Response};
use tower_webhook::{
    Key, Rejection, Signer, Tenant, Verifier, VerifyWebhookLayer, middleware::TenantLookup,
    scheme::Scheme,
};

use crate::support::*;

/// A layer whose lookup is not `Send`, and the count of its lookups.
fn tenants() -> (VerifyWebhookLayer<impl TenantLookup>, Rc<Cell<usize>>) {
    let lookups = Rc::new(Cell::new(0));
    let count = lookups.clone();
    let verifier = Verifier::per_tenant(Scheme::standard(), move |request| {
        count.set(count.get() + 1);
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
    assert_eq!(lookups.get(), 4);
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
    assert_eq!(lookups.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_fails_asks_for_a_retry() {
    let (layer, _) = tenants();
    let hung = cfg!(feature = "tokio").then_some(("/hung", "deadline"));
    for (path, cause) in [
        ("/down", r"connection\nrefused"),
        ("/misconfigured", "the key is empty"),
    ]
    .into_iter()
    .chain(hung)
    {
        let response = send(&layer, signed_by(&signer(), path, "")).await;
        assert_eq!(status_and_text(&response), (503, "key_lookup_failed"));
        assert_eq!(response.headers()["retry-after"], "5");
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
    for scheme in tower_webhook::senders::all().map(|scheme| scheme.public_url(presets::PUBLIC_URL))
    {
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

#[cfg(feature = "ed25519")]
#[test]
fn a_forgery_takes_as_much_hashing_whoever_it_is_for() {
    let pair = || Signer::generate_key_pair(&Scheme::standard()).unwrap();
    let public = Key::v2a(pair().public_key(), "ep_1");
    let verifier = Verifier::per_tenant(Scheme::standard(), move |request| {
        let keys = match request.uri.path() {
            "/one" => vec![Key::new(SECRET)],
            "/rotating" => vec![Key::new(SECRET), Key::new(OTHER_SECRET)],
            "/public" => vec![public.clone()],
            "/hoarder" => vec![Key::new(SECRET); 20],
            _ => Vec::new(),
        };
        std::future::ready(Ok::<_, String>(
            (!keys.is_empty()).then(|| Tenant::new("a", keys)),
        ))
    });
    let layer = VerifyWebhookLayer::new(verifier.unwrap());
    let slices = |forged_with: &Key, path| {
        let request = signed_by(
            &Signer::new(forged_with.clone()).unwrap(),
            path,
            vec![0; 512 * 1024],
        );
        crate::fairness::turns(&layer, request).1 + 1
    };
    let (shared, private) = (Key::raw("forged"), Key::v2a(pair().private_key(), "ep_1"));
    let paths = ["/nobody", "/one", "/rotating", "/public"];
    assert_eq!(paths.map(|path| slices(&shared, path)), [2, 2, 4, 4]);
    assert_eq!(paths.map(|path| slices(&shared, path)), [4; 4]);
    assert_eq!(paths.map(|path| slices(&private, path)), [2; 4]);
    assert_eq!(
        ["/hoarder", "/nobody"].map(|path| slices(&shared, path)),
        [40, 14]
    );
}
