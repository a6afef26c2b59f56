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
        backend::{ClaimRequest, Claimed},
    },
    store::time::millis,
};

/// A larger delivery is claimed without its body, which is read as its job starts.
pub(super) const MAX_INLINE_SIZE: i64 = 256 * 1024;

/// The column `lane` is a prefix of the tenant's name, since an index entry has a limited size. The
/// SQL that inserts a row truncates it to the same length.
const MAX_LANE_LEN: usize = 128;

pub(crate) struct NewRow<'a> {
    pub(super) key: &'a [u8],
    pub(super) namespace: &'a str,
    pub(super) scheme: Option<&'a str>,
    pub(super) tenant: Option<&'a [u8]>,
    pub(super) id: Option<&'a [u8]>,
    pub(super) sent_at: Option<i64>,
    pub(super) received_at: i64,
    pub(super) order_key: Option<i64>,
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
        Self {
            key: &delivery.key.0,
            namespace: &delivery.namespace,
            scheme: delivery.scheme.as_deref(),
            tenant: delivery.tenant.as_deref().map(str::as_bytes),
            id: delivery.id.as_deref().map(str::as_bytes),
            sent_at: delivery.timestamp.map(unix_millis),
            received_at: unix_millis(delivery.received_at),
            order_key: delivery.order_key,
            path_and_query: delivery.path_and_query.as_bytes(),
            headers,
            body: &delivery.body,
        }
    }
}

/// A [`ClaimRequest`], as the values of a statement.
pub(crate) struct ClaimValues<'a> {
    pub(super) namespace: &'a str,
    pub(super) held: String,
    pub(super) after_lane: &'a [u8],
    pub(super) skip_lanes: Vec<&'a [u8]>,
    pub(super) limit: i64,
    pub(super) max_bytes: i64,
    /// Random. A row's token is this plus its seq.
    pub(super) token_base: i64,
    pub(super) lease: i64,
}

impl<'a> ClaimValues<'a> {
    pub(super) fn new(request: &'a ClaimRequest) -> Result<Self, StoreError> {
        let lane = |tenant: &'a String| &tenant.as_bytes()[..tenant.len().min(MAX_LANE_LEN)];
        Ok(Self {
            namespace: &request.namespace,
            held: list(request.held.iter().map(|claim| seq_and_token(claim).0)),
            after_lane: lane(&request.after_tenant),
            skip_lanes: request.skip_tenants.iter().map(lane).collect(),
            limit: request.limit.min(1 << 20) as i64,
            max_bytes: request.max_bytes.try_into().unwrap_or(i64::MAX).max(1),
            // Halved, so that the sum cannot overflow.
            token_base: i64::from_be_bytes(random_bytes()?) / 2,
            lease: millis(request.lease),
        })
    }
}

/// Splits a claim's token into its row's `seq`, by which the row is found, and the row's `token`.
pub(super) fn seq_and_token(claim: &Claim) -> (i64, i64) {
    let both = i128::from_be_bytes(claim.token);
    ((both >> 64) as i64, both as i64)
}

/// The values of the fragment `{claims}`.
pub(super) fn seqs_and_tokens<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> (String, String) {
    let (seqs, tokens): (Vec<_>, Vec<_>) = claims.into_iter().map(seq_and_token).unzip();
    (list(seqs), list(tokens))
}

/// Encodes a list parameter as a JSON array, since SQLite has no array type.
pub(super) fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    serde_json::Value::from_iter(numbers).to_string()
}

type Blob = Vec<u8>;

/// seq, token, key, attempts, crashes, received_at, order_key and size; then scheme, tenant, id,
/// sent_at, path_and_query, headers, and the body if it was read.
#[rustfmt::skip]
pub(crate) type JobRow = (
    i64, i64, Blob, i64, i64, i64, Option<i64>, i64,
    Option<String>, Option<Blob>, Option<Blob>, Option<i64>, Blob, Blob, Option<Blob>,
);

pub(super) fn claimed(row: JobRow, namespace: &Arc<str>) -> Result<Claimed, StoreError> {
    #[rustfmt::skip]
    let (
        seq, token, key, attempts, crashes, received_at, order_key, size,
        scheme, tenant, id, sent_at, path_and_query, headers, body,
    ) = row;
    let key = key_of(key)?;
    let claim = Claim {
        key,
        token: (i128::from(seq) << 64 | i128::from(token as u64)).to_be_bytes(),
    };
    let unread_body = body
        .is_none()
        .then(|| size.try_into().unwrap_or(usize::MAX));
    let delivery = Delivery {
        key,
        namespace: namespace.clone(),
        scheme,
        tenant: tenant.map(text),
        id: id.map(text),
        timestamp: sent_at.and_then(time),
        received_at: time(received_at).unwrap_or(UNIX_EPOCH),
        order_key,
        path_and_query: text(path_and_query),
        headers: header_map(&headers),
        body: body.unwrap_or_default().into(),
    };
    Ok(Claimed {
        job: Job::new(delivery, count(attempts).saturating_add(1), claim),
        crashes: count(crashes),
        unread_body,
    })
}

/// key, namespace, state, scheme, tenant, id, received_at, attempts, retry_at and error.
#[rustfmt::skip]
pub(super) type SummaryRow = (
    Blob, String, String, Option<String>, Option<Blob>, Option<Blob>, i64, i64, Option<i64>, Option<String>,
);

pub(super) fn summary(row: SummaryRow) -> Result<DeliverySummary, StoreError> {
    let (key, namespace, state_name, scheme, tenant, id, received_at, attempts, retry_at, error) =
        row;
    Ok(DeliverySummary {
        key: key_of(key)?,
        namespace,
        state: state(&state_name),
        scheme,
        tenant: tenant.map(text),
        id: id.map(text),
        received_at: time(received_at).unwrap_or(UNIX_EPOCH),
        attempts: count(attempts),
        retry_at: retry_at.and_then(time),
        error,
    })
}

/// A key that is `stored`, and has no row in the queue, is done.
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

fn text(bytes: Blob) -> String {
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
