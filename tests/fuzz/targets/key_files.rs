//! Edits of a valid public key or certificate, as DER and as PEM: an error or a verifier, and no panic.

#![no_main]

#[allow(dead_code, reason = "each target uses a part of it")]
#[path = "../../support/presets.rs"]
mod presets;

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use tower_webhook::{Key, Verifier, scheme::Scheme, senders};

const IDS: [&str; 4] = ["app_store", "github_secret_scanning", "paypal", "wise"];

static SCHEMES: LazyLock<[Scheme; IDS.len()]> =
    LazyLock::new(|| IDS.map(|id| presets::configured(senders::by_id(id).unwrap())));

static FILES: LazyLock<[Vec<u8>; IDS.len()]> = LazyLock::new(|| {
    SCHEMES.each_ref().map(|scheme| {
        let pair = presets::key_pair(scheme);
        let lines = pair.public_key().lines().filter(|it| !it.starts_with('-'));
        BASE64_STANDARD.decode(lines.collect::<String>()).unwrap()
    })
});

/// A place, how many bytes to remove there, and what to put in.
type Edit<'a> = (u16, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Vec<Edit<'_>>)| {
    let (preset, file, edits) = input;
    let mut der = FILES[usize::from(file) % IDS.len()].clone();
    for (place, removed, inserted) in edits {
        let start = usize::from(place) % (der.len() + 1);
        let end = der.len().min(start + usize::from(removed));
        der.splice(start..end, inserted.iter().copied());
    }
    let block = BASE64_STANDARD.encode(&der);
    let twice = format!("-----BEGIN X-----\n{block}\n-----END X-----\n").repeat(2);
    let scheme = &SCHEMES[usize::from(preset) % IDS.len()];
    let [as_der, as_pem] = [Key::raw(&der), Key::new(twice)]
        .map(|key| Verifier::for_scheme(scheme.clone(), [key]).is_ok());
    assert!(as_der == as_pem || str::from_utf8(&der).is_ok());
});
