//! What the core enforces for a `Sender` that takes no care itself.

use std::{future::ready, time::Duration};

use http::{HeaderName, Request};
use tower_webhook::{
    ConfigError, Key, Rejection, SignError, Signer, Verifier, VerifyWebhookLayer,
    limits::{MAX_FIELD_LEN, MAX_SIGNATURE_HEADER_LEN},
    scheme::{
        ConfigErrorKind, Coverage, Head, Match, Outgoing, Payload, Proof, Scheme, Sender, Sign,
        Timestamp,
    },
};

use crate::{NOW, header_map, support::*, verdict};

/// Takes the key itself for a signature, and believes every other header.
struct Careless;

impl Sender for Careless {
    type Key = Vec<u8>;
    type Pending = (Vec<u8>, Option<String>);

    fn read_key(&self, key: &Key) -> Result<Vec<Vec<u8>>, ConfigError> {
        Ok(vec![key.expose_bytes()?.to_owned()])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection> {
        let token = head.header(&HeaderName::from_static("token"))?;
        Ok((token.to_vec(), text(head, "kid")))
    }

    fn key_id<'p>(&self, pending: &'p Self::Pending) -> Option<&'p str> {
        pending.1.as_deref()
    }

    async fn check(
        &self,
        pending: &Self::Pending,
        key: &Vec<u8>,
        head: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        if head.headers().contains_key("wait") {
            std::future::pending::<()>().await;
        }
        Match::equal(key, &pending.0)
    }

    fn finish<'a>(
        &self,
        _: &'a Self::Pending,
        head: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let time = |name| {
            text(head, name)
                .map(|text| Timestamp::from_seconds(NOW as i64 + text.parse::<i64>().unwrap()))
        };
        let proof = Proof::new(Coverage::Caller)
            .signed_id(text(head, "id").unwrap_or_default().into_bytes());
        let proof = time("iat").into_iter().fold(proof, Proof::signed_timestamp);
        Ok(time("exp").into_iter().fold(proof, Proof::expires))
    }
}

impl Sign for Careless {
    type SigningKey = http::HeaderValue;

    fn read_signing_key(&self, key: &Key) -> Result<Self::SigningKey, ConfigError> {
        Ok(key.expose_text()?.parse().unwrap())
    }

