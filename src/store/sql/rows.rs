//! Converts between inbox rows and the crate's types.
//!
//! Senders' text is stored as bytes, because PostgreSQL refuses NUL in text.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{
    delivery::{Claim, DeliveryKey, StoreError, claim::random_bytes, error::StoreErrorKind},
    inbox::{
        Delivery, DeliverySummary, Job, State,
        backend::{ClaimRequest, Claimed, NextState, Update},
    },
    store::time::millis,
};

/// A larger delivery is claimed without its body, which is read as its job starts.
pub(super) const MAX_INLINE_SIZE: i64 = 256 * 1024;

/// After an outage, every process stores what it has held within this time. An order key waits for that.
const TIME_TO_STORE_HELD: Duration = Duration::from_secs(5);

/// The state of a row of `tower_webhook_deliveries AS d`, as an operator knows it.
pub(super) const STATE: &str = "CASE WHEN d.is_committed THEN 'done' WHEN d.state IN ('dead', 'done') THEN d.state
    WHEN d.token IS NOT NULL AND d.lease_until > (SELECT now FROM tower_webhook_clock) THEN 'running' ELSE 'pending' END";

/// An index entry has a limited size. PostgreSQL's `enqueue.sql` cuts a name to the same length.
pub(super) fn tenant_prefix(tenant: &[u8]) -> &[u8] {
    &tenant[..tenant.len().min(128)]
}

pub(super) struct NewRow<'a> {
    pub(super) key: &'a [u8],
    pub(super) namespace: &'a str,
    pub(super) scheme: Option<&'a str>,
    pub(super) tenant: Option<&'a [u8]>,
    pub(super) id: Option<&'a [u8]>,
    pub(super) sent_at: Option<i64>,
    pub(super) received_at: i64,
    pub(super) repeats_until: Option<i64>,
    pub(super) order_key: Option<i64>,
    pub(super) state: &'static str,
    /// The milliseconds until it is due.
    pub(super) wait: i64,
    pub(super) path_and_query: &'a [u8],
    pub(super) headers: Vec<u8>,
    pub(super) body: &'a [u8],
}

impl<'a> NewRow<'a> {
    pub(super) fn new(delivery: &'a Delivery) -> Self {
        let mut headers = Vec::new();
        for (name, value) in &delivery.headers {
            for part in [name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"] {
                headers.extend_from_slice(part);
            }
        }
        let received_at = unix_millis(delivery.received_at);
        let (state, wait) = match (delivery.order_key, delivery.was_held) {
            (None, _) => ("ready", 0),
            (Some(_), false) => ("blocked", 0),
            (Some(_), true) => ("requeued", millis(TIME_TO_STORE_HELD)),
        };
        Self {
            key: &delivery.key.0,
            namespace: &delivery.namespace,
            scheme: delivery.scheme.as_deref(),
            tenant: delivery.tenant.as_deref().map(str::as_bytes),
            id: delivery.id.as_deref().map(str::as_bytes),
            sent_at: delivery.timestamp.map(unix_millis),
            received_at,
            repeats_until: delivery
                .repeats_within
                .map(|within| received_at + millis(within)),
            order_key: delivery.order_key,
            state,
            wait,
            path_and_query: delivery.path_and_query.as_bytes(),
            headers,
            body: &delivery.body,
        }
    }
}

/// The values of a statement that picks deliveries for a [`ClaimRequest`].
pub(super) struct ClaimValues<'a> {
    pub(super) held: Vec<i64>,
    pub(super) after_tenant: &'a [u8],
    pub(super) skip_tenants: Vec<&'a [u8]>,
    pub(super) limit: i64,
    pub(super) max_size: i64,
}

impl<'a> ClaimValues<'a> {
    pub(super) fn new(request: &'a ClaimRequest) -> Self {
        let prefix = |tenant: &'a String| tenant_prefix(tenant.as_bytes());
        Self {
            held: request
                .held
                .iter()
                .map(|claim| seq_and_token(claim).0)
                .collect(),
            after_tenant: prefix(&request.after_tenant),
            skip_tenants: request.skip_tenants.iter().map(prefix).collect(),
            limit: request.limit.min(1 << 20) as i64,
            max_size: request
                .max_size
                .try_into()
                .unwrap_or(i64::MAX)
                .max(MAX_INLINE_SIZE),
        }
    }
}

/// The values of a statement that grants leases.
pub(super) struct LeaseValues<'a> {
    pub(super) namespace: &'a str,
    pub(super) millis: i64,
    pub(super) max_bytes: i64,
    /// Random. A row's token is this plus its seq.
    pub(super) token_base: i64,
}

impl<'a> LeaseValues<'a> {
    pub(super) fn new(
        namespace: &'a str,
        lease: Duration,
        max_bytes: usize,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            namespace,
            millis: millis(lease),
            max_bytes: max_bytes.try_into().unwrap_or(i64::MAX),
            // Halved, so that the sum cannot overflow.
            token_base: i64::from_be_bytes(random_bytes()?) / 2,
        })
    }
}

pub(super) struct UpdateRow<'a> {
    pub(super) seq: i64,
    pub(super) token: i64,
    /// The row's new state, or `renew` or `start`.
    pub(super) state: &'static str,
    /// The milliseconds until its new `due_at`, or `None` to keep that.
    pub(super) wait: Option<i64>,
    /// Whether it stays the head of its order key.
    pub(super) keeps_head: bool,
    pub(super) attempts: i64,
    pub(super) crashes: i64,
    pub(super) error: Option<&'a str>,
}

