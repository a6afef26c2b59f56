CREATE TABLE tower_webhook_format (version BIGINT NOT NULL);
INSERT INTO tower_webhook_format VALUES (3);

CREATE TABLE tower_webhook_dedupe (
    key        BYTEA NOT NULL PRIMARY KEY,
    token      BYTEA,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_webhook_dedupe_expiry ON tower_webhook_dedupe (expires_at);
