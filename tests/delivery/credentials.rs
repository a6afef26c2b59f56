//! What proved a delivery is not stored with it, whatever its name is.

use std::time::SystemTime;

use axum::body::Body;
use http::{HeaderName, Request};
use serde_json::Value;
use tower::{Layer, ServiceExt};
use tower_webhook::{
    ConfigError, Key, Rejection, Signer, Verifier, VerifyWebhookLayer,
    inbox::{Delivery, Inbox},
    scheme::{Coverage, Encoding, Head, Match, Payload, Proof, Scheme, Sender, SignatureList},
    senders,
};

use crate::{
    fixture::{Backend, LONG, claim},
    support::presets::ends_of,
};

/// Presents its secret in the header `x-acme`.
struct Acme(Coverage);

impl Sender for Acme {
    type Key = Vec<u8>;
    type Pending = Vec<u8>;

    fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> {
        Ok(vec![key.expose_bytes()?.to_vec()])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Vec<u8>, Rejection> {
        Ok(head.header(&HeaderName::from_static("x-acme"))?.to_vec())
    }

    async fn check(
        &self,
        offered: &Vec<u8>,
        key: &Vec<u8>,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        Match::equal(key, offered)
    }

    fn finish<'a>(&self, _: &'a Vec<u8>, _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(self.0))
    }
}

async fn stored(
    set_up: fn(Inbox) -> Inbox,
    verifier: Verifier,
    request: Request<Body>,
) -> Delivery {
    let backend = Backend::sqlite();
    let (inbox, store) = backend.inbox().await;
    let service = VerifyWebhookLayer::new(verifier).layer(set_up(inbox));
    let status = service.oneshot(request).await.unwrap().status();
    assert!(status.is_success(), "{status}");
    claim(&store, LONG).await.remove(0).delivery
}

fn outline(delivery: &Delivery) -> String {
    let mut names: Vec<_> = delivery.headers.keys().map(HeaderName::as_str).collect();
    names.sort_unstable();
    format!("{} {}", delivery.path_and_query, names.join(" "))
}

#[tokio::test]
async fn the_token_of_a_sender_of_ones_own_is_not_stored() {
    let acme = |coverage| Scheme::from_sender("acme", Acme(coverage));
    let named = |coverage| acme(coverage).credential_in("X-Acme").credential_in("code");
    for (scheme, kept) in [
        (acme(Coverage::Caller), "/ content-type"),
        (named(Coverage::Caller), "/?shop=12 content-type x-event"),
        (named(Coverage::Body), "/?shop=12 content-type x-event"),
        (
            acme(Coverage::Body),
            "/?code=hunter2&shop=12 content-type x-acme x-event x-proxy",
        ),
    ] {
        let request = Request::post("/?code=hunter2&shop=12")
            .header("x-acme", "hunter2")
            .header("x-proxy", "/?code=hunter2&shop=12")
            .header("x-event", "paid")
            .header("content-type", "application/json");
        let verifier = Verifier::for_scheme(scheme, ["hunter2"]).unwrap();
        let delivery = stored(|it| it, verifier, request.body(Body::empty()).unwrap()).await;
        assert_eq!(outline(&delivery), kept);
    }
}

#[tokio::test]
async fn a_described_signature_is_not_stored_under_any_of_its_names() {
    let acme = |header| Scheme::new("acme", header, Encoding::Base64);
    let numbered = acme("x-acme-1").signature_list(SignatureList::NumberedHeaders);
    let aliased = acme("x-acme").header_alias("x-acme", "X-Old");
    for (signing, verifying) in [
        (acme("x-acme"), acme("x-acme")),
        (numbered.clone(), numbered),
        (acme("x-old"), aliased),
    ] {
        let request = Request::post("/").header("x-acme-event", "paid");
        let request = Signer::for_scheme(signing, ["new secret", "old secret"])
            .unwrap()
            .sign_delivery(request.body("{}").unwrap(), "", SystemTime::now())
            .unwrap();
        let verifier = Verifier::for_scheme(verifying, ["new secret"]).unwrap();
        let delivery = stored(|it| it, verifier, request.map(Body::from)).await;
        assert_eq!(outline(&delivery), "/ content-type x-acme-event");
    }
}

#[tokio::test]
async fn a_rule_of_ones_own_does_not_let_a_presets_token_through() {
    for scheme in [senders::telegram(), senders::github(), Scheme::standard()] {
        let header = scheme.summary().signature_header.unwrap();
        let (signer, verifier) = ends_of(scheme);
        let request = Request::post("/").body("{}").unwrap();
        let request = signer.sign_delivery(request, "1", SystemTime::now());
        let request = request.unwrap().map(Body::from);
        assert!(request.headers().contains_key(&header));
        let delivery = stored(|it| it.redact(|_| false), verifier, request).await;
        assert!(!delivery.headers.contains_key(&header), "{header}");
    }
}

#[tokio::test]
async fn a_credential_that_is_good_for_any_body_is_blanked_and_the_rest_is_kept() {
    let graph = |state: &str| {
        format!(
            r#" {{"value": [{{"clientState" : {state}, "n": 1.0}},
                {{"resourceData": {{"clientState": "data"}}, "client\u0053tate":{state}}}]}}"#
        )
    };
    let verifier = Verifier::for_scheme(senders::microsoft_graph(), ["a\"b"]).unwrap();
    let sent = graph(r#""a\"b""#);
    let request = Request::post("/").header("content-length", sent.len());
    let request = request.body(sent.into()).unwrap();
    let delivery = stored(|it| it, verifier, request).await;
    assert_eq!(delivery.body, graph(r#""""#));
    assert_eq!(
        delivery.headers["content-length"],
        delivery.body.len().to_string()
    );

    let (signer, verifier) = ends_of(senders::mailgun());
    let event = r#"{"event-data":{"id":"1","signature":"data"}}"#;
    let request = Request::post("/").body(event).unwrap();
    let request = signer.sign_delivery(request, "", SystemTime::now());
    let mut sent: Value = serde_json::from_slice(request.unwrap().body()).unwrap();
    sent["signature"]["parent-signature"] = sent["signature"]["signature"].clone();
    let request = Request::post("/").body(sent.to_string().into()).unwrap();
    let delivery = stored(|it| it, verifier, request).await;
    for name in ["signature", "parent-signature"] {
        sent["signature"][name] = "".into();
    }
    assert_eq!(delivery.body, sent.to_string());
}
