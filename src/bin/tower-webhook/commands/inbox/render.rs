//! Formats stored deliveries as lines of text or of JSON.

use std::{
    fmt::Write,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tower_webhook::inbox::{Counts, Delivery, DeliverySummary, Pause};

use crate::terminal;

pub(super) fn counts_line(counts: &Counts) -> String {
    let Counts {
        namespace,
        pending,
        running,
        done,
        dead,
        ..
    } = counts;
    let backlog = counts
        .backlog_age
        .map(|age| format!("; the backlog is {} old", rounded(age)));
    let pauses = String::from_iter(counts.pauses.iter().map(|pause| match &pause.tenant {
        Some(tenant) => format!("; tenant {tenant} is paused"),
        None => "; paused".to_owned(),
    }));
    format!(
        "{namespace}: {pending} pending, {running} running, {done} done, {dead} dead{}{pauses}",
        backlog.unwrap_or_default()
    )
}

pub(super) fn counts_json(counts: &Counts) -> String {
    ascii(&json!({
        "namespace": counts.namespace,
        "pending": counts.pending,
        "running": counts.running,
        "done": counts.done,
        "dead": counts.dead,
        "backlog_age_seconds": counts.backlog_age.map(|age| age.as_secs_f64()),
        "paused": counts.pauses.iter().any(|pause| pause.tenant.is_none()),
        "paused_tenants": Value::from_iter(counts.pauses.iter().filter_map(|pause| pause.tenant.as_deref())),
    }))
}

pub(super) fn pause(
    Pause {
        namespace, tenant, ..
    }: &Pause,
) -> String {
    match tenant {
        Some(tenant) => format!("tenant {tenant} in {namespace}"),
        None => namespace.clone(),
    }
}

pub(super) fn summary_lines(delivery: &DeliverySummary) -> Vec<String> {
    let mut lines = vec![
        delivery.key.to_string(),
        format!(
            "  {} in {}, received {}, attempts: {}",
            delivery.state.as_str(),
            delivery.namespace,
            time(delivery.received_at),
            delivery.attempts
        ),
    ];
    for (name, value) in [
        ("scheme", &delivery.scheme),
        ("tenant", &delivery.tenant),
        ("id", &delivery.id),
        (
            "crashes",
            &(delivery.crashes > 0).then(|| delivery.crashes.to_string()),
        ),
        ("retry at", &delivery.retry_at.map(time)),
        (
            "waits for",
            &delivery
                .blocked_by
                .map(|key| format!("{key}, which has the same order key")),
        ),
        (
            "waits for",
            &delivery.is_paused.then(|| "`inbox resume`".to_owned()),
        ),
        ("error", &delivery.error),
    ] {
        lines.extend(value.as_ref().map(|value| format!("  {name}: {value}")));
    }
    lines
}

pub(super) fn summary_json(delivery: &DeliverySummary) -> String {
    ascii(&json!({
        "key": delivery.key.to_string(),
        "namespace": delivery.namespace,
        "state": delivery.state.as_str(),
        "scheme": delivery.scheme,
        "tenant": delivery.tenant,
        "id": delivery.id,
        "received_at": time(delivery.received_at),
        "attempts": delivery.attempts,
        "crashes": delivery.crashes,
        "retry_at": delivery.retry_at.map(time),
        "blocked_by": delivery.blocked_by.map(|key| key.to_string()),
        "paused": delivery.is_paused,
        "error": delivery.error,
    }))
}

pub(super) fn content_lines(delivery: &Delivery) -> Vec<String> {
    let mut lines = Vec::from_iter(
        delivery
            .timestamp
            .map(|sent| format!("  sent: {}", time(sent))),
    );
    lines.push(format!("  path: {}", delivery.path_and_query));
    for (name, value) in &delivery.headers {
        lines.push(format!(
            "  header {name}: {}",
            String::from_utf8_lossy(value.as_bytes())
        ));
    }
    lines.push(format!("  body, {} bytes:", delivery.body.len()));
    lines.extend(terminal::recoverable_excerpt(&delivery.body));
    lines
}

/// JSON in printable ASCII alone, so that escaping it for the terminal leaves it valid.
fn ascii(value: &Value) -> String {
    let json = value.to_string();
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            // Writing to a string cannot fail.
            _ => write!(ascii, "\\u{unit:04x}").unwrap_or_default(),
        }
    }
    ascii
}

fn time(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

fn rounded(age: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::from_secs(age.as_secs().try_into().unwrap_or(i64::MAX))
    )
}
