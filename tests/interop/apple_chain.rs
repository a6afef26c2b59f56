//! Apple's real certificates, which its npm package has among its tests.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use tower_webhook::{Verifier, senders};

use crate::support::at;

const SOURCE: &str = "tests/interop/node_modules/@apple/app-store-server-library/dist/tests/unit-tests/jws_verification.test.js";

/// Only Apple can sign under this chain, so the test asks which check refuses the delivery.
#[test]
#[ignore = "needs the packages in tests/interop/package.json"]
fn the_real_chain_leads_to_our_root_while_it_is_valid() {
    let source = std::fs::read_to_string(SOURCE).unwrap();
    let chain = ["SIGNING_CERTIFICATE", "INTERMEDIATE", "ROOT"].map(|name| {
        let (_, rest) = source
            .split_once(&format!("REAL_APPLE_{name}_BASE64_ENCODED"))
            .unwrap();
        rest.split('"').nth(1).unwrap()
    });
    let verifier = Verifier::for_scheme(
        senders::app_store_sandbox("app"),
        [senders::APPLE_ROOT_CA_G3],
    );
    let verifier = verifier.unwrap().tolerance(Duration::MAX);
    // The last is judged from the cache.
    for (seconds, is_valid) in [
        (1_700_000_000, false),
        (1_762_000_000, true),
        (1_900_000_000, false),
    ] {
        let header = json!({"alg": "ES256", "x5c": chain});
        let payload = json!({"notificationUUID": "1", "signedDate": seconds * 1000, "data": {"bundleId": "app", "environment": "Sandbox"}});
        let parts = [header.to_string(), payload.to_string(), "1".repeat(64)];
        let token = parts
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
            .join(".");
        let body = json!({"signedPayload": token}).to_string();
        let refusal = verifier
            .verify_at(&Default::default(), body, at(seconds))
            .unwrap_err();
        assert_eq!(refusal.reason().as_str(), "no_matching_signature");
        assert_eq!(
            !refusal.to_string().contains("certificates"),
            is_valid,
            "{seconds}: {refusal}"
        );
    }
}
