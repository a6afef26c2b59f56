-- Moves the rows of format version 1.
INSERT INTO tower_webhook_keys (key, seq, received_at, retained_from, attempts, namespace, tenant, id)
SELECT key, (SELECT coalesce(max(seq), 0) FROM tower_webhook_requests) + row_number() OVER (ORDER BY received_at, key),
       received_at, CASE WHEN state = 'done' THEN due_at ELSE received_at END,
       CASE WHEN state = 'done' THEN attempts ELSE 1 END, namespace, tenant, id
FROM tower_webhook_inbox WHERE state <> 'stored';

INSERT INTO tower_webhook_requests (seq, sent_at, tenant, id, path_and_query, headers, body)
SELECT k.seq, i.sent_at, i.tenant, i.id, i.path_and_query, i.headers, i.body
FROM tower_webhook_inbox AS i JOIN tower_webhook_keys AS k ON k.key = i.key
WHERE i.state IN ('pending', 'running', 'dead');

-- A running delivery keeps its lease, in case its handler has not stopped yet.
INSERT INTO tower_webhook_deliveries (seq, received_at, due_at, size, attempts, token, lease_until,
                                      key, namespace, tenant_prefix, state, error)
SELECT k.seq, i.received_at, i.due_at, length(i.path_and_query) + length(i.headers) + length(i.body), i.attempts,
       CASE WHEN i.state = 'running' THEN 0 END, i.due_at,
       i.key, i.namespace, coalesce(substr(i.tenant, 1, 128), substr(i.key, 1, 0)),
       CASE WHEN i.state = 'dead' THEN 'dead' WHEN i.state = 'pending' AND i.attempts > 0 THEN 'waiting' ELSE 'ready' END,
       i.error
FROM tower_webhook_inbox AS i JOIN tower_webhook_keys AS k ON k.key = i.key
WHERE i.state IN ('pending', 'running', 'dead');

DROP TABLE tower_webhook_inbox;
UPDATE tower_webhook_format SET version = 3;
