//! One shared connection to Redis, replaced when it fails, goes silent or leads to a replica.

use std::{
    collections::{BTreeSet, HashMap},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisResult,
    ScriptInvocation, Value, aio::MultiplexedConnection, cluster::ClusterClient,
    cluster_async::ClusterConnection,
};
use tokio::sync::Mutex;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Connection {
    Server(MultiplexedConnection),
    /// The client is kept for reconnecting, since the seed node may be gone by then.
    Cluster(ClusterConnection, Arc<ClusterClient>),
}

impl Connection {
    /// Connects to the client's server, or to its whole cluster if it is a node of one.
    pub(super) async fn to_server(client: Client) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new()
            // The layer has its own timeout, and the driver's 500 ms would override it.
            .set_response_timeout(None)
            .set_connection_timeout(Some(CONNECT_TIMEOUT));
        let mut server = client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        // Every user may send `HELLO`. Whatever makes it fail also fails the call that follows.
        let hello: RedisResult<HashMap<String, Value>> =
            redis::cmd("HELLO").query_async(&mut server).await;
        let mode = hello.ok().and_then(|mut hello| hello.remove("mode"));
        if mode
            .and_then(|mode| String::from_redis_value(mode).ok())
            .as_deref()
            != Some("cluster")
        {
            return Ok(Self::Server(server));
        }
        let slots = redis::cmd("CLUSTER")
            .arg("SLOTS")
            .query_async(&mut server)
            .await?;
        let nodes = all_nodes(client.get_connection_info(), slots);
        Self::to_cluster(Arc::new(ClusterClient::new(nodes)?)).await
    }

    pub(super) async fn to_cluster(client: Arc<ClusterClient>) -> RedisResult<Self> {
        Ok(Self::Cluster(client.get_async_connection().await?, client))
    }
}

/// Returns `first`, and each node in a reply to `CLUSTER SLOTS` with the settings of `first`. Each
/// entry of the reply is two slot numbers, and then a host and a port for each node that serves
/// them.
fn all_nodes(first: &ConnectionInfo, slots: Vec<Vec<Value>>) -> Vec<ConnectionInfo> {
    let address = |node: &Value| {
        let [host, port] = node.as_sequence()?.first_chunk()?;
        Some((
            String::from_redis_value_ref(host).ok()?,
            u16::from_redis_value_ref(port).ok()?,
        ))
    };
    let addresses: BTreeSet<_> = slots.iter().flatten().filter_map(address).collect();
    let others = addresses.into_iter().map(|address| {
        let mut addr = first.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut addr
        {
            (*host, *port) = address;
        }
        first.clone().set_addr(addr)
    });
    others.chain([first.clone()]).collect()
}

type Connecting = Pin<Box<dyn Future<Output = RedisResult<Connection>> + Send>>;

pub(super) struct Connector {
    connect: Box<dyn Fn() -> Connecting + Send + Sync>,
    /// Locked while connecting, so that concurrent calls share one new connection.
    current: Mutex<Option<Arc<Shared>>>,
}

struct Shared {
    connection: Connection,
    is_broken: AtomicBool,
}

/// Marks its connection as broken unless it is disarmed. After a failover a socket can stay silent
/// for many minutes, and the only sign is a call that times out and is dropped.
struct BrokenOnDrop<'a>(Option<&'a Shared>);

impl Drop for BrokenOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(shared) = self.0 {
            shared.is_broken.store(true, Relaxed);
        }
    }
}

impl Connector {
    pub(super) fn new<F>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = RedisResult<Connection>> + Send + 'static,
    {
        Self {
            connect: Box::new(move || Box::pin(connect())),
            current: Mutex::default(),
        }
    }

    /// Runs a script, and once more on a new connection if the first turns out to be broken.
    pub(super) async fn invoke(&self, script: &ScriptInvocation<'_>) -> RedisResult<String> {
        let shared = self.connection().await?;
        match shared.invoke(script).await {
            Err(_) if shared.is_broken.load(Relaxed) => {
                self.connection().await?.invoke(script).await
            }
            result => result,
        }
    }

    async fn connection(&self) -> RedisResult<Arc<Shared>> {
        let mut current = self.current.lock().await;
        if let Some(shared) = current
            .as_ref()
            .filter(|shared| !shared.is_broken.load(Relaxed))
        {
            return Ok(shared.clone());
        }
        let connection = match current.as_ref().map(|broken| &broken.connection) {
            Some(Connection::Cluster(_, client)) => Connection::to_cluster(client.clone()).await?,
            _ => (self.connect)().await?,
        };
        let shared = Arc::new(Shared {
            connection,
            is_broken: AtomicBool::new(false),
        });
        Ok(current.insert(shared).clone())
    }
}

impl Shared {
    async fn invoke(&self, script: &ScriptInvocation<'_>) -> RedisResult<String> {
        let mut guard = BrokenOnDrop(Some(self));
        let result = match self.connection.clone() {
            Connection::Server(mut server) => script.invoke_async(&mut server).await,
            Connection::Cluster(mut cluster, _) => script.invoke_async(&mut cluster).await,
        };
        // A demoted primary keeps its connections, and refuses every write on them.
        let is_broken = result.as_ref().is_err_and(|error| {
            error.is_io_error()
                || error.is_unrecoverable_error()
                || matches!(error.code(), Some("READONLY" | "MASTERDOWN" | "MOVED"))
        });
        if !is_broken {
            guard.0 = None;
        }
        result
    }
}
