//! Rate-limits log lines, so that an outage does not flood the log.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(5);

/// For each subject, when it was last logged and how often it has come up since.
static SUBJECTS: Mutex<BTreeMap<&str, (Option<Instant>, u64)>> = Mutex::new(BTreeMap::new());

/// Returns `None` if a line on `subject` was logged within [`INTERVAL`]. Otherwise returns the
/// number of lines that were suppressed since the last.
pub(crate) fn may_log(subject: &'static str) -> Option<u64> {
    let mut subjects = SUBJECTS.lock().unwrap_or_else(PoisonError::into_inner);
    let (logged, suppressed) = subjects.entry(subject).or_default();
    if logged.is_some_and(|logged| logged.elapsed() < INTERVAL) {
        *suppressed += 1;
        return None;
    }
    *logged = Some(Instant::now());
    Some(std::mem::take(suppressed))
}
