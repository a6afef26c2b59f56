CREATE INDEX tower_webhook_keys_age ON tower_webhook_keys (namespace, retained_from);
CREATE INDEX tower_webhook_order_changes_next ON tower_webhook_order_changes (namespace, id);

-- No index covers what a claim changes, so PostgreSQL updates the row in place. Deliveries that must
-- wait are not in the index that a claim walks, so any number of them costs it nothing.
CREATE INDEX tower_webhook_deliveries_ready ON tower_webhook_deliveries (namespace, tenant_prefix, due_at, seq)
    WHERE state = 'ready';
CREATE INDEX tower_webhook_deliveries_waiting ON tower_webhook_deliveries (namespace, due_at)
    WHERE state = 'waiting';
CREATE INDEX tower_webhook_deliveries_done ON tower_webhook_deliveries (namespace, due_at)
    WHERE state = 'done';
CREATE INDEX tower_webhook_deliveries_blocked ON tower_webhook_deliveries (order_key, seq)
    WHERE state = 'blocked';
CREATE INDEX tower_webhook_deliveries_requeued ON tower_webhook_deliveries (order_key, received_at, seq)
    WHERE state = 'requeued';
CREATE INDEX tower_webhook_deliveries_heads ON tower_webhook_deliveries (order_key, seq)
    WHERE line_end IS NOT NULL;
