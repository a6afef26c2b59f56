//! Caches fetched keys, and rate-limits the fetches.
//!
//! The key id comes from an unauthenticated request. A flood of made-up ids must cause few fetches,
//! and must not evict a key that is in use or block its refresh.
//!
//! The flood can still delay a certificate that was never fetched. Only the fetch tells its URL from
//! a made-up one, so any bound on fetches applies to both.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{FutureExt, Shared, WeakShared};

use super::client::Client;
use crate::{
    clock::Instant,
    scheme::{erased::BoxFuture, key::Key},
    senders::{description::KeyLocation, json::Object},
    verify::{keys::KeyRing, lookup::Tenant, prepared::PreparedScheme},
};

/// How long a key is used before it is refreshed, unless its `Cache-Control` says less.
const MAX_AGE: Duration = Duration::from_hours(1);
const MIN_AGE: Duration = Duration::from_secs(1);
/// While the refresh fails, a key stays in use up to this age, and the refresh is retried after a
/// pause.
const MAX_STALE: Duration = Duration::from_hours(24);
const RETRY_PAUSE: Duration = Duration::from_mins(1);
/// The rate limit on fetching unknown keys: a burst of this many, then one for each interval.
const BURST: u32 = 16;
const INTERVAL: Duration = Duration::from_secs(1);
/// SNS has one or two certificates in each region.
const CAPACITY: usize = 128;

pub(super) struct Cache {
    client: Arc<Client>,
    location: KeyLocation,
    scheme: Arc<PreparedScheme>,
    state: Mutex<State>,
}

type Fetch = BoxFuture<'static, Result<Entry, String>>;

struct State {
    entries: HashMap<String, Entry>,
    /// Concurrent requests for one URL share a fetch, which is dropped with the last of them.
    in_flight: HashMap<String, WeakShared<Fetch>>,
    /// The rate limiter's state (GCRA). Each fetch of an unknown key adds one interval.
    busy_until: Instant,
}

#[derive(Clone)]
struct Entry {
    keys: Tenant,
    ring: Arc<KeyRing>,
    /// The ids in a key set. A certificate has only its URL.
    ids: Option<Arc<[String]>>,
    fetched: Instant,
    refresh_at: Instant,
}

enum Step {
    Use(Tenant),
    /// With the keys to use if the fetch fails.
    Await(Shared<Fetch>, Option<Tenant>),
}

impl Cache {
    pub(super) fn new(
        client: Arc<Client>,
        location: KeyLocation,
        scheme: Arc<PreparedScheme>,
    ) -> Self {
        let state = Mutex::new(State {
            entries: HashMap::new(),
            in_flight: HashMap::new(),
            busy_until: Instant::now(),
        });
        Self {
            client,
            location,
            scheme,
            state,
        }
    }

    pub(super) async fn get(self: Arc<Self>, key_id: String) -> Result<Option<Tenant>, String> {
        match self.next_step(&key_id, Instant::now())? {
            Step::Use(keys) => Ok(Some(keys)),
            Step::Await(fetch, stale) => match fetch.await {
                Ok(entry) => Ok(entry.has(&key_id).then_some(entry.keys)),
                Err(error) => stale.map(Some).ok_or(error),
            },
        }
    }

    fn next_step(self: &Arc<Self>, key_id: &str, now: Instant) -> Result<Step, String> {
        let url = match self.location {
            KeyLocation::Url => key_id,
            KeyLocation::KeySet(url) => url,
        };
        let mut state = self.lock();
        let cached = state.entries.get_mut(url).filter(|it| it.has(key_id));
        let (mut is_refresh, mut stale) = (false, None);
        if let Some(entry) = cached {
            is_refresh = now >= entry.refresh_at;
            if is_refresh {
                // Other requests go on with the old key meanwhile, and after a failure.
                entry.refresh_at = now + RETRY_PAUSE;
            }
            stale = (now < entry.fetched + MAX_STALE).then(|| entry.keys.clone());
        }
        if !is_refresh && let Some(keys) = stale {
            return Ok(Step::Use(keys));
        }
        if let Some(fetch) = state.in_flight.get(url).and_then(WeakShared::upgrade) {
            return Ok(Step::Await(fetch, stale));
        }
        // A key that was fetched before, however long ago, is not made up. Its refresh has a pause of
        // its own, and is exempt from the rate limit so that a flood cannot block it.
        if !is_refresh {
            if state.busy_until > now + INTERVAL * (BURST - 1) {
                return Err("the rate limit on fetching unknown keys was reached".into());
            }
            state.busy_until = state.busy_until.max(now) + INTERVAL;
        }
        let fetch = self.clone().fetch(url.to_owned()).boxed().shared();
        state
            .in_flight
            .extend(fetch.downgrade().map(|fetch| (url.to_owned(), fetch)));
        Ok(Step::Await(fetch, stale))
    }

