//! Counts the deliveries in each state.

use std::collections::BTreeMap;

use sqlx::AssertSqlSafe;

use super::{
    connection::fetch,
    database::{Mode, call},
    open::SqlStore,
    rows::{self, STATE},
};
use crate::{
    delivery::StoreError,
    inbox::{Counts, State},
};

/// A namespace, a state, its deliveries and the age of the oldest.
type CountRow = (String, String, i64, Option<i64>);

const AGE: &str = "(SELECT now FROM tower_webhook_clock) - min(received_at)";

impl SqlStore {
    /// Counts the deliveries in each state, for every namespace that has any or is paused, in the
    /// order of their names.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn counts(&self) -> Result<Vec<Counts>, StoreError> {
        // All keys are counted from their index alone, and those with content are then subtracted.
        let select = format!(
            "WITH stored AS (
               SELECT namespace, {STATE} AS state, count(*) AS n, {AGE} AS age FROM tower_webhook_deliveries AS d GROUP BY 1, 2)
             SELECT * FROM stored
             UNION ALL SELECT namespace, 'done', -n, NULL FROM stored
             UNION ALL SELECT namespace, 'done', count(*), NULL FROM tower_webhook_keys GROUP BY namespace"
        );
        let groups = call!(self.database, Mode::Unmanaged, |connection| {
            fetch!(connection, AssertSqlSafe(&*select))
        })?;
        let mut all = sum(groups);
        for pause in self.all_pauses().await? {
            entry(&mut all, &pause.namespace).pauses.push(pause);
        }
        Ok(all.into_values().collect())
    }

    pub(super) async fn count_unfinished(&self, namespace: &str) -> Result<Counts, StoreError> {
        let select = format!(
            "SELECT namespace, {STATE}, count(*), {AGE} FROM tower_webhook_deliveries AS d
             WHERE namespace = $1 AND state <> 'done' GROUP BY 1, 2"
        );
        let groups = call!(self.database, Mode::Unmanaged, |connection| {
            fetch!(connection, AssertSqlSafe(&*select), namespace)
        })?;
        Ok(sum(groups).remove(namespace).unwrap_or_default())
    }
}

fn sum(groups: Vec<CountRow>) -> BTreeMap<String, Counts> {
    let mut all = BTreeMap::new();
    for (namespace, state, count, age) in groups {
        let (counts, state) = (entry(&mut all, &namespace), rows::state(&state));
        if matches!(state, State::Pending | State::Running) {
            counts.backlog_age = counts.backlog_age.max(age.map(rows::duration));
        }
        let total = match state {
            State::Pending => &mut counts.pending,
            State::Running => &mut counts.running,
            State::Done => &mut counts.done,
            State::Dead => &mut counts.dead,
        };
        // A negative count may come before the one that it is subtracted from.
        *total = total.wrapping_add_signed(count);
    }
    all
}

fn entry<'a>(all: &'a mut BTreeMap<String, Counts>, namespace: &str) -> &'a mut Counts {
    all.entry(namespace.to_owned()).or_insert_with(|| Counts {
        namespace: namespace.to_owned(),
        ..Counts::default()
    })
}
