//! Standard Webhooks, beside the floor and the other crates.

use std::{hint::black_box, time::SystemTime};

use bytes::Bytes;
use hmac::Hmac;
use http::{HeaderMap, StatusCode};
use http_body::Body;
use http_body_util::Full;
use sha2::Sha256;
use tower::{Layer, service_fn};
use tower_webhook::{SignWebhookLayer, Signer, Verifier, VerifyWebhookLayer};
use webhook_verify::{Provider, Secret, tower::VerifyLayer};

use crate::{fixtures::*, timing::*};

fn sign(secrets: &[&str], body: &Bytes) -> HeaderMap {
    let signer = Signer::with_keys(secrets).expect("good secrets");
    with_usual_headers(
        signer.sign(ID, SystemTime::now(), body).expect("a good id"),
        body.len(),
    )
}

fn floor(headers: &HeaderMap, body: &Bytes) -> Contender<'static> {
    bare_hmac::<Hmac<Sha256>>(signed_content(headers, body))
}

/// Our layer and `webhook-verify`'s.
fn layers<'a, B>(headers: &'a HeaderMap, body: impl Fn() -> B + Copy + 'a) -> [Contender<'a>; 2]
where
    B: Body<Data = Bytes, Error = std::convert::Infallible> + Send + 'static,
{
    let ours = VerifyWebhookLayer::new(Verifier::new(SECRET).expect("a good secret"))
        .max_body_size(usize::MAX);
    let peer = VerifyLayer::<Bytes>::new(Provider::StandardWebhooks, Secret::new(SECRET));
    [
        serving(
            ours.layer(service_fn(handler)),
            headers,
            body,
            StatusCode::OK,
        ),
        serving(
            peer.layer(service_fn(handler)),
            headers,
            body,
            StatusCode::OK,
        ),
    ]
}

pub(crate) fn against_peers() {
    heading(&[
        "Body",
        "Floor",
        "Verifier (x floor)",
        "`webhook-verify` (x ours)",
        "`standardwebhooks` (x ours)",
        "Layer (x floor)",
        "`webhook-verify` layer (x ours)",
    ]);
    let verifier = Verifier::new(SECRET).expect("a good secret");
    let official = standardwebhooks::Webhook::new(SECRET).expect("a good secret");
    let secret = Secret::new(SECRET);
    for (name, len, secrets) in [
        ("230 B", 230, &[SECRET][..]),
        ("1 KiB", KIB, &[SECRET]),
        ("1 KiB, two signatures", KIB, &[OTHER_SECRET, SECRET]),
        ("20 KiB", 20 * KIB, &[SECRET]),
        ("256 KiB", 256 * KIB, &[SECRET]),
        ("5 MB", 5_000_000, &[SECRET]),
    ] {
        let body = &event(len);
        let headers = &sign(secrets, body);
        let [layer, peer_layer] = layers(headers, || Full::new(body.clone()));
        let peer = || {
            webhook_verify::verify(
                Provider::StandardWebhooks,
                black_box(headers),
                body,
                &secret,
                Default::default(),
            )
        };
        let [floor, ours, peer, official, layer, peer_layer] = race([
            floor(headers, body),
            repeating(|| assert!(black_box(&verifier.verify(black_box(headers), body)).is_ok())),
            repeating(|| assert!(peer().is_ok())),
            repeating(|| assert!(official.verify(body, black_box(headers)).is_ok())),
            layer,
            peer_layer,
        ]);
        row(&[
            name,
            &time(floor),
            &against(ours, floor),
            &against(peer, ours),
            &against(official, ours),
            &against(layer, floor),
            &against(peer_layer, layer),
        ]);
    }
}

pub(crate) fn in_frames() {
    heading(&[
        "Body, in 16 KiB frames",
        "Floor",
        "Layer (x floor)",
        "`webhook-verify` layer (x ours)",
    ]);
    for (name, len) in [
        ("20 KiB", 20 * KIB),
        ("256 KiB", 256 * KIB),
        ("5 MB", 5_000_000),
    ] {
        let body = &event(len);
        let headers = &sign(&[SECRET], body);
        let [layer, peer] = layers(headers, || frames(body, 16 * KIB));
        let [floor, layer, peer] = race([floor(headers, body), layer, peer]);
        row(&[
            name,
            &time(floor),
            &against(layer, floor),
            &against(peer, layer),
        ]);
    }
}

pub(crate) fn signing() {
    heading(&[
        "Body",
        "Floor",
        "Signer (x floor)",
        "`standardwebhooks` (x ours)",
        "Signing layer (x floor)",
    ]);
    let signer = Signer::new(SECRET).expect("a good secret");
    let official = standardwebhooks::Webhook::new(SECRET).expect("a good secret");
    for (name, len) in [("230 B", 230), ("1 KiB", KIB), ("256 KiB", 256 * KIB)] {
        let body = &event(len);
        let unsigned = &with_usual_headers(HeaderMap::new(), len);
        let client = SignWebhookLayer::new(signer.clone()).layer(service_fn(handler));
        let [floor, ours, official, layer] = race([
            floor(&sign(&[SECRET], body), body),
            repeating(|| signer.sign(ID, SystemTime::now(), body).expect("a good id")),
            repeating(|| official.sign(ID, 1_800_000_000, body).expect("UTF-8")),
            serving(client, unsigned, || Full::new(body.clone()), StatusCode::OK),
        ]);
        row(&[
            name,
            &time(floor),
            &against(ours, floor),
            &against(official, ours),
            &against(layer, floor),
        ]);
    }
}
