-- Returns the seqs to claim in the namespace $1, as a JSON array. $2 holds the worker's own seqs, $3 is
-- the tenant that was served last, $4 holds the tenants to skip in hex, and $5 is the limit. $6 bounds
-- the bytes, $7 is the largest size that is read at once, and $8 the largest that may be claimed.
--
-- Each step of `later` and `earlier` jumps to the next tenant that has work, in one descent of the index.
WITH RECURSIVE ready AS NOT MATERIALIZED (
    SELECT * FROM tower_webhook_deliveries WHERE state = 'ready' AND namespace = $1
), claimable AS NOT MATERIALIZED (
    SELECT * FROM ready WHERE size <= $8 AND (token IS NULL
        OR lease_until <= (SELECT now FROM tower_webhook_clock) AND seq NOT IN (SELECT value FROM json_each($2)))
), later (tenant) AS (
    SELECT (SELECT min(tenant_prefix) FROM ready WHERE tenant_prefix > $3)
    UNION ALL SELECT (SELECT min(tenant_prefix) FROM ready WHERE tenant_prefix > tenant)
    FROM later WHERE tenant IS NOT NULL
), earlier (tenant) AS (
    SELECT (SELECT min(tenant_prefix) FROM ready WHERE tenant_prefix <= $3)
    UNION ALL SELECT (SELECT min(tenant_prefix) FROM ready WHERE tenant_prefix > tenant AND tenant_prefix <= $3)
    FROM earlier WHERE tenant IS NOT NULL
), tenants AS MATERIALIZED (
    SELECT tenant FROM (SELECT tenant FROM later UNION ALL SELECT tenant FROM earlier)
    WHERE CASE
        WHEN tenant IN (SELECT unhex(value) FROM json_each($4)) THEN false
        WHEN EXISTS (SELECT 1 FROM tower_webhook_pauses WHERE namespace = $1 AND is_tenant = false) THEN false
        WHEN tenant IN (SELECT tenant_prefix FROM tower_webhook_pauses WHERE namespace = $1) THEN false
        ELSE EXISTS (SELECT 1 FROM claimable WHERE tenant_prefix = tenant) END
    LIMIT $5
), picked AS (
    -- Up to 16 tenants share the limit equally. Further ones fill what those leave.
    SELECT job.seq, min(job.size, $7) AS bytes FROM tenants CROSS JOIN tower_webhook_deliveries AS job
    WHERE job.seq IN (
        SELECT seq FROM claimable WHERE tenant_prefix = tenants.tenant ORDER BY due_at, seq
        LIMIT (SELECT ($5 - 1) / max(min(count(*), 16), 1) + 1 FROM tenants))
    LIMIT $5
)
SELECT json_group_array(seq) FROM (SELECT seq, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before FROM picked)
WHERE bytes_before < $6
