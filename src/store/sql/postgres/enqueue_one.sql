-- Arrays and sorting would cost a lone sender as much as the inserts. Returns the key if it was new.
WITH fresh AS (
    INSERT INTO tower_webhook_inbox
        (key, namespace, state, due_at, attempts, received_at, tenant, id, path_and_query, headers, body, seq, scheme)
    VALUES ($1, $2, 'stored', {now}, 1, $7, $4, $5, '', '', '', nextval('tower_webhook_content_seq_seq'), $3)
    ON CONFLICT (key) DO NOTHING RETURNING seq, due_at
), content AS (
    INSERT INTO tower_webhook_content (seq, scheme, tenant, id, sent_at, path_and_query, headers, body)
    SELECT seq, $3, $4, $5, $6, $9, $10, $11 FROM fresh
)
INSERT INTO tower_webhook_queue (seq, received_at, due_at, size, order_key, key, namespace, lane, state)
SELECT seq, $7, due_at, length($9) + length($10) + length($11), $8, $1, $2,
       coalesce(substr($4, 1, 128), ''), CASE WHEN $8 IS NULL THEN 'ready' ELSE 'blocked' END
FROM fresh
RETURNING key
