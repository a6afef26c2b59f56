//! Fetches Plaid's public keys by their id, with a cache.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::body::{Body, to_bytes};
use http::{Request, StatusCode};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tower::BoxError;
use tower_webhook::Key;

/// After this a key is fetched again, which shows whether Plaid has retired it.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// Anyone can make up key ids, and each fetch counts against your API quota.
const TIME_BETWEEN_FETCHES: Duration = Duration::from_millis(100);
const MAX_RESPONSE_LEN: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct KeyService {
    url: String,
    cache: Arc<Mutex<HashMap<String, (Key, Instant)>>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl KeyService {
    pub(crate) fn new(origin: &str) -> Self {
        Self {
            url: format!("{origin}/webhook_verification_key/get"),
            cache: Arc::default(),
            turn: Arc::default(),
        }
    }

    pub(crate) async fn get(self, id: String) -> Result<Option<Key>, BoxError> {
        if let Some(key) = self.cached(&id) {
            return Ok(Some(key));
        }
        // Misses wait their turn, for no longer than the layer's deadline.
        let _turn = self.turn.lock().await;
        if let Some(key) = self.cached(&id) {
            return Ok(Some(key));
        }
        tokio::time::sleep(TIME_BETWEEN_FETCHES).await;
        let key = self.fetch(&id).await?;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        cache.extend(key.clone().map(|key| (id, (key, Instant::now()))));
        Ok(key)
    }

    fn cached(&self, id: &str) -> Option<Key> {
        let cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let (key, fetched) = cache.get(id)?;
        (fetched.elapsed() < MAX_AGE).then(|| key.clone())
    }

    /// The real service needs an HTTPS connector, and your own credentials.
    async fn fetch(&self, id: &str) -> Result<Option<Key>, BoxError> {
        let query = json!({ "client_id": "example", "secret": "example", "key_id": id });
        let request = Request::post(&self.url)
            .header("content-type", "application/json")
            .body(Body::from(query.to_string()))?;
        let response = Client::builder(TokioExecutor::new())
            .build_http()
            .request(request)
            .await?;
        let status = response.status();
        let body = to_bytes(Body::new(response.into_body()), MAX_RESPONSE_LEN).await?;
        let answer: Value = serde_json::from_slice(&body)?;
        match (status, &answer["key"]) {
            (StatusCode::OK, key) if key["expired_at"].is_null() => {
                Ok(Some(Key::new(key.to_string()).named(id)))
            }
            (StatusCode::OK, _) => Ok(None),
            _ if answer["error_code"] == "INVALID_WEBHOOK_VERIFICATION_KEY_ID" => Ok(None),
            _ => Err(format!("the key service answered {status}").into()),
        }
    }
}
