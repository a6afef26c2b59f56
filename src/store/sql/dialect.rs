use sqlx::AssertSqlSafe;

/// `{insert}`: takes a `NewRow`'s fields, and then the time twice.
const INSERT: &str = "INSERT INTO tower_webhook_inbox
    (key, namespace, tenant, id, sent_at, path_and_query, headers, body, received_at, due_at) ";

/// What differs between the databases.
pub(super) struct Dialect {
    /// Begins a transaction that no other migration runs beside.
    pub(super) begin_migration: &'static str,
    /// Counts the tables named `tower_webhook_format`.
    pub(super) count_format_tables: &'static str,
    /// `{now}`: the database's clock, in milliseconds since 1970.
    pub(super) now: &'static str,
    /// `{token}`: 16 random bytes for each row.
    pub(super) token: &'static str,
    /// `{bytes}`: the column type.
    pub(super) bytes: &'static str,
    /// `{skip_locked}`: locks the selected rows, passing over those that are locked.
    pub(super) skip_locked: &'static str,
    /// `x {in}(SELECT …){/in}`: runs the subquery once, and then looks up each of its values.
    pub(super) open_in: &'static str,
    pub(super) close_in: &'static str,
}

impl Dialect {
    /// Only literals go in, so no sender's text can become SQL.
    pub(super) fn sql(&self, template: &'static str) -> AssertSqlSafe<String> {
        let mut sql = String::with_capacity(2 * template.len());
        for piece in template.split(['{', '}']) {
            sql.push_str(match piece {
                "insert" => INSERT,
                "now" => self.now,
                "token" => self.token,
                "bytes" => self.bytes,
                "skip_locked" => self.skip_locked,
                "in" => self.open_in,
                "/in" => self.close_in,
                text => text,
            });
        }
        AssertSqlSafe(sql)
    }
}
