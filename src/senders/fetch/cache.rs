//! Caches fetched keys, and bounds the fetches in flight.
//!
//! The key id comes from an unauthenticated request, and only a fetch tells a new certificate's URL
//! from a made-up one. A limit on the rate of fetches would let a trickle of made-up ids block real
//! ones, so only their number at one time is limited. A key set is one document for all ids, so its
//! fetches can be spaced out.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::{FutureExt, Shared, WeakShared};

use crate::{
    clock::Instant,
    deadline::Deadline,
    senders::{client::Client, json::Object, summary::KeyLocation},
    signature::{BoxFuture, Key, key_ring::KeyRing},
    verify::{
        lookup::{lookup_failed, unknown_key},
        verifier::Lookup,
    },
};

/// How long a key is used before it is refreshed, unless its `Cache-Control` says less.
const MAX_AGE: Duration = Duration::from_hours(1);
/// The least time for which a key is used, whatever its `Cache-Control` says.
const MIN_AGE: Duration = Duration::from_secs(1);
/// While the refresh fails, a key stays in use up to this age, and the refresh is retried after a
/// pause.
const MAX_STALE: Duration = Duration::from_hours(24);
const RETRY_PAUSE: Duration = Duration::from_mins(1);
/// The longest that a request waits for the next fetch of a key set to start.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// Room for 100 made-up ids a second if each response takes 2 s, in a quarter of the usual limit on a
/// process's sockets.
const MAX_IN_FLIGHT: usize = 256;
/// SNS has one or two certificates in each region.
const CAPACITY: usize = 128;

const TOO_SOON: &str =
    "no known key has the request's key id, and it is too soon to fetch the keys again";

pub(super) struct Cache {
    client: Client,
    location: KeyLocation,
    scheme: KeyRing,
    state: Mutex<State>,
}

type Fetch = BoxFuture<'static, Result<Entry, String>>;

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    /// Concurrent requests for one URL share a fetch, which is dropped with the last of them.
    in_flight: HashMap<String, WeakShared<Fetch>>,
    /// No other fetch of the key set starts before then.
    paused_until: Option<Instant>,
}

#[derive(Clone)]
struct Entry {
    ring: Arc<KeyRing>,
    /// The ids in a key set. A certificate has only its URL.
    ids: Option<Arc<[String]>>,
    /// When its fetch started, since the response may wait for a request to take it.
    fetched: Instant,
    refresh_at: Instant,
    used: Instant,
}

enum Step {
    Use(Arc<KeyRing>),
    /// With the keys to use if the fetch fails.
    Await(Shared<Fetch>, Option<Arc<KeyRing>>),
}