    fn sign(
        &self,
        keys: &[Self::SigningKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        request.headers.insert("token", keys[0].clone());
        request.headers.insert("id", request.id.parse().unwrap());
        Ok(Some([b"wrapped ", request.body].concat()))
    }
}

#[tokio::test]
async fn it_signs_as_a_preset_does() {
    let scheme = Scheme::from_signing_sender("careless", Careless);
    let signer = Signer::for_scheme(scheme.clone(), ["new", "old"]).unwrap();
    let layer = VerifyWebhookLayer::new(Verifier::for_scheme(scheme, ["new"]).unwrap());
    let response = send(&layer, signed_by(&signer, "/", "event")).await;
    assert_eq!(status_and_text(&response), (200, "wrapped event"));
    assert_eq!(handled(&response).unwrap().id(), Some("msg_1"));
}

fn text(head: &Head<'_>, name: &str) -> Option<String> {
    Some(head.headers().get(name)?.to_str().unwrap().to_owned())
}

fn scheme() -> Scheme {
    Scheme::from_sender("careless", Careless).default_tolerance(Duration::from_secs(10))
}

#[test]
fn freshness_and_the_limits_hold() {
    let verifier = Verifier::for_scheme(scheme(), ["old", "key"]).unwrap();
    let (long_id, long_token) = (
        "x".repeat(MAX_FIELD_LEN + 1),
        "x".repeat(MAX_SIGNATURE_HEADER_LEN),
    );
    for (lines, expected) in [
        (&[("iat", "-10")][..], "ok"),
        (&[("iat", "-11")], "timestamp_too_old"),
        (&[("iat", "11")], "timestamp_too_new"),
        (&[("iat", "-3600"), ("exp", "-10")], "ok"),
        (&[("iat", "11"), ("exp", "3600")], "timestamp_too_new"),
        (&[("exp", "3600")], "ok"),
        (&[("exp", "-11")], "timestamp_too_old"),
        (&[("id", &long_id)], "invalid_headers"),
        (&[("token", "another")], "invalid_headers"),
        (&[("token", &long_token)], "invalid_headers"),
        (&[("wait", "")], "key_lookup_failed"),
    ] {
        let headers = header_map(&[&[("token", "key")], lines].concat());
        assert_eq!(
            verdict(verifier.verify_at(&headers, "", at(NOW))),
            expected,
            "{:.40?}",
            lines[0]
        );
    }
    let verified = verifier
        .verify(&header_map(&[("token", "key")]), "")
        .unwrap();
    assert_eq!(
        (verified.scheme(), verified.coverage(), verified.key_index()),
        ("careless", Coverage::Caller, 1)
    );
    assert!(verified.id().is_none() && !verified.id_is_signed() && !verified.timestamp_is_signed());
}

#[test]
fn it_gets_no_empty_key_and_cannot_sign() {
    assert_eq!(
        Verifier::for_scheme(scheme(), ["\n"]).unwrap_err().kind(),
        ConfigErrorKind::EmptyKey
    );
    assert_eq!(
        Signer::for_scheme(scheme(), ["key"]).unwrap_err().kind(),
        ConfigErrorKind::InvalidScheme
    );
}

#[tokio::test]
async fn its_key_can_be_looked_up_by_the_id_that_a_request_names() {
    let verifier = Verifier::with_key_lookup(scheme(), |id| {
        assert!(id.len() <= MAX_FIELD_LEN);
        ready(match &*id {
            id if id == "down" || id.len() == MAX_FIELD_LEN => Err("unreachable"),
            id => Ok((id == "k1").then(|| Key::new("key").named(id))),
        })
    });
    let layer = VerifyWebhookLayer::new(verifier.unwrap());
    for (token, id, status) in [
        ("key", "k1", 200),
        ("other", "k1", 400),
        ("key", "k2", 400),
        ("key", "down", 503),
        ("key", &"k".repeat(MAX_FIELD_LEN), 503),
        ("key", &"k".repeat(MAX_FIELD_LEN + 1), 400),
    ] {
        let request = Request::post("/").header("token", token).header("kid", id);
        let response = send(&layer, request.body(String::new()).unwrap()).await;
        assert_eq!(response.status(), status);
        assert_eq!(
            handled(&response).map(|it| (it.key_name(), it.tenant())),
            (status == 200).then_some((Some("k1"), None))
        );
    }
}

#[test]
fn a_signature_can_match_where_the_delivery_is_refused() {
    let (mut request, ()) = Request::new(()).into_parts();
    request.headers = signer().sign("msg_1", at(1), "{}").unwrap();
    assert!(
        !verifier()
            .verify_request(&request, "{}")
            .unwrap_err()
            .signature_matched()
    );

    let verifier = Verifier::for_scheme(scheme(), ["key"]).unwrap();
    let matched = ["key", "other"].map(|token| {
        let headers = header_map(&[("token", token), ("iat", "-11")]);
        verifier
            .verify_at(&headers, "", at(NOW))
            .unwrap_err()
            .signature_matched()
    });
    assert_eq!(matched, [true, false]);
}

#[test]
fn a_raw_key_keeps_its_bytes_and_is_never_empty() {
    let verifier = Verifier::for_scheme(scheme(), [Key::raw(b"a\xff")]).unwrap();
    let mut headers = http::HeaderMap::new();
    headers.insert("token", b"a\xff"[..].try_into().unwrap());
    assert_eq!(verdict(verifier.verify(&headers, "")), "ok");
    let error = Verifier::for_scheme(scheme(), [Key::raw("")]).unwrap_err();
    assert_eq!(error.kind(), ConfigErrorKind::EmptyKey);
}
