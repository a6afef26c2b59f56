-- Inserting into this view fills the three tables in one statement, and skips a known key.
CREATE VIEW tower_webhook_arrivals
    (key, namespace, scheme, tenant, id, sent_at, received_at, order_key, path_and_query, headers, body, now)
    AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE false;
CREATE TRIGGER tower_webhook_arrive INSTEAD OF INSERT ON tower_webhook_arrivals BEGIN
    SELECT raise(IGNORE) FROM tower_webhook_inbox WHERE key = new.key;
    INSERT INTO tower_webhook_content (scheme, tenant, id, sent_at, path_and_query, headers, body)
        VALUES (new.scheme, new.tenant, new.id, new.sent_at, new.path_and_query, new.headers, new.body);
    INSERT INTO tower_webhook_queue (seq, received_at, due_at, size, order_key, key, namespace, lane, state)
        VALUES (last_insert_rowid(), new.received_at, new.now,
                length(new.path_and_query) + length(new.headers) + length(new.body),
                new.order_key, new.key, new.namespace, coalesce(substr(new.tenant, 1, 128), x''),
                CASE WHEN new.order_key IS NULL THEN 'ready' ELSE 'blocked' END);
    INSERT INTO tower_webhook_inbox
        (key, namespace, state, due_at, attempts, received_at, tenant, id, path_and_query, headers, body, seq, scheme)
        VALUES (new.key, new.namespace, 'stored', new.now, 1, new.received_at, new.tenant, new.id, x'', x'', x'',
                last_insert_rowid(), new.scheme);
END;

CREATE TRIGGER tower_webhook_note_arrival AFTER INSERT ON tower_webhook_queue
WHEN new.order_key IS NOT NULL BEGIN
    INSERT INTO tower_webhook_turns (namespace, order_key) VALUES (new.namespace, new.order_key);
END;
CREATE TRIGGER tower_webhook_note_turn AFTER UPDATE OF state ON tower_webhook_queue
WHEN new.order_key IS NOT NULL AND new.state IN ('blocked', 'dead', 'done') BEGIN
    INSERT INTO tower_webhook_turns (namespace, order_key) VALUES (new.namespace, new.order_key);
END;

CREATE TRIGGER tower_webhook_erase AFTER DELETE ON tower_webhook_queue BEGIN
    DELETE FROM tower_webhook_content WHERE seq = old.seq;
    INSERT INTO tower_webhook_turns (namespace, order_key)
        SELECT old.namespace, old.order_key WHERE old.order_key IS NOT NULL AND old.state <> 'done';
    UPDATE tower_webhook_inbox SET attempts = old.attempts + (old.crashes < 2)
        WHERE old.attempts > 0 AND key = old.key;
END;

-- Moves a pending or dead row of format version 1 to the new tables. A release that knows only
-- version 1 can therefore go on taking deliveries during a rolling deploy.
CREATE TRIGGER tower_webhook_adopt AFTER UPDATE OF state ON tower_webhook_inbox
WHEN new.state IN ('pending', 'dead') BEGIN
    INSERT INTO tower_webhook_content (tenant, id, sent_at, path_and_query, headers, body)
        VALUES (new.tenant, new.id, new.sent_at, new.path_and_query, new.headers, new.body);
    INSERT INTO tower_webhook_queue (seq, received_at, due_at, size, attempts, key, namespace, lane, state, error)
        VALUES (last_insert_rowid(), new.received_at, new.due_at,
                length(new.path_and_query) + length(new.headers) + length(new.body), new.attempts,
                new.key, new.namespace, coalesce(substr(new.tenant, 1, 128), x''),
                CASE WHEN new.state = 'dead' THEN 'dead' WHEN new.due_at > new.received_at THEN 'waiting' ELSE 'ready' END,
                new.error);
    UPDATE tower_webhook_inbox
        SET state = 'stored', seq = last_insert_rowid(), attempts = 1, token = NULL, error = NULL,
            path_and_query = x'', headers = x'', body = x''
        WHERE key = new.key;
END;
CREATE TRIGGER tower_webhook_adopt_arrival AFTER INSERT ON tower_webhook_inbox
WHEN new.state = 'pending' BEGIN
    UPDATE tower_webhook_inbox SET state = 'pending' WHERE key = new.key;
END;