impl Cache {
    pub(super) fn new(client: Client, location: KeyLocation, scheme: KeyRing) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self {
            client,
            location,
            scheme,
            state,
        })
    }

    pub(super) fn into_lookup(self: Arc<Self>) -> impl Fn(String) -> Lookup {
        // Until another may start, a key set's fetch outlives its requests, and the next one resumes it.
        // Otherwise requests that hang up could keep every fetch from finishing.
        let kept = Mutex::new(None);
        move |key_id| {
            let arrived = Instant::now();
            let is_paused = || self.lock().paused_until > Some(arrived);
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.take_if(|_| !is_paused());
            let step = self.next_step(&key_id, arrived);
            if let Ok(Step::Await(fetch, _)) = &step
                && is_paused()
            {
                *kept = Some(fetch.clone());
            }
            Box::pin(async move {
                match step.map_err(lookup_failed)? {
                    Step::Use(ring) => Ok(ring),
                    Step::Await(fetch, stale) => match fetch.await {
                        Ok(entry) if entry.has(&key_id) => Ok(entry.ring),
                        // The key may be newer than the response.
                        Ok(entry) if entry.fetched < arrived => Err(lookup_failed(TOO_SOON)),
                        Ok(_) => Err(unknown_key()),
                        Err(error) => stale.ok_or_else(|| lookup_failed(error)),
                    },
                }
            })
        }
    }

    /// Every request that finds its key due waits for the refresh. If some went on with the old key,
    /// whoever holds a withdrawn one could start the refresh, use the key and hang up, again and again.
    fn next_step(self: &Arc<Self>, key_id: &str, now: Instant) -> Result<Step, &'static str> {
        let url = match self.location {
            KeyLocation::Url => key_id,
            KeyLocation::KeySet { url, .. } => url,
        };
        let mut state = self.lock();
        let mut stale = None;
        if let Some(entry) = state.entries.get_mut(url) {
            entry.used = now;
            if entry.has(key_id) && now < entry.fetched + MAX_STALE {
                if now < entry.refresh_at {
                    return Ok(Step::Use(entry.ring.clone()));
                }
                stale = Some(entry.ring.clone());
            }
        } else if state.in_flight.len() >= MAX_IN_FLIGHT && !state.in_flight.contains_key(url) {
            return Err("too many unknown keys are being fetched");
        }
        if let Some(fetch) = state.in_flight.get(url).and_then(WeakShared::upgrade) {
            return Ok(Step::Await(fetch, stale));
        }
        let pause = state
            .paused_until
            .unwrap_or(now)
            .saturating_duration_since(now);
        if pause > MAX_WAIT {
            return Err(TOO_SOON);
        }
        if let KeyLocation::KeySet { min_interval, .. } = self.location {
            state.paused_until = Some(now + pause + min_interval);
        }
        let in_flight = InFlight(self.clone(), url.to_owned());
        let fetch = in_flight.run(pause).boxed().shared();
        let weak = fetch.downgrade().map(|weak| (url.to_owned(), weak));
        state.in_flight.extend(weak);
        Ok(Step::Await(fetch, stale))
    }

    async fn fetch(&self, url: &str) -> Result<Entry, String> {
        let now = Instant::now();
        let response = self.client.get(url).await?;
        let keys = [Key::new(String::from_utf8_lossy(&response.body))];
        let ring = self
            .scheme
            .with_keys(&keys, None)
            .map_err(|it| it.to_string())?;
        let ids = match self.location {
            KeyLocation::Url => None,
            KeyLocation::KeySet { list, id, .. } => {
                let set = Object::parse(&response.body).unwrap_or_default();
                let ids = set.objects(list, |key| Some(key.text(id)));
                Some(ids.into_iter().flatten().flatten().collect())
            }
        };
        Ok(Entry {
            ring,
            ids,
            fetched: now,
            refresh_at: now + response.max_age.unwrap_or(MAX_AGE).clamp(MIN_AGE, MAX_AGE),
            used: now,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A fetch of one URL. It leaves `in_flight` whether it finishes or is dropped, but only one that
/// finishes changes an entry.
struct InFlight(Arc<Cache>, String);

impl InFlight {
    async fn run(self, pause: Duration) -> Result<Entry, String> {
        let Self(cache, url) = &self;
        let mut deadline = Deadline::default();
        let fetched = match poll_fn(|cx| deadline.poll(pause, cx)).await {
            Ok(()) => cache.fetch(url).await,
            Err(error) => Err(error.to_string()),
        };
        let mut state = cache.lock();
        if let Ok(entry) = &fetched {
            state.insert(url.clone(), entry.clone());
        }
        let retry_at = fetched.is_err().then(|| Instant::now() + RETRY_PAUSE);
        // A known key must not come due while no fetch may start.
        if let (Some(earliest), Some(entry)) =
            (retry_at.max(state.paused_until), state.entries.get_mut(url))
        {
            entry.refresh_at = entry.refresh_at.max(earliest);
        }
        drop(state);
        fetched.map_err(|cause| format!("cannot fetch {url}: {cause}"))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.lock().in_flight.remove(&self.1);
    }
}

impl State {
    /// When the cache is full, the key that was asked for longest ago goes first.
    fn insert(&mut self, url: String, entry: Entry) {
        self.entries.insert(url, entry);
        if self.entries.len() > CAPACITY {
            let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.used);
            if let Some(url) = oldest.map(|(url, _)| url.clone()) {
                self.entries.remove(&url);
            }
        }
    }
}

impl Entry {
    fn has(&self, key_id: &str) -> bool {
        self.ids
            .as_ref()
            .is_none_or(|ids| ids.iter().any(|id| id == key_id))
    }
}

// Unit tests, since the public API cannot move the cache's clock by a day.
#[cfg(all(test, feature = "rsa"))]
mod tests {
    use std::assert_matches;

    use http::Response;

    use super::*;
    use crate::{Signer, senders};

    /// A cache whose host serves one key at every URL.
    fn cache() -> Arc<Cache> {
        let scheme = senders::paypal("WH1");
        let pair = Signer::generate_key_pair(&scheme).unwrap();
        let host = tower::service_fn(move |_| {
            std::future::ready(Response::builder().body(pair.public_key().to_owned()))
        });
        Cache::new(
            Client::new(host),
            KeyLocation::Url,
            scheme.into_ring().unwrap(),
        )
    }

    #[tokio::test]
    async fn a_flood_cannot_block_the_refresh_of_a_key_that_was_idle_for_days() {
        let cache = cache();
        assert!(cache.clone().into_lookup()("/real".into()).await.is_ok());
        let has_fallback = |age| match cache.next_step("/real", Instant::now() + age) {
            Ok(Step::Await(_, stale)) => stale.is_some(),
            _ => panic!("the key is not fetched again"),
        };

        let flood: Vec<_> = (0..=MAX_IN_FLIGHT)
            .map(|number| cache.next_step(&format!("/{number}"), Instant::now()))
            .collect();
        let started: Vec<_> = flood.iter().map(Result::is_ok).collect();
        assert_matches!(started[..], [true, .., true, false]);

        assert!(has_fallback(Duration::from_hours(23)));
        assert!(!has_fallback(2 * MAX_STALE));
        drop(flood);
        assert!(cache.lock().in_flight.is_empty());
    }

    #[tokio::test]
    async fn a_flood_of_real_certificates_does_not_evict_the_one_in_use() {
        let cache = cache();
        let get = async |url: &str| cache.clone().into_lookup()(url.into()).await.unwrap();
        let first = get("/real").await;
        for number in 0..2 * CAPACITY {
            get(&format!("/{number}")).await;
            assert!(Arc::ptr_eq(&first, &get("/real").await));
        }
        assert_eq!(cache.lock().entries.len(), CAPACITY);
    }
}
