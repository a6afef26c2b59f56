-- Moves what format version 2 added. Its inbox may also hold rows of version 1, which come next.
INSERT INTO tower_webhook_keys (key, seq, received_at, retained_from, attempts, namespace, scheme, tenant, id)
SELECT key, (SELECT seq FROM tower_webhook_queue AS q WHERE q.seq = i.seq AND q.key = i.key),
       received_at, received_at, attempts, namespace, scheme, tenant, id
FROM tower_webhook_inbox AS i WHERE state = 'stored';

INSERT INTO tower_webhook_requests (seq, sent_at, scheme, tenant, id, path_and_query, headers, body)
SELECT seq, sent_at, scheme, tenant, id, path_and_query, headers, body FROM tower_webhook_content;

-- A dead delivery blocked nothing, and still does not.
INSERT INTO tower_webhook_deliveries (seq, received_at, due_at, size, attempts, crashes, token, lease_until,
                                      order_key, line_end, key, namespace, tenant_prefix, state, error)
SELECT seq, received_at, due_at, size, attempts + CASE WHEN state = 'done' AND crashes < 2 THEN 1 ELSE 0 END,
       CASE WHEN crashes < 3 THEN crashes ELSE 3 END, token, lease_until,
       order_key, CASE WHEN order_key IS NOT NULL AND state IN ('ready', 'waiting') THEN seq END,
       key, namespace, lane, state, error
FROM tower_webhook_queue;

INSERT INTO tower_webhook_order_changes (namespace, order_key)
SELECT DISTINCT namespace, order_key FROM tower_webhook_queue WHERE state = 'blocked';

DROP TABLE tower_webhook_queue;
DROP TABLE tower_webhook_content;
DROP TABLE tower_webhook_turns;
