//! `cargo bench --all-features --bench growth`: the layer's time and peak heap for a body, and for
//! one ten times as large. It is apart from `verify`, since counting allocations slows them down.

#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "verify/fixtures.rs"]
mod fixtures;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/presets.rs"]
mod support;
#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "verify/timing.rs"]
mod timing;

use std::{hint::black_box, time::SystemTime};

use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Verified, VerifyWebhookLayer, middleware::BufferedBody, senders};

use fixtures::{ID, KIB, event, frames, handler};
use support::{PUBLIC_URL, ends_of};
use timing::{against, heading, race, repeating, row, time};

const SIZES: [usize; 2] = [100 * KIB, 1000 * KIB];

fn main() {
    heading(&[
        "Preset",
        "Request",
        "100 KiB",
        "Ten times that (x)",
        "Heap",
        "Ten times that (x)",
    ]);
    for scheme in senders::all() {
        let (id, signs_form) = (scheme.id().to_owned(), scheme.summary().signs_form);
        let (signer, verifier) = ends_of(scheme);
        let layer = VerifyWebhookLayer::new(verifier).max_body_size(usize::MAX);
        let sign = |len: usize| {
            let body = match signs_form {
                true => format!("Body={}", "%2B5".repeat(len / 4)).into(),
                false => event(len),
            };
            let request = Request::post(PUBLIC_URL).body(body).expect("a good URL");
            let signed = signer.sign_delivery(request, ID, SystemTime::now());
            signed.expect("a good delivery").map(Bytes::from)
        };

        let valid = SIZES.map(sign);
        assert!(valid.iter().all(|it| send(&layer, it).is_success()));
        measure(&id, "valid", &layer, &valid);

        let small = sign(KIB);
        let [usual, tenfold] = SIZES.map(|len| forgeries(&small, len));
        let pairs = usual.into_iter().zip(tenfold).map(<[_; 2]>::from);
        if let Some(worst) = pairs.max_by_key(|[_, tenfold]| peak_heap(&layer, tenfold)) {
            measure(&id, "forged, most heap", &layer, &worst);
        }
    }
}

fn measure(id: &str, kind: &str, layer: &VerifyWebhookLayer, requests: &[Request<Bytes>; 2]) {
    let [usual, tenfold] = race(requests.each_ref().map(|it| repeating(|| send(layer, it))));
    let [heap, tenfold_heap] = requests.each_ref().map(|it| peak_heap(layer, it) as f64);
    let kib = |bytes: f64| format!("{:.0} KiB", bytes / KIB as f64);
    row(&[
        id,
        kind,
        &time(usual),
        &against(tenfold, usual),
        &kib(heap),
        &format!("{} ({:.2}x)", kib(tenfold_heap), tenfold_heap / heap),
    ]);
}

fn peak_heap(layer: &VerifyWebhookLayer, request: &Request<Bytes>) -> u64 {
    allocation_counter::measure(|| _ = send(layer, request)).bytes_max
}

/// Sends the body in frames of 16 KiB to a handler that asks for the id, which may parse the body.
fn send(layer: &VerifyWebhookLayer, request: &Request<Bytes>) -> StatusCode {
    let service = layer.layer(service_fn(|request: Request<BufferedBody>| {
        black_box(request.extensions().get().map(Verified::id));
        handler(request)
    }));
    let request = request.clone().map(|body| frames(&body, 16 * KIB));
    let Ok(response) = futures_executor::block_on(service.oneshot(request));
    response.status()
}

/// `valid` with each of its JSON values in turn replaced by `len` bytes that are costly to parse. A
/// preset that does not sign that value accepts it, and a body that is not JSON has none.
fn forgeries(valid: &Request<Bytes>, len: usize) -> Vec<Request<Bytes>> {
    let Ok(json) = serde_json::from_slice::<Value>(valid.body()) else {
        return Vec::new();
    };
    let fillers = [
        json!("\n".repeat(len / 2)),
        json!("A".repeat(len)),
        json!(vec![json!({ "a": 0 }); len / 8]),
    ];
    let forge = |(pointer, filler): (String, &Value)| {
        let mut forged = json.clone();
        *forged.pointer_mut(&pointer).expect("one of its own") = filler.clone();
        valid.clone().map(|_| forged.to_string().into())
    };
    (pointers(&json, String::new()).into_iter())
        .flat_map(|pointer| fillers.iter().map(move |filler| (pointer.clone(), filler)))
        .map(forge)
        .collect()
}

/// The JSON pointers of `value` and its descendants, where an array's first item stands for all.
fn pointers(value: &Value, pointer: String) -> Vec<String> {
    let children: Vec<(&str, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, it)| (&**name, it)).collect(),
        Value::Array(items) => items.iter().take(1).map(|it| ("0", it)).collect(),
        _ => Vec::new(),
    };
    (children.into_iter())
        .flat_map(|(name, child)| pointers(child, format!("{pointer}/{name}")))
        .chain([pointer.clone()])
        .collect()
}
