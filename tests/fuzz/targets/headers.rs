//! Any headers, query and body, for every preset: nothing that is not signed reaches the handler.

#![no_main]

#[allow(dead_code, reason = "each target uses a part of it")]
#[path = "../../support/presets.rs"]
mod presets;

use std::{
    convert::Infallible,
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Response};
use http_body_util::Full;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{
    Signer, Verified, VerifyWebhookLayer, middleware::BufferedBody, scheme::Scheme, senders,
};

struct Preset {
    signer: Signer,
    layer: VerifyWebhookLayer,
    names: Vec<HeaderName>,
}

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| senders::all().map(preset).collect());

const OTHER_HEADERS: [&str; 7] = [
    "content-type",
    "svix-signature",
    "twitch-eventsub-message-type",
    "webhook-challenge",
    "x-docusign-signature-2",
    "x-twilio-webhooks-signature-settings",
    "expect",
];

fn preset(scheme: Scheme) -> Preset {
    let summary = scheme.summary();
    let (signer, verifier) = presets::ends_of(scheme);
    let own = [
        summary.signature_header,
        summary.id_header,
        summary.timestamp_header,
    ];
    Preset {
        signer,
        layer: VerifyWebhookLayer::new(verifier.tolerance(Duration::MAX)),
        names: own
            .into_iter()
            .flatten()
            .chain(OTHER_HEADERS.map(HeaderName::from_static))
            .collect(),
    }
}

/// The preset, whether it is a GET, whether it is signed, header lines, path and query, and body.
type Input<'a> = (u8, bool, bool, Vec<(u8, &'a [u8])>, &'a str, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (preset, is_get, is_signed, lines, target, body) = input;
    let preset = &PRESETS[usize::from(preset) % PRESETS.len()];
    let request = Request::builder()
        .method(if is_get { "GET" } else { "POST" })
        .uri(format!("/{target}"));
    let Ok(mut request) = request.body(Bytes::copy_from_slice(body)) else {
        return;
    };
    if is_signed {
        let time = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let Ok(signed) = preset.signer.sign_delivery(request, "msg_1", time) else {
            return;
        };
        request = signed;
    }
    let (mut request, body) = request.into_parts();
    for (name, value) in lines {
        if let Ok(value) = HeaderValue::from_bytes(value) {
            request
                .headers
                .append(&preset.names[usize::from(name) % preset.names.len()], value);
        }
    }
    let handler = service_fn(async |request: Request<BufferedBody>| {
        assert!(is_signed);
        let verified = request.extensions().get::<Verified>().unwrap();
        assert_eq!(verified.id(), verified.id_in(&body).as_deref());
        Ok::<_, Infallible>(Response::new(verified.timestamp()))
    });
    let request = Request::from_parts(request, Full::new(body.clone()));
    futures_executor::block_on(preset.layer.layer(handler).oneshot(request)).unwrap();
});
