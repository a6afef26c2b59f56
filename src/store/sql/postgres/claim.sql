-- Each step of `later` and `earlier` jumps to the next lane that has work, in one descent of the
-- index. They run only as far as they are read, so the number of tenants does not matter.
WITH RECURSIVE later AS (
    (SELECT lane, due_at FROM tower_webhook_queue WHERE {claimable} AND lane > $3
     ORDER BY lane, due_at, seq LIMIT 1)
    UNION ALL SELECT next.* FROM later, LATERAL (
        SELECT lane, due_at FROM tower_webhook_queue WHERE {claimable} AND lane > later.lane
        ORDER BY lane, due_at, seq LIMIT 1) AS next
), earlier AS (
    (SELECT lane, due_at FROM tower_webhook_queue WHERE {claimable} AND lane <= $3
     ORDER BY lane, due_at, seq LIMIT 1)
    UNION ALL SELECT next.* FROM earlier, LATERAL (
        SELECT lane, due_at FROM tower_webhook_queue WHERE {claimable} AND lane > earlier.lane AND lane <= $3
        ORDER BY lane, due_at, seq LIMIT 1) AS next
), lanes AS MATERIALIZED (
    SELECT * FROM (SELECT * FROM later UNION ALL SELECT * FROM earlier) AS every WHERE lane <> ALL($4)
), picked AS (
    -- Up to 16 lanes share the limit equally. Further ones fill what those leave.
    SELECT job.* FROM lanes, LATERAL (
        SELECT ctid, least(size, $9) AS bytes FROM tower_webhook_queue
        WHERE {claimable} AND lane = lanes.lane AND due_at >= lanes.due_at ORDER BY due_at, seq
        LIMIT (SELECT ($5 - 1) / greatest(count(*), 1) + 1 FROM (SELECT FROM lanes LIMIT 16) AS sharing)
        FOR UPDATE SKIP LOCKED) AS job
    LIMIT $5
), claimed AS (
    UPDATE tower_webhook_queue
    SET token = $7 + seq, lease_until = {now} + $8, crashes = greatest(crashes, (token IS NOT NULL)::int)
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM (SELECT ctid, sum(bytes::int) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS before FROM picked) AS sized
        WHERE before < $6))
    RETURNING seq, token, key, attempts, crashes, received_at, order_key, size
)
SELECT claimed.*, content.* FROM claimed, LATERAL (
    SELECT scheme, tenant, id, sent_at, path_and_query, headers, CASE WHEN size <= $9 THEN body END
    FROM tower_webhook_content WHERE seq = claimed.seq LIMIT 1) AS content
