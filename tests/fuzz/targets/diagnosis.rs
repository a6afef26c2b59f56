//! Any body and any secret, under a signature that nobody made: no panic, and no claim of a match.

#![no_main]
#![expect(dead_code, unused_imports, reason = "the command line uses the rest")]

#[path = "../../../src/bin/tower-webhook"]
mod cli {
    pub(crate) mod argument;
    pub(crate) mod capture;
    pub(crate) mod diagnosis;
    pub(crate) mod endpoint;
    pub(crate) mod input;
    pub(crate) mod outcome;
    pub(crate) mod payload;
    pub(crate) mod received;
    pub(crate) mod secret;
    pub(crate) mod terminal;
    pub(crate) mod url;
}

use std::time::{Instant, SystemTime};

use cli::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((secret, body)) = input.split_at_checked(8) else {
        return;
    };
    let endpoint = endpoint::Endpoint {
        scheme: tower_webhook::senders::xero(),
        secret: String::from_utf8_lossy(secret).into_owned().into(),
        endpoint_id: None,
        settings: Vec::new(),
    };
    let Ok(verifier) = endpoint.verifier(None) else {
        return;
    };
    let request = http::Request::post("/").header("x-xero-signature", "A".repeat(43) + "=");
    let received = received::Received {
        head: request.body(()).unwrap().into_parts().0,
        body: body.to_vec().into(),
        url: None,
        body_loss: None,
        is_query_rebuilt: false,
        now: SystemTime::now(),
        read_at: Instant::now(),
    };
    let rejection = verifier.verify_request(&received.head, body).unwrap_err();
    let findings = diagnosis::diagnose(&endpoint, &received, &rejection);
    assert_eq!(findings.len(), 1);
    assert!(findings[0].kind != diagnosis::Kind::Undone);
});
