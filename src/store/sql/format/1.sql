CREATE TABLE tower_webhook_format (version BIGINT NOT NULL);
INSERT INTO tower_webhook_format VALUES (1);

CREATE TABLE tower_webhook_dedupe (
    key        {bytes} NOT NULL PRIMARY KEY,
    token      {bytes},
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_webhook_dedupe_expiry ON tower_webhook_dedupe (expires_at);

CREATE TABLE tower_webhook_inbox (
    key            {bytes} NOT NULL PRIMARY KEY,
    namespace      TEXT NOT NULL,
    state          TEXT NOT NULL DEFAULT 'pending',
    due_at         BIGINT NOT NULL,
    attempts       BIGINT NOT NULL DEFAULT 0,
    token          {bytes},
    error          TEXT,
    received_at    BIGINT NOT NULL,
    sent_at        BIGINT,
    tenant         {bytes},
    id             {bytes},
    path_and_query {bytes} NOT NULL,
    headers        {bytes} NOT NULL,
    body           {bytes} NOT NULL
);
CREATE INDEX tower_webhook_inbox_due ON tower_webhook_inbox (state, namespace, due_at);
