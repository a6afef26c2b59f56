-- Takes an array for each column, so one prepared statement serves every size of batch. Returns the
-- keys that were new.
WITH new AS (
    SELECT *, nextval('tower_webhook_seq') AS seq, (SELECT now FROM tower_webhook_clock)
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
        AS sent (key, namespace, scheme, tenant, id, sent_at, received_at, repeats_until, order_key,
                 path_and_query, headers, body, state, wait)
), fresh AS (
    -- In order, since two batches that took the same keys in different orders would deadlock. A known
    -- key is locked, which is a write. So the commit waits for the standby as the first one did.
    INSERT INTO tower_webhook_keys (key, seq, received_at, retained_from, repeats_until, namespace, scheme, tenant, id)
    SELECT key, seq, received_at, now, repeats_until, namespace, scheme, tenant, id FROM new ORDER BY key
    ON CONFLICT (key) DO UPDATE SET attempts = 1 WHERE false RETURNING seq
), requests AS (
    INSERT INTO tower_webhook_requests (seq, sent_at, scheme, tenant, id, path_and_query, headers, body)
    SELECT seq, sent_at, scheme, tenant, id, path_and_query, headers, body FROM new
    WHERE seq = ANY(ARRAY(SELECT seq FROM fresh))
), deliveries AS (
    INSERT INTO tower_webhook_deliveries (seq, received_at, due_at, size, order_key, key, namespace, tenant_prefix, state)
    SELECT seq, received_at, now + wait, length(path_and_query) + length(headers) + length(body), order_key, key, namespace,
           coalesce(substr(tenant, 1, 128), ''), state
    FROM new WHERE seq = ANY(ARRAY(SELECT seq FROM fresh))
    RETURNING key, namespace, order_key
), changes AS (
    INSERT INTO tower_webhook_order_changes (namespace, order_key)
    SELECT DISTINCT namespace, order_key FROM deliveries WHERE order_key IS NOT NULL
)
SELECT key FROM deliveries
