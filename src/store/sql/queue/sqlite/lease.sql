-- Claims the seqs in the JSON array $1 for $3 milliseconds. A row's token is $2 plus its seq, and it
-- comes with its body if it is no larger than $4.
UPDATE tower_webhook_deliveries
SET token = $2 + seq, lease_until = (SELECT now FROM tower_webhook_clock) + $3,
    -- From two crashes on, the workers do the counting.
    crashes = crashes + (token IS NOT NULL AND crashes < 2)
WHERE seq IN (SELECT value FROM json_each($1));

SELECT seq, token, key, attempts, crashes, is_committed, received_at, order_key, size,
       sent_at, scheme, tenant, id, path_and_query, headers, iif(size <= $4, body, NULL)
FROM tower_webhook_deliveries JOIN tower_webhook_requests USING (seq) WHERE seq IN (SELECT value FROM json_each($1))
