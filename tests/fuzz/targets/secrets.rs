//! Any text as a key or a public URL: an error, or a signer whose deliveries verify.

#![no_main]

#[allow(dead_code, reason = "each target uses a part of it")]
#[path = "../../support/presets.rs"]
mod presets;

use std::{sync::LazyLock, time::SystemTime};

use tower_webhook::{Key, Signer, Verifier, scheme::Scheme, senders};

static SCHEMES: LazyLock<Vec<Scheme>> =
    LazyLock::new(|| senders::all().map(presets::configured).collect());

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &str, &str)| {
    let (preset, form, text, other) = input;
    let scheme = SCHEMES[usize::from(preset) % SCHEMES.len()].clone();
    let scheme = scheme.public_url(&format!("https://example.com{other}"));
    let key = match form {
        0 => Key::raw(text),
        1 => Key::v1a(text),
        2 => Key::v2a(text, other),
        _ => Key::new(text),
    };
    let is_shared = !scheme.summary().algorithm.uses_public_key() && !matches!(form, 1 | 2);
    let has_time_in_body = scheme.summary().timestamp_in_body.is_some();
    let verifier = Verifier::for_scheme(scheme.clone(), [key.clone()]);
    let signer = Signer::for_scheme(scheme, [key]);
    assert!(!is_shared || verifier.is_ok() == signer.is_ok());
    if let (Ok(verifier), Ok(signer), true) = (verifier, signer, is_shared && !has_time_in_body)
        && let Ok(headers) = signer.sign("msg_1", SystemTime::now(), "a=b")
    {
        assert!(verifier.verify(&headers, "a=b").is_ok());
    }
});
