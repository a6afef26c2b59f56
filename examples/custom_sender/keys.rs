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
use tokio::sync::Semaphore;
use tower::BoxError;
use tower_webhook::Key;

/// After this a key is fetched again, which shows whether Plaid has retired it.
const MAX_AGE: Duration = Duration::from_hours(1);
/// Anyone can make up key ids, and each fetch counts against your API quota.
const TIME_BETWEEN_FETCHES: Duration = Duration::from_millis(100);
const MAX_WAITING: usize = 32;
const MAX_RESPONSE_LEN: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct KeyService {
    url: String,
    cache: Arc<Mutex<HashMap<String, (Key, Instant)>>>,
    queue: Arc<Semaphore>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl KeyService {
    pub(crate) fn new(origin: &str) -> Self {
        Self {
            url: format!("{origin}/webhook_verification_key/get"),
            cache: Arc::default(),
            queue: Arc::new(Semaphore::new(MAX_WAITING)),
            turn: Arc::default(),
        }
    }

    pub(crate) async fn get(self, id: String) -> Result<Option<Key>, BoxError> {
        // Refreshing a known key skips the queue, so made-up ids cannot delay it.
        if let Some((key, is_due)) = self.known(&id) {
            return match is_due {
                true => Ok(self.refresh(&id).await.unwrap_or(Some(key))),
                false => Ok(Some(key)),
            };
        }
        // The layer answers an error with 503, and Plaid retries.
        let _place = self.queue.try_acquire()?;
        let _turn = self.turn.lock().await;
        if let Some((key, _)) = self.known(&id) {
            return Ok(Some(key));
        }
        tokio::time::sleep(TIME_BETWEEN_FETCHES).await;
        self.refresh(&id).await
    }

    /// The cached key, and whether this caller is the one to refresh it.
    fn known(&self, id: &str) -> Option<(Key, bool)> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let (key, asked) = cache.get_mut(id)?;
        let is_due = asked.elapsed() >= MAX_AGE;
        if is_due {
            *asked = Instant::now();
        }
        Some((key.clone(), is_due))
    }

    async fn refresh(&self, id: &str) -> Result<Option<Key>, BoxError> {
        let key = self.fetch(id).await?;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        match &key {
            Some(key) => cache.insert(id.to_owned(), (key.clone(), Instant::now())),
            None => cache.remove(id),
        };
        Ok(key)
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
