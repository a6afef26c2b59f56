//! A dedupe store in Redis: one server, a cluster, or the primary that Sentinel names.

mod connection;

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::{Client, RedisError, RedisResult, Script, cluster::ClusterClient};

use self::connection::{Connection, Connector};
use super::time::millis;
use crate::{
    dedupe::{ClaimOutcome, DedupeStore},
    delivery::{
        Claim, DeliveryKey, StoreError, StoreFuture, claim::random_bytes, error::StoreErrorKind,
        timeout::with_timeout,
    },
};

const DONE: &str = "done";
const RUNNING: &str = "running:";
const ABSENT: &str = "";

const START_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// The compare-and-swap behind every operation: if the key is absent or holds `ARGV[1]`, set it to
/// `ARGV[2]` for `ARGV[3]` ms, or delete it if that is empty. It returns the previous value.
static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local held = redis.call('GET', KEYS[1]) or ''
         if held == '' or held == ARGV[1] then
           if ARGV[2] == '' then redis.call('DEL', KEYS[1])
           else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
         end
         return held",
    )
});

/// A dedupe store in Redis 6.2 or later, for any number of processes.
///
/// Whatever Redis loses, to a restart, a failover or eviction, can be handled a second time.
///
/// ```
/// use std::sync::Arc;
/// use tower_webhook::dedupe::DedupeLayer;
/// use tower_webhook::store::{RedisStore, StoreError, StoreErrorKind};
///
/// /// `url` is like `redis://127.0.0.1`.
/// async fn layer(url: &str) -> Result<DedupeLayer, StoreError> {
///     Ok(DedupeLayer::new(Arc::new(RedisStore::connect(url).await?), "forms"))
/// }
///
/// # futures_executor::block_on(async {
/// assert_eq!(layer("not a URL").await.unwrap_err().kind(), StoreErrorKind::InvalidUrl);
/// # });
/// ```
pub struct RedisStore {
    connector: Connector,
}

impl RedisStore {
    /// Connects to a `redis://` URL, or to `rediss://` if a TLS feature of `redis` is on. For a
    /// cluster, pass the URL of any node.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, or the server cannot be reached or refuses a test write.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let client = Client::open(url).map_err(|_| {
            let message = "the Redis URL is malformed, or needs a TLS feature of the crate `redis`";
            StoreError::new(StoreErrorKind::InvalidUrl, message)
        })?;
        Self::with_client(client).await
    }

    /// Creates a store on a [`redis`](super::redis) 1 client of your own, such as one with its own
    /// certificates.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached or refuses a test write.
    pub async fn with_client(client: Client) -> Result<Self, StoreError> {
        Self::with_discovery(move || std::future::ready(Ok(client.clone()))).await
    }

    /// Creates a store on a cluster client of your own, such as one with several seed nodes or its
    /// own certificates.
    ///
    /// # Errors
    ///
    /// As for [`with_client`](Self::with_client).
    pub async fn with_cluster(client: ClusterClient) -> Result<Self, StoreError> {
        let client = Arc::new(client);
        Self::start(Connector::new(move || {
            Connection::to_cluster(client.clone())
        }))
        .await
    }

    /// Creates a store that calls `find_primary` whenever it connects: at the start, and after a
    /// failover. This is how to use Sentinel, with the feature `sentinel` of the crate `redis`:
    ///
    /// ```no_run
    /// use tower_webhook::store::RedisStore;
    ///
    /// # async fn store() -> Result<(), tower_webhook::store::StoreError> {
    /// let store = RedisStore::with_discovery(|| async {
    ///     let urls = vec!["redis://sentinel-1:26379", "redis://sentinel-2:26379"];
    ///     redis::sentinel::Sentinel::build(urls)?.async_master_for("mymaster", None).await
    /// })
    /// .await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`with_client`](Self::with_client), or if `find_primary` fails.
    pub async fn with_discovery<F>(
        find_primary: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<Self, StoreError>
    where
        F: Future<Output = RedisResult<Client>> + Send + 'static,
    {
        Self::start(Connector::new(move || {
            let client = find_primary();
            async move { Connection::to_server(client.await?).await }
        }))
        .await
    }

    /// Claims and releases a random key, which exercises every permission that the store needs.
    async fn start(connector: Connector) -> Result<Self, StoreError> {
        let store = Self { connector };
        let claim = Claim {
            key: DeliveryKey(random_bytes()?),
            token: random_bytes()?,
        };
        with_timeout(START_UP_TIMEOUT, store.claim(claim, START_UP_TIMEOUT)).await?;
        with_timeout(START_UP_TIMEOUT, store.release(claim)).await?;
        Ok(store)
    }

    async fn swap(
        &self,
        key: DeliveryKey,
        from: &str,
        to: &str,
        lifetime: Duration,
    ) -> Result<String, StoreError> {
        let mut swap = SWAP.key(format!("tower-webhook:1:{key}"));
        swap.arg(from).arg(to).arg(millis(lifetime).max(1));
        self.connector.invoke(&swap).await.map_err(to_store_error)
    }
}

/// Converts the driver's error, and says how to fix one that needs an operator.
fn to_store_error(error: RedisError) -> StoreError {
    let text = error.to_string();
    let remedy = match error.code() {
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => {
            "correct the user and the password in the URL"
        }
        Some("NOAUTH") => "put the password in the URL, as in redis://:PASSWORD@HOST",
        Some("READONLY") => "this server is a replica; connect to the primary",
        // A command that a script may not run is reported as a plain error.
        code if code == Some("NOPERM") || text.contains("The user executing the script") => {
            "grant the user ~tower-webhook:* +evalsha +script|load +get +set +del +cluster|slots"
        }
        _ if text.contains("unknown command") => {
            "connect to a server that runs scripts; for Sentinel, use RedisStore::with_discovery"
        }
        _ => return StoreError::unavailable(text),
    };
    StoreError::new(
        StoreErrorKind::Misconfigured,
        format_args!("Redis refuses the store ({text}): {remedy}"),
    )
}

fn running(claim: Claim) -> String {
    format!("{RUNNING}{}", const_hex::encode(claim.token))
}

impl DedupeStore for RedisStore {
    fn claim(&self, claim: Claim, lease: Duration) -> StoreFuture<'_, ClaimOutcome> {
        Box::pin(async move {
            let mine = running(claim);
            match &*self.swap(claim.key, &mine, &mine, lease).await? {
                held if held == ABSENT || held == mine => Ok(ClaimOutcome::Granted),
                DONE => Ok(ClaimOutcome::Done),
                held if held.starts_with(RUNNING) => Ok(ClaimOutcome::Running),
                _ => Err(StoreError::new(
                    StoreErrorKind::UnknownFormat,
                    format_args!("the value for {} is not in format version 1", claim.key),
                )),
            }
        })
    }

    fn complete(&self, claim: Claim, retention: Duration) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let mine = running(claim);
            let held = self.swap(claim.key, &mine, DONE, retention).await?;
            Ok(held == ABSENT || held == mine)
        })
    }

    fn release(&self, claim: Claim) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            let mine = running(claim);
            Ok(self.swap(claim.key, &mine, ABSENT, Duration::ZERO).await? == mine)
        })
    }

    fn forget(&self, key: DeliveryKey) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.swap(key, DONE, ABSENT, Duration::ZERO).await? == DONE) })
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
