-- Takes an array for each column, so one prepared statement serves every size of batch. Returns the
-- keys that were new.
WITH new AS (
    SELECT *, nextval('tower_webhook_content_seq_seq') AS seq
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
        AS sent (key, namespace, scheme, tenant, id, sent_at, received_at, order_key, path_and_query, headers, body)
), fresh AS (
    -- In order, since two batches that took the same keys in different orders would deadlock.
    INSERT INTO tower_webhook_inbox
        (key, namespace, state, due_at, attempts, received_at, tenant, id, path_and_query, headers, body, seq, scheme)
    SELECT key, namespace, 'stored', {now}, 1, received_at, tenant, id, '', '', '', seq, scheme FROM new ORDER BY key, seq
    ON CONFLICT (key) DO NOTHING RETURNING seq
), content AS (
    INSERT INTO tower_webhook_content (seq, scheme, tenant, id, sent_at, path_and_query, headers, body)
    SELECT seq, scheme, tenant, id, sent_at, path_and_query, headers, body FROM new
    WHERE seq = ANY(ARRAY(SELECT seq FROM fresh))
)
INSERT INTO tower_webhook_queue (seq, received_at, due_at, size, order_key, key, namespace, lane, state)
SELECT seq, received_at, {now}, length(path_and_query) + length(headers) + length(body), order_key, key, namespace,
       coalesce(substr(tenant, 1, 128), ''), CASE WHEN order_key IS NULL THEN 'ready' ELSE 'blocked' END
FROM new WHERE seq = ANY(ARRAY(SELECT seq FROM fresh))
RETURNING key
