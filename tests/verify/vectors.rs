//! Deliveries that others signed, through the verifier and through the layer.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use serde::Deserialize;
use tower_webhook::{Key, Rejection, Verifier, VerifyWebhookLayer, scheme::Scheme};

use crate::{support::*, verdict};

#[derive(Deserialize)]
struct Vector {
    scheme: String,
    name: String,
    secret: String,
    #[cfg(feature = "ed25519")]
    endpoint_id: Option<String>,
    #[cfg(feature = "senders")]
    #[serde(default)]
    settings: std::collections::HashMap<String, String>,
    now: u64,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body_base64: String,
    expect: String,
}

impl Vector {
    fn scheme(&self) -> Option<Scheme> {
        #[cfg(feature = "senders")]
        return tower_webhook::senders::by_id(&self.scheme).map(|scheme| {
            // Wise's and Kick's vectors are for no account in particular.
            let scheme = match &*self.scheme {
                "wise" | "kick" => presets::configured(scheme),
                _ => scheme,
            };
            let settings = self.settings.iter();
            settings.fold(scheme.public_url(&self.url), |it, (name, value)| {
                it.setting(name, value)
            })
        });
        #[cfg(not(feature = "senders"))]
        matches!(&*self.scheme, "standard" | "svix").then(Scheme::standard)
    }

    fn key(&self) -> Key {
        #[cfg(feature = "ed25519")]
        if let Some(endpoint_id) = &self.endpoint_id {
            return Key::v2a(&self.secret, endpoint_id);
        }
        Key::new(&self.secret)
    }

    fn check(&self, scheme: Scheme) {
        let name = format!("{}: {}", self.scheme, self.name);
        let Ok(verifier) = Verifier::for_scheme(scheme, [self.key()]) else {
            return assert_eq!("config_error", self.expect, "{name}");
        };
        let now = at(self.now);
        let verifier = verifier.clock(move || now);
        let request = Request::builder().method(&*self.method).uri(&self.url);
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        let body = Bytes::from(STANDARD.decode(&self.body_base64).unwrap());
        let (request, body) = request.body(body).unwrap().into_parts();

        let got = verdict(verifier.verify_request(&request, &body));
        match &*self.expect {
            // Vectors that others published name no reason.
            "reject" => assert_ne!(got, "ok", "{name}"),
            expected => assert_eq!(got, expected, "{name}"),
        }

        let layer = VerifyWebhookLayer::new(verifier);
        let response = futures_executor::block_on(send(
            &layer,
            Request::from_parts(request, Full::new(body.clone())),
        ));
        let is_handshake = name.contains("URL validation") || name.contains("creation ping");
        let refused = response
            .extensions()
            .get::<Rejection>()
            .map(|rejection| rejection.reason().as_str());
        assert_eq!(
            refused.unwrap_or("ok"),
            if is_handshake { "ok" } else { got },
            "{name}"
        );
        assert_eq!(
            handled(&response).map(|_| response.body()),
            (got == "ok" && !is_handshake).then_some(&body),
            "{name}"
        );
    }
}

fn check_all(lines: &str) {
    let vectors = lines
        .lines()
        .map(|line| serde_json::from_str::<Vector>(line).unwrap());
    let checked = vectors
        .filter_map(|vector| vector.scheme().map(|scheme| vector.check(scheme)))
        .count();
    assert!(checked > 0);
    if cfg!(all(
        feature = "ed25519",
        feature = "app_store",
        feature = "rsa"
    )) {
        assert_eq!(checked, lines.lines().count(), "a scheme has no preset");
    }
}

#[test]
fn standard_edge_cases() {
    check_all(include_str!("../vectors/standard.jsonl"));
}

#[test]
fn every_sender() {
    check_all(include_str!("../vectors/senders.jsonl"));
    #[cfg(feature = "senders")]
    check_all(include_str!("../vectors/more-senders.jsonl"));
}

#[test]
#[ignore = "needs PUBLISHED_VECTORS, the paths of files of vectors that others published"]
fn published() {
    for path in std::env::split_paths(&std::env::var_os("PUBLISHED_VECTORS").unwrap()) {
        check_all(&std::fs::read_to_string(path).unwrap());
    }
}
