-- A delivery has a row in tower_webhook_inbox for as long as its key is remembered. Until its
-- content is erased it also has one in tower_webhook_content, and one in tower_webhook_queue, which
-- is narrow so that a claim writes little. The three share its seq.
ALTER TABLE tower_webhook_inbox ADD COLUMN seq BIGINT;
ALTER TABLE tower_webhook_inbox ADD COLUMN scheme TEXT;

CREATE TABLE tower_webhook_content (
    seq            {serial} PRIMARY KEY,
    scheme         TEXT,
    tenant         {bytes},
    id             {bytes},
    sent_at        BIGINT,
    path_and_query {bytes} NOT NULL,
    headers        {bytes} NOT NULL,
    body           {bytes} NOT NULL
);

-- state is ready, waiting (for its retry), blocked (by its order key), dead or done. A ready row
-- with a token is claimed. No index covers what a claim changes, so PostgreSQL updates it in place.
CREATE TABLE tower_webhook_queue (
    seq         {row_id} PRIMARY KEY,
    received_at BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,
    size        BIGINT NOT NULL,
    attempts    BIGINT NOT NULL DEFAULT 0,
    crashes     BIGINT NOT NULL DEFAULT 0,
    token       BIGINT,
    lease_until BIGINT NOT NULL DEFAULT 0,
    order_key   BIGINT,
    key         {bytes} NOT NULL,
    namespace   {name} NOT NULL,
    lane        {bytes} NOT NULL,
    state       {name} NOT NULL,
    error       TEXT
);
CREATE INDEX tower_webhook_queue_ready ON tower_webhook_queue (namespace, lane, due_at, seq)
    WHERE state = 'ready';
CREATE INDEX tower_webhook_queue_waiting ON tower_webhook_queue (namespace, due_at)
    WHERE state = 'waiting';
CREATE INDEX tower_webhook_queue_done ON tower_webhook_queue (namespace, due_at)
    WHERE state = 'done';
CREATE INDEX tower_webhook_queue_blocked ON tower_webhook_queue (order_key, seq)
    WHERE state = 'blocked';
CREATE UNIQUE INDEX tower_webhook_queue_first ON tower_webhook_queue (order_key)
    WHERE order_key IS NOT NULL AND state IN ('ready', 'waiting');

-- Order keys whose next delivery may be free to run. Triggers add a row when a delivery with the key
-- arrives or ends, and the next claim acts on it. So no writer waits for another, and no two can
-- miss each other's change.
CREATE TABLE tower_webhook_turns (
    seq       {serial} PRIMARY KEY,
    namespace {name} NOT NULL,
    order_key BIGINT NOT NULL
);
CREATE INDEX tower_webhook_turns_next ON tower_webhook_turns (namespace, seq);

UPDATE tower_webhook_format SET version = 2;
