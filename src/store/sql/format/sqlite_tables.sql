-- The store's clock, in milliseconds.
CREATE VIEW tower_webhook_clock AS SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER) AS now;

CREATE TABLE tower_webhook_keys (
    key           BLOB NOT NULL PRIMARY KEY,
    seq           BIGINT,
    received_at   BIGINT NOT NULL,
    retained_from BIGINT NOT NULL,
    repeats_until BIGINT,
    attempts      BIGINT NOT NULL DEFAULT 1,
    namespace     TEXT NOT NULL,
    scheme        TEXT,
    tenant        BLOB,
    id            BLOB
);

CREATE TABLE tower_webhook_deliveries (
    seq           INTEGER PRIMARY KEY,
    received_at   BIGINT NOT NULL,
    due_at        BIGINT NOT NULL,
    size          BIGINT NOT NULL,
    attempts      BIGINT NOT NULL DEFAULT 0,
    crashes       BIGINT NOT NULL DEFAULT 0,
    token         BIGINT,
    lease_until   BIGINT NOT NULL DEFAULT 0,
    order_key     BIGINT,
    line_end      BIGINT,
    is_committed  BOOLEAN NOT NULL DEFAULT false,
    key           BLOB NOT NULL,
    namespace     TEXT NOT NULL,
    tenant_prefix BLOB NOT NULL,
    state         TEXT NOT NULL,
    error         TEXT
);

CREATE TABLE tower_webhook_requests (
    seq            INTEGER PRIMARY KEY,
    sent_at        BIGINT,
    scheme         TEXT,
    tenant         BLOB,
    id             BLOB,
    path_and_query BLOB NOT NULL,
    headers        BLOB NOT NULL,
    body           BLOB NOT NULL
);

CREATE TABLE tower_webhook_order_changes (
    id        INTEGER PRIMARY KEY,
    order_key BIGINT NOT NULL,
    namespace TEXT NOT NULL
);

CREATE TABLE tower_webhook_pauses (
    namespace     TEXT NOT NULL,
    is_tenant     BOOLEAN NOT NULL,
    tenant_prefix BLOB NOT NULL,
    PRIMARY KEY (namespace, is_tenant, tenant_prefix)
);

-- A handler's transaction inserts its claim here. Only a trigger can roll that transaction back.
CREATE VIEW tower_webhook_completions (seq, token) AS SELECT NULL, NULL WHERE false;
CREATE TRIGGER tower_webhook_complete INSTEAD OF INSERT ON tower_webhook_completions BEGIN
    UPDATE tower_webhook_deliveries SET is_committed = true
        WHERE seq = new.seq AND token = new.token AND NOT is_committed;
    SELECT raise(ROLLBACK, 'tower_webhook: the claim has ended') WHERE changes() = 0;
END;