impl<'a> UpdateRow<'a> {
    pub(super) fn new(update: &'a Update) -> Self {
        let (seq, token) = seq_and_token(&update.claim);
        let (state, wait, keeps_head) = match update.next {
            NextState::Renew => ("renew", None, true),
            NextState::Start => ("start", None, true),
            NextState::Retry(Duration::ZERO) => ("ready", None, true),
            NextState::Retry(wait) => ("waiting", Some(millis(wait)), true),
            NextState::Done { keep_content } => ("done", Some(millis(keep_content)), false),
            NextState::Dead { blocks_key } => ("dead", Some(0), blocks_key),
        };
        Self {
            seq,
            token,
            state,
            wait,
            keeps_head,
            attempts: update.attempts.into(),
            crashes: update.crashes.into(),
            error: update.error.as_deref(),
        }
    }
}

/// Splits a claim's token into its row's `seq`, by which the row is found, and the row's `token`.
pub(super) fn seq_and_token(claim: &Claim) -> (i64, i64) {
    let both = i128::from_be_bytes(claim.token);
    ((both >> 64) as i64, both as i64)
}

type Blob = Vec<u8>;

/// seq, token, key, attempts, crashes, is_committed, received_at, order_key and size; then
/// sent_at, scheme, tenant, id, path_and_query, headers, and the body if it was read.
#[rustfmt::skip]
pub(super) type JobRow = (
    i64, i64, Blob, i64, i64, bool, i64, Option<i64>, i64,
    Option<i64>, Option<String>, Option<Blob>, Option<Blob>, Blob, Blob, Option<Blob>,
);

pub(super) fn claimed(row: JobRow, namespace: &Arc<str>) -> Result<Claimed, StoreError> {
    #[rustfmt::skip]
    let (
        seq, token, key, attempts, crashes, is_committed, received_at, order_key, size,
        sent_at, scheme, tenant, id, path_and_query, headers, body,
    ) = row;
    let key = key_of(key)?;
    let claim = Claim {
        key,
        token: (i128::from(seq) << 64 | i128::from(token as u64)).to_be_bytes(),
    };
    let has_body = body.is_some();
    let delivery = Delivery {
        key,
        namespace: namespace.clone(),
        scheme,
        tenant: tenant.map(text),
        id: id.map(text),
        timestamp: sent_at.and_then(time),
        received_at: time(received_at).unwrap_or(UNIX_EPOCH),
        repeats_within: None,
        was_held: false,
        order_key,
        path_and_query: text(path_and_query),
        headers: header_map(&headers),
        body: body.unwrap_or_default().into(),
    };
    Ok(Claimed {
        job: Job::new(delivery, count(attempts).saturating_add(1), claim),
        crashes: count(crashes),
        size: size.try_into().unwrap_or(usize::MAX),
        has_body,
        is_committed,
    })
}

/// key, namespace, state, scheme, tenant, id, received_at, attempts, retry_at and error; then
/// blocked_by, is_paused, has_content and crashes.
#[rustfmt::skip]
pub(super) type SummaryRow = (
    Blob, String, String, Option<String>, Option<Blob>, Option<Blob>, i64, i64, Option<i64>, Option<String>,
    Option<Blob>, bool, bool, i64,
);

pub(super) fn summary(row: SummaryRow) -> Result<DeliverySummary, StoreError> {
    #[rustfmt::skip]
    let (
        key, namespace, state_name, scheme, tenant, id, received_at, attempts, retry_at, error,
        blocked_by, is_paused, has_content, crashes,
    ) = row;
    let state = state(&state_name);
    Ok(DeliverySummary {
        key: key_of(key)?,
        namespace,
        state,
        scheme,
        tenant: tenant.map(text),
        id: id.map(text),
        received_at: time(received_at).unwrap_or(UNIX_EPOCH),
        attempts: count(attempts),
        crashes: count(crashes),
        retry_at: retry_at.and_then(time),
        blocked_by: blocked_by.map(key_of).transpose()?,
        is_paused: is_paused && state == State::Pending,
        has_content,
        error,
    })
}

pub(super) fn state(name: &str) -> State {
    let known = State::ALL.iter().find(|state| state.as_str() == name);
    known.copied().unwrap_or(State::Done)
}

fn count(stored: i64) -> u32 {
    stored.try_into().unwrap_or(u32::MAX)
}

pub(super) fn unix_millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub(super) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

fn time(millis: i64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(duration(millis))
}

pub(super) fn text(bytes: Blob) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

fn key_of(bytes: Blob) -> Result<DeliveryKey, StoreError> {
    bytes.try_into().map(DeliveryKey).map_err(|_| {
        StoreError::new(
            StoreErrorKind::UnknownFormat,
            "a row's key has the wrong length",
        )
    })
}

fn header_map(stored: &[u8]) -> HeaderMap {
    let header = |line: &[u8]| {
        let colon = line.iter().position(|&byte| byte == b':')?;
        Some((
            HeaderName::from_bytes(&line[..colon]).ok()?,
            HeaderValue::from_bytes(&line[colon + 1..]).ok()?,
        ))
    };
    stored
        .split(|&byte| byte == b'\n')
        .filter_map(header)
        .collect()
}
