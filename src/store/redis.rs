use std::{
    fmt,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use redis::{
    Client, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

use super::time::millis;
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreError, StoreFuture, error::StoreErrorKind},
};

const DONE: &str = "done";
const RUNNING: &str = "running:";
const ABSENT: &str = "";

/// Every change is this one swap: if the key holds `ARGV[1]`, give it `ARGV[2]` for `ARGV[3]` ms.
/// It returns what the key held.
static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local held = redis.call('GET', KEYS[1]) or ''
         if held == ARGV[1] then
           if ARGV[2] == '' then redis.call('DEL', KEYS[1])
           else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
         end
         return held",
    )
});

/// A dedupe store in Redis, for any number of processes.
///
/// Whatever Redis loses, to a restart or to eviction, can be handled a second time.
pub struct RedisStore {
    client: Client,
    /// Empty once a call has been given up on.
    connection: Mutex<Option<Arc<ConnectionManager>>>,
}

/// Discards the connection if it is dropped before its call was answered. After a failover a socket
/// can stay silent for many minutes, and the driver reconnects only on an error.
struct Unanswered<'a> {
    store: &'a RedisStore,
    connection: Option<Arc<ConnectionManager>>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(silent) = &self.connection {
            self.store
                .slot()
                .take_if(|current| Arc::ptr_eq(current, silent));
        }
    }
}

impl RedisStore {
    /// A store on a client of your own, such as one with its own certificates.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached.
    pub async fn with_client(client: Client) -> Result<Self, StoreError> {
        let connection = ConnectionManager::new_with_config(client.clone(), config()).await;
        let connection = Mutex::new(Some(Arc::new(connection.map_err(StoreError::unavailable)?)));
        Ok(Self { client, connection })
    }

    /// Connects to a `redis://` URL, or to `rediss://` if a TLS feature of `redis` is on.
    ///
    /// # Errors
    ///
    /// If the URL is malformed or the server cannot be reached.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let client = Client::open(url).map_err(|_| {
            let message = "the Redis URL is malformed, or needs a TLS feature of the crate `redis`";
            StoreError::new(StoreErrorKind::InvalidUrl, message)
        })?;
        Self::with_client(client).await
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<ConnectionManager>>> {
        self.connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self) -> Result<Arc<ConnectionManager>, StoreError> {
        let mut slot = self.slot();
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let connection = ConnectionManager::new_lazy_with_config(self.client.clone(), config());
        Ok(slot
            .insert(Arc::new(connection.map_err(StoreError::unavailable)?))
            .clone())
    }

    async fn swap(
        &self,
        key: DeliveryKey,
        from: &str,
        to: &str,
        lifetime: Duration,
    ) -> Result<String, StoreError> {
        let shared = self.connection()?;
        let mut connection = ConnectionManager::clone(&shared);
        let mut call = Unanswered {
            store: self,
            connection: Some(shared),
        };
        let held = SWAP
            .key(format!("tower-webhook:1:{key}"))
            .arg(from)
            .arg(to)
            .arg(millis(lifetime).max(1))
            .invoke_async(&mut connection)
            .await;
        call.connection = None;
        held.map_err(StoreError::unavailable)
    }

    fn replace(
        &self,
        key: DeliveryKey,
        from: String,
        to: String,
        lifetime: Duration,
    ) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.swap(key, &from, &to, lifetime).await? == from) })
    }
}

fn config() -> ConnectionManagerConfig {
    ConnectionManagerConfig::new()
        // The layer has its own timeout, and the driver's 500 ms would override it.
        .set_response_timeout(None)
        .set_connection_timeout(Some(Duration::from_secs(5)))
        // The next call tries again, so backing off would only delay the recovery.
        .set_number_of_retries(1)
}

fn running(claim: Claim) -> String {
    format!("{RUNNING}{}", const_hex::encode(claim.token))
}

impl DedupeStore for RedisStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        Box::pin(async move {
            match self
                .swap(claim.key, ABSENT, &running(claim), lease)
                .await?
                .as_str()
            {
                ABSENT => Ok(ClaimOutcome::Granted),
                DONE => Ok(ClaimOutcome::Done),
                held if held.starts_with(RUNNING) => Ok(ClaimOutcome::Running),
                _ => Err(StoreError::new(
                    StoreErrorKind::UnknownFormat,
                    format_args!("the value for {} is not in format version 1", claim.key),
                )),
            }
        })
    }

    fn renew(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, bool> {
        self.replace(claim.key, running(claim), running(claim), lease)
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        self.replace(claim.key, running(claim), DONE.into(), retention)
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        self.replace(claim.key, running(claim), ABSENT.into(), Duration::ZERO)
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        self.replace(key, DONE.into(), ABSENT.into(), Duration::ZERO)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
