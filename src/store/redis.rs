use std::{fmt, sync::LazyLock, time::Duration};

use redis::{
    Client, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

use super::time::millis;
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{Claim, DeliveryKey, StoreError, StoreErrorKind, StoreFuture},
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
#[derive(Clone)]
pub struct RedisStore {
    connection: ConnectionManager,
}

impl RedisStore {
    /// A store on a connection of your own.
    pub fn new(connection: ConnectionManager) -> Self {
        Self { connection }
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
        let config = ConnectionManagerConfig::new()
            // The layer has its own timeout, and the driver's 500 ms would override it.
            .set_response_timeout(None)
            .set_connection_timeout(Some(Duration::from_secs(5)))
            // The next call tries again, so backing off would only delay the recovery.
            .set_number_of_retries(1);
        let connection = ConnectionManager::new_with_config(client, config).await;
        connection.map(Self::new).map_err(StoreError::unavailable)
    }

    async fn swap(
        &self,
        key: DeliveryKey,
        from: &str,
        to: &str,
        lifetime: Duration,
    ) -> Result<String, StoreError> {
        SWAP.key(format!("tower-webhook:1:{key}"))
            .arg(from)
            .arg(to)
            .arg(millis(lifetime).max(1))
            .invoke_async(&mut self.connection.clone())
            .await
            .map_err(StoreError::unavailable)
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