    async fn fetch(self: Arc<Self>, url: String) -> Result<Entry, String> {
        let _in_flight = InFlight(&self, &url);
        let failed = |cause: &dyn std::fmt::Display| format!("cannot fetch {url}: {cause}");
        let response = self
            .client
            .get(&url)
            .await
            .map_err(|error| failed(&error))?;
        let keys = Tenant::of(
            None,
            vec![Key::new(String::from_utf8_lossy(&response.body))],
        );
        let ring = keys
            .key_ring(std::slice::from_ref(&self.scheme))
            .map_err(|error| failed(&error))?;
        let ids = matches!(self.location, KeyLocation::KeySet(_)).then(|| {
            let jwks = Object::parse(&response.body).and_then(|set| set.objects("keys"));
            jwks.iter()
                .flatten()
                .filter_map(|jwk| jwk.text("kid"))
                .collect()
        });
        let fetched = Instant::now();
        let refresh_at = fetched + response.max_age.unwrap_or(MAX_AGE).clamp(MIN_AGE, MAX_AGE);
        let entry = Entry {
            keys,
            ring,
            ids,
            fetched,
            refresh_at,
        };
        self.lock().insert(url.clone(), entry.clone());
        Ok(entry)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Removes a fetch from `in_flight`, whether it finishes or is dropped.
struct InFlight<'a>(&'a Cache, &'a str);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.lock().in_flight.remove(self.1);
    }
}

impl State {
    /// When the cache is full, a key that has never verified a delivery goes first.
    fn insert(&mut self, url: String, entry: Entry) {
        if self
            .entries
            .remove(&url)
            .is_some_and(|old| old.ring.has_matched.load(Relaxed))
        {
            entry.ring.has_matched.store(true, Relaxed);
        }
        if self.entries.len() >= CAPACITY {
            let least_useful = self
                .entries
                .iter()
                .min_by_key(|(_, it)| (it.ring.has_matched.load(Relaxed), it.fetched));
            if let Some(url) = least_useful.map(|(url, _)| url.clone()) {
                self.entries.remove(&url);
            }
        }
        self.entries.insert(url, entry);
    }
}

impl Entry {
    fn has(&self, key_id: &str) -> bool {
        self.ids
            .as_ref()
            .is_none_or(|ids| ids.iter().any(|id| id == key_id))
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use http::{Request, Response};
    use tower::{Layer, ServiceExt};

    use super::*;
    use crate::{
        Signer, Verifier, VerifyWebhookLayer,
        middleware::BufferedBody,
        senders::{self, FetchedKeys},
        verify::keys::KeySource,
    };

    /// A signer, and a verifier with its cache whose host serves the signer's key at every URL.
    fn paypal() -> (Signer, Verifier<FetchedKeys>, Arc<Cache>) {
        let scheme = senders::paypal("WH1");
        let pair = Signer::generate_key_pair(&scheme).unwrap();
        let signer = Signer::for_scheme(scheme.clone(), [pair.private_key()]).unwrap();
        let host = tower::service_fn(move |_| {
            std::future::ready(Response::builder().body(pair.public_key().to_owned()))
        });
        let verifier = Verifier::fetching(scheme, host).unwrap();
        let KeySource::Lookup(keys) = &verifier.keys else {
            panic!("the keys are not fetched");
        };
        let cache = keys.0.clone();
        (signer, verifier, cache)
    }

    // A unit test, since the public API cannot move the cache's clock by a day.
    #[tokio::test]
    async fn a_flood_cannot_block_the_refresh_of_a_key_that_was_idle_for_days() {
        let (_, _, cache) = paypal();
        assert!(cache.clone().get("/real".into()).await.unwrap().is_some());

        // Within a day, the old key is the fallback if its refresh fails.
        let step = cache.next_step("/real", Instant::now() + Duration::from_hours(23));
        assert!(matches!(step, Ok(Step::Await(_, Some(_)))));
        drop(step);

        let later = Instant::now() + 2 * MAX_STALE;
        let mut flood = (0..=BURST).map(|number| cache.next_step(&format!("/{number}"), later));
        assert!(flood.any(|step| step.is_err()));

        // The expired key is fetched again, and is no fallback if that fails.
        let step = cache.next_step("/real", later);
        assert!(matches!(step, Ok(Step::Await(_, None))));

        // If that fetch comes to nothing, the key is no way around the rate limit.
        drop(step);
        assert!(cache.next_step("/real", later).is_err());
    }

    // A unit test, since the rate limit would make a flood through the public API take minutes.
    #[tokio::test]
    async fn a_flood_of_real_certificates_does_not_evict_the_one_in_use() {
        let (signer, verifier, cache) = paypal();
        let handler = tower::service_fn(async |_| Response::builder().body(String::new()));
        let service = VerifyWebhookLayer::new(verifier).layer(handler);
        let request = signer
            .sign_delivery(Request::new("{}"), "1", SystemTime::now())
            .unwrap();
        let url = request.headers()["paypal-cert-url"]
            .to_str()
            .unwrap()
            .to_owned();
        let response = service.oneshot(request.map(BufferedBody::from)).await;
        assert_eq!(response.unwrap().status(), 200);

        for number in 0..2 * CAPACITY {
            cache.lock().busy_until = Instant::now();
            cache.clone().get(format!("/{number}")).await.unwrap();
        }
        let state = cache.lock();
        assert!(state.entries.contains_key(&url));
        assert_eq!((state.entries.len(), state.in_flight.len()), (CAPACITY, 0));
    }
}
