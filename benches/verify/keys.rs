//! Public keys, rotatable keys and a key per tenant.

use std::{
    convert::Infallible,
    future::ready,
    hint::black_box,
    sync::Barrier,
    thread,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use ed25519_dalek::{Signer as _, SigningKey};
use hmac::Hmac;
use http::{HeaderMap, StatusCode};
use http_body_util::Full;
use sha2::{Digest, Sha256};
use tower::{Layer, service_fn};
use tower_webhook::{Key, Signer, Tenant, Verifier, VerifyWebhookLayer, scheme::Scheme};

use crate::{fixtures::*, timing::*};

pub(crate) fn table() {
    heading(&["Measure", "Compared with", "That takes", "This takes (x)"]);
    let show = |name: &str, base_name: &str, [base, ours]: [f64; 2]| {
        row(&[name, base_name, &time(base), &against(ours, base)]);
    };
    show("`v2a`, 1 KiB", "SHA-256 and one Ed25519 check", v2a(KIB));
    show(
        "`v2a`, 256 KiB",
        "SHA-256 and one Ed25519 check",
        v2a(256 * KIB),
    );

    let body = &event(KIB);
    let headers = Signer::new(SECRET)
        .expect("a good secret")
        .sign(ID, SystemTime::now(), body);
    let headers = &with_usual_headers(headers.expect("a good id"), KIB);
    let fixed = Verifier::new(SECRET).expect("a good secret");
    let (rotatable, _) = fixed.clone().rotatable();
    let verifiers = [&fixed, &rotatable];
    show(
        "Rotatable keys, 1 KiB",
        "fixed keys",
        race(verifiers.map(|verifier| verifying(verifier, headers, body))),
    );
    show(
        "The same from two threads",
        "fixed keys",
        race(verifiers.map(|verifier| on_threads(2, || verifying(verifier, headers, body)))),
    );

    let tenant = Tenant::new("acme", [SECRET]);
    let tenants = Verifier::per_tenant(Scheme::standard(), move |_| {
        ready(Ok::<_, Infallible>(Some(tenant.clone())))
    });
    let tenants =
        VerifyWebhookLayer::new(tenants.expect("a good scheme")).layer(service_fn(handler));
    let layer = VerifyWebhookLayer::new(fixed);
    let full = || Full::new(body.clone());
    let layers = [
        serving(
            layer.layer(service_fn(handler)),
            headers,
            full,
            StatusCode::OK,
        ),
        serving(tenants, headers, full, StatusCode::OK),
    ];
    show(
        "Layer with a tenant in memory, 1 KiB",
        "layer with fixed keys",
        race(layers),
    );

    // Each thread has a connection of its own, so it shares no buffer with the other.
    let connection = |layer: &VerifyWebhookLayer| {
        let body = Bytes::copy_from_slice(body);
        let full = move || Full::new(body.clone());
        serving(
            layer.layer(service_fn(handler)),
            headers,
            full,
            StatusCode::OK,
        )
    };
    show(
        "A layer on two threads, 1 KiB",
        "one thread",
        race([1, 2].map(|threads| on_threads(threads, || connection(&layer)))),
    );
    let floor = || bare_hmac::<Hmac<Sha256>>(signed_content(headers, body));
    show(
        "The floor on two threads, 1 KiB",
        "one thread",
        race([1, 2].map(|threads| on_threads(threads, floor))),
    );
}

pub(crate) fn verifying<'a>(
    verifier: &'a Verifier,
    headers: &'a HeaderMap,
    body: &'a [u8],
) -> Contender<'a> {
    repeating(move || assert!(black_box(&verifier.verify(black_box(headers), body)).is_ok()))
}

/// One strict Ed25519 check, of `content` or of its SHA-256.
pub(crate) fn bare_ed25519(content: Vec<u8>, over_sha256: bool) -> Contender<'static> {
    let private = SigningKey::from_bytes(&[7; 32]);
    let public = private.verifying_key();
    let hash = Sha256::digest(&content);
    let signature = private.sign(if over_sha256 { &hash } else { &content });
    repeating(move || {
        let hash = over_sha256.then(|| Sha256::digest(black_box(&content)));
        assert!(
            public
                .verify_strict(hash.as_deref().unwrap_or(&content), &signature)
                .is_ok()
        );
    })
}

fn v2a(len: usize) -> [f64; 2] {
    let pair = Signer::generate_key_pair(&Scheme::standard()).expect("random bytes");
    let signer = Signer::new(Key::v2a(pair.private_key(), "ep_1")).expect("a good key");
    let verifier = Verifier::new(Key::v2a(pair.public_key(), "ep_1")).expect("a good key");
    let body = event(len);
    let headers = with_usual_headers(
        signer
            .sign(ID, SystemTime::now(), &body)
            .expect("a good id"),
        len,
    );
    race([
        bare_ed25519(signed_content(&headers, &body), true),
        verifying(&verifier, &headers, &body),
    ])
}

/// The mean time of `threads` contenders that run at once.
fn on_threads<'a>(threads: u32, new: impl Fn() -> Contender<'a> + Sync + 'a) -> Contender<'a> {
    // Long enough that the threads overlap, whenever each of them starts.
    const ROUNDS: u32 = 50;
    Box::new(move |times| {
        let start = Barrier::new(threads as usize);
        let work = || {
            let mut contender = new();
            start.wait();
            (0..ROUNDS).map(|_| contender(times)).sum::<Duration>()
        };
        let total: Duration = thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            running
                .into_iter()
                .map(|it| it.join().expect("no panic"))
                .sum()
        });
        total / (threads * ROUNDS)
    })
}
