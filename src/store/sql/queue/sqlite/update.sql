-- Applies the updates in the JSON array $1, with leases of $2 milliseconds. Their claims hold. One that
-- ends a committed delivery, but not as done, only releases it, and the next claim finds it committed.
UPDATE tower_webhook_deliveries AS d
SET lease_until = now + $2, crashes = iif(sent.state = 'start', sent.crashes, d.crashes)
FROM tower_webhook_clock, (SELECT value ->> 0 AS seq, value ->> 1 AS state, value ->> 5 AS crashes FROM json_each($1)) AS sent
WHERE d.seq = sent.seq AND sent.state IN ('renew', 'start');

UPDATE tower_webhook_deliveries AS d
SET state = sent.state, due_at = coalesce(now + sent.wait, due_at), token = NULL, is_committed = false,
    attempts = sent.attempts, crashes = sent.crashes, line_end = iif(sent.keeps_head, line_end, NULL),
    error = iif(sent.state = 'done', NULL, coalesce(sent.error, d.error))
FROM tower_webhook_clock, (
    SELECT value ->> 0 AS seq, value ->> 1 AS state, value ->> 2 AS wait, value ->> 3 AS keeps_head,
           value ->> 4 AS attempts, value ->> 5 AS crashes, value ->> 6 AS error FROM json_each($1)) AS sent
WHERE d.seq = sent.seq AND sent.state NOT IN ('renew', 'start') AND (sent.state = 'done' OR NOT is_committed);

UPDATE tower_webhook_deliveries SET token = NULL
WHERE seq IN (SELECT value ->> 0 FROM json_each($1) WHERE value ->> 1 NOT IN ('renew', 'start')) AND is_committed
