//! Inbox rows to and from the crate's types.
//!
//! Senders' text is stored as bytes, because PostgreSQL refuses NUL in text.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{
    delivery::{Claim, DeliveryKey, StoreError, error::StoreErrorKind},
    inbox::{Delivery, DeliverySummary, Job},
    store::time::millis,
};

pub(super) struct NewRow<'a> {
    pub(super) key: &'a [u8],
    pub(super) namespace: &'a str,
    pub(super) tenant: Option<&'a [u8]>,
    pub(super) id: Option<&'a [u8]>,
    pub(super) sent_at: Option<i64>,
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
            tenant: delivery.tenant.as_deref().map(str::as_bytes),
            id: delivery.id.as_deref().map(str::as_bytes),
            sent_at: delivery
                .timestamp
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
                .map(millis),
            path_and_query: delivery.path_and_query.as_bytes(),
            headers,
            body: &delivery.body,
        }
    }
}

type Blob = Vec<u8>;

pub(super) type JobRow = (
    Blob,
    Blob,
    i64,
    Option<Blob>,
    Option<Blob>,
    Option<i64>,
    Blob,
    Blob,
    Blob,
);

pub(super) fn job(row: JobRow, namespace: &Arc<str>) -> Result<Job, StoreError> {
    let (key, token, attempts, tenant, id, sent_at, path_and_query, headers, body) = row;
    let key = DeliveryKey(fixed(key)?);
    Ok(Job {
        claim: Claim {
            key,
            token: fixed(token)?,
        },
        attempt: attempts.try_into().unwrap_or(u32::MAX),
        delivery: Delivery {
            key,
            namespace: namespace.clone(),
            tenant: tenant.map(text),
            id: id.map(text),
            timestamp: sent_at.and_then(time),
            path_and_query: text(path_and_query),
            headers: header_map(&headers),
            body: body.into(),
        },
    })
}

pub(super) type SummaryRow = (
    Blob,
    String,
    Option<Blob>,
    Option<Blob>,
    i64,
    i64,
    Option<String>,
);

pub(super) fn summary(row: SummaryRow) -> Result<DeliverySummary, StoreError> {
    let (key, namespace, tenant, id, received_at, attempts, error) = row;
    Ok(DeliverySummary {
        key: DeliveryKey(fixed(key)?),
        namespace,
        tenant: tenant.map(text),
        id: id.map(text),
        received_at: time(received_at).unwrap_or(UNIX_EPOCH),
        attempts: attempts.try_into().unwrap_or(u32::MAX),
        error,
    })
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

fn fixed<const N: usize>(bytes: Blob) -> Result<[u8; N], StoreError> {
    bytes.try_into().map_err(|_| {
        StoreError::new(
            StoreErrorKind::UnknownFormat,
            "a row's key or token has the wrong length",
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
