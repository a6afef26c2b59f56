//! Edits of a valid delivery, for the presets that parse a body or a JWT before its signature is
//! checked: no panic, and nothing passes under another key or with another signed id.

#![no_main]

#[allow(dead_code, reason = "each target uses a part of it")]
#[path = "../../support/presets.rs"]
mod presets;

use std::{
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderName, HeaderValue, Request, request::Parts};
use tower_webhook::{Verified, Verifier, scheme::Coverage, senders};

const JSON: &str = r#"{"amount":{"value":1,"currency":"EUR"},"text":"a\n"}"#;
const FORM: &str = "subject=a+b%21";
const MULTIPART: &str = "--b\r\nContent-Disposition: form-data; name=\"a\"; filename=\"a\"\r\nContent-Type: a/b\r\n\r\n\r\n\
    --b\r\nContent-Disposition: form-data; name=\"timestamp\"\r\n\r\n\r\n\
    --b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nabc\r\n\
    --b\r\nContent-Disposition: form-data; name=\"signature\"\r\n\r\n\r\n--b--\r\n";

#[rustfmt::skip]
const EVENTS: [(&str, &str); 15] = [
    ("adyen", JSON), ("app_store", JSON), ("braintree", JSON), ("google_pubsub", JSON),
    ("livekit", JSON), ("mailgun", JSON), ("mailgun", FORM), ("mailgun", MULTIPART),
    ("microsoft_graph", JSON), ("netlify", JSON), ("qstash", JSON), ("sns", JSON), ("vonage", JSON),
    ("zulip", JSON), ("zulip", FORM),
];

struct Seed {
    request: Parts,
    body: Vec<u8>,
    /// Where the JWT is, unless the proof is in the body.
    header: Option<HeaderName>,
    verified: Verified,
    verifier: Verifier,
    stranger: Verifier,
}

static SEEDS: LazyLock<[Seed; EVENTS.len()]> = LazyLock::new(|| EVENTS.map(seed));

fn seed((id, event): (&str, &'static str)) -> Seed {
    let now = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let scheme = senders::by_id(id).unwrap();
    let (signer, verifier) = presets::ends_of(scheme.clone());
    let verifier = verifier.clock(move || now);
    let event = Request::new(event);
    let (request, body) = signer
        .sign_delivery(event, "msg_1", now)
        .unwrap()
        .into_parts();
    Seed {
        verified: verifier.verify_request(&request, &body).unwrap(),
        request,
        body: body.into(),
        header: scheme.summary().signature_header,
        verifier,
        stranger: presets::ends_of(scheme).1.clock(move || now),
    }
}

/// A place, how many bytes to remove there, and what to put in.
type Edit<'a> = (u16, u8, &'a [u8]);

fn apply(bytes: &mut Vec<u8>, (place, removed, inserted): Edit<'_>) {
    let start = usize::from(place) % (bytes.len() + 1);
    let end = bytes.len().min(start + usize::from(removed));
    bytes.splice(start..end, inserted.iter().copied());
}

/// Edits the JSON in a JWT's header or claims, which edits of their base64 would seldom leave valid.
fn apply_in_jwt(bytes: &mut Vec<u8>, in_claims: bool, edit: Edit<'_>) -> Option<()> {
    let start = memchr::memmem::find(bytes, b"eyJ")?;
    let mut dots = memchr::memchr_iter(b'.', &bytes[start..]).map(|dot| start + dot);
    let (first, second) = (dots.next()?, dots.next()?);
    let part = if in_claims {
        first + 1..second
    } else {
        start..first
    };
    let mut json = BASE64_URL_SAFE_NO_PAD.decode(&bytes[part.clone()]).ok()?;
    apply(&mut json, edit);
    bytes.splice(part, BASE64_URL_SAFE_NO_PAD.encode(json).into_bytes());
    Some(())
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(Option<bool>, Edit<'_>)>)| {
    let (preset, edits) = input;
    let seed = &SEEDS[usize::from(preset) % SEEDS.len()];
    let (mut request, mut body) = (seed.request.clone(), seed.body.clone());
    let mut line = seed
        .header
        .as_ref()
        .map(|name| request.headers[name].as_bytes().to_vec());
    for (in_claims, edit) in edits {
        let bytes = line.as_mut().unwrap_or(&mut body);
        if in_claims
            .and_then(|it| apply_in_jwt(bytes, it, edit))
            .is_none()
        {
            apply(bytes, edit);
        }
    }
    if let Some((name, line)) = seed.header.as_ref().zip(line) {
        let Ok(value) = HeaderValue::from_bytes(&line) else {
            return;
        };
        request.headers.insert(name, value);
    }
    if let Ok(verified) = seed.verifier.verify_request(&request, &body) {
        assert_eq!(verified.id(), seed.verified.id());
        assert_eq!(verified.timestamp(), seed.verified.timestamp());
        assert!(seed.stranger.verify_request(&request, &body).is_err());
        // What the inbox would store proves nothing, if the body alone proved only the caller.
        if seed.header.is_none() && verified.coverage() == Coverage::Caller {
            let kept = verified.without_credentials(body.into());
            assert!(seed.verifier.verify_request(&request, kept).is_err());
        }
    }
});
