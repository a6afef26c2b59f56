-- Makes ready the deliveries in the namespace $1 whose backoff has passed, and gives a head to each
-- changed order key that has none.
UPDATE tower_webhook_deliveries SET state = 'ready' WHERE seq IN (
    SELECT seq FROM tower_webhook_deliveries
    WHERE state = 'waiting' AND namespace = $1 AND due_at <= (SELECT now FROM tower_webhook_clock)
    ORDER BY due_at LIMIT 2048);

-- Of the first that is blocked and the first that is requeued, the one that arrived earlier goes next.
UPDATE tower_webhook_deliveries SET state = 'ready', line_end = seq WHERE seq IN (
    SELECT (SELECT seq FROM tower_webhook_deliveries WHERE seq IN (
                (SELECT seq FROM tower_webhook_deliveries
                 WHERE state = 'blocked' AND order_key = line.order_key ORDER BY seq LIMIT 1),
                (SELECT seq FROM tower_webhook_deliveries
                 WHERE state = 'requeued' AND order_key = line.order_key ORDER BY received_at, seq LIMIT 1))
            ORDER BY received_at, seq LIMIT 1)
    FROM (SELECT DISTINCT order_key FROM (
        SELECT order_key FROM tower_webhook_order_changes WHERE namespace = $1 ORDER BY id LIMIT 4096)) AS line
    WHERE NOT EXISTS (SELECT 1 FROM tower_webhook_deliveries WHERE line_end IS NOT NULL AND order_key = line.order_key))
  AND (state || '' = 'blocked' OR due_at <= (SELECT now FROM tower_webhook_clock));

-- A key whose first delivery is not due yet is left for the next claim.
DELETE FROM tower_webhook_order_changes AS change
WHERE id IN (SELECT id FROM tower_webhook_order_changes WHERE namespace = $1 ORDER BY id LIMIT 4096)
  AND (EXISTS (SELECT 1 FROM tower_webhook_deliveries WHERE line_end IS NOT NULL AND order_key = change.order_key)
       OR NOT EXISTS (SELECT 1 FROM tower_webhook_deliveries WHERE state = 'requeued' AND order_key = change.order_key))
