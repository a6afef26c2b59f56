//! Pauses and resumes a namespace, or one tenant in it.

use super::{
    connection::{execute, fetch},
    database::{Mode, call},
    open::SqlStore,
    rows,
};
use crate::{delivery::StoreError, inbox::Pause};

impl SqlStore {
    /// Keeps every worker from starting these deliveries, until [`resume`](Self::resume). Returns
    /// `false` if they were paused already.
    ///
    /// Intake goes on, and running handlers finish. What a worker has already claimed starts within
    /// a second or not at all.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn pause(&self, pause: &Pause) -> Result<bool, StoreError> {
        let insert = "INSERT INTO tower_webhook_pauses (namespace, is_tenant, tenant_prefix) VALUES ($1, $2, $3)
            ON CONFLICT DO NOTHING";
        self.change_pause(insert, pause).await
    }

    /// Lifts this one pause: resuming a namespace does not resume a tenant that was paused by name.
    /// Returns `false` if there was no such pause.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn resume(&self, pause: &Pause) -> Result<bool, StoreError> {
        let delete = "DELETE FROM tower_webhook_pauses WHERE namespace = $1 AND is_tenant = $2 AND tenant_prefix = $3";
        self.change_pause(delete, pause).await
    }

    async fn change_pause(
        &self,
        sql: &'static str,
        Pause { namespace, tenant }: &Pause,
    ) -> Result<bool, StoreError> {
        let prefix = rows::tenant_prefix(tenant.as_deref().unwrap_or_default().as_bytes());
        let changed = call!(self.database, Mode::Write, |connection| {
            execute!(connection, sql, namespace, tenant.is_some(), prefix)
        });
        Ok(changed? == 1)
    }

    pub(super) async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        const SELECT: &str =
            "SELECT namespace, is_tenant, tenant_prefix FROM tower_webhook_pauses ORDER BY 1, 2, 3";
        let found: Vec<(String, bool, Vec<u8>)> =
            call!(self.database, Mode::Write, |connection| {
                fetch!(connection, SELECT)
            })?;
        let pause = |(namespace, is_tenant, prefix): (_, bool, _)| Pause {
            namespace,
            tenant: is_tenant.then(|| rows::text(prefix)),
        };
        Ok(found.into_iter().map(pause).collect())
    }
}
