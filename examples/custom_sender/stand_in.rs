//! Plays Plaid: signs deliveries, and serves the public key.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::{Json, Router, routing::post};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::StatusCode;
use p256::ecdsa::{Signature, SigningKey, signature::Signer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower::BoxError;

pub(crate) struct StandIn(SigningKey);

impl StandIn {
    pub(crate) fn new() -> Result<Self, BoxError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(Self(SigningKey::from_slice(&seed)?))
    }

    /// Knows the key under two ids: `current`, and `retired`, which has expired.
    pub(crate) fn key_service(&self) -> Router {
        let point = self.0.verifying_key().to_sec1_point(false);
        let (x, y) = point.as_bytes()[1..].split_at(32);
        let jwk =
            json!({ "kty": "EC", "crv": "P-256", "alg": "ES256", "x": encode(x), "y": encode(y) });
        let get_key = async move |Json(query): Json<Value>| {
            let mut key = jwk;
            key["expired_at"] = match query["key_id"].as_str() {
                Some("current") => Value::Null,
                Some("retired") => 1_700_000_000.into(),
                _ => {
                    let error = json!({ "error_code": "INVALID_WEBHOOK_VERIFICATION_KEY_ID" });
                    return (StatusCode::BAD_REQUEST, Json(error));
                }
            };
            (StatusCode::OK, Json(json!({ "key": key })))
        };
        Router::new().route("/webhook_verification_key/get", post(get_key))
    }

    pub(crate) fn token(
        &self,
        key_id: &str,
        time: SystemTime,
        body: &str,
    ) -> Result<String, BoxError> {
        let header = json!({ "alg": "ES256", "kid": key_id, "typ": "JWT" });
        let claims = json!({
            "iat": time.duration_since(UNIX_EPOCH)?.as_secs(),
            "request_body_sha256": const_hex::encode(Sha256::digest(body)),
        });
        let signed = [header, claims]
            .map(|part| encode(part.to_string()))
            .join(".");
        let signature: Signature = self.0.sign(signed.as_bytes());
        Ok(format!("{signed}.{}", encode(signature.to_bytes())))
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
