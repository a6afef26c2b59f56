-- Each step of `later` and `earlier` jumps to the next lane that has work, in one descent of the
-- index. $4 is a JSON array of the lanes to skip, in hex.
WITH RECURSIVE later (lane) AS (
    SELECT (SELECT lane FROM tower_webhook_queue WHERE {claimable} AND lane > $3 ORDER BY lane LIMIT 1)
    UNION ALL
    SELECT (SELECT q.lane FROM tower_webhook_queue AS q WHERE {claimable} AND q.lane > later.lane ORDER BY q.lane LIMIT 1)
    FROM later WHERE lane IS NOT NULL LIMIT $5 + json_array_length($4)
), earlier (lane) AS (
    SELECT (SELECT lane FROM tower_webhook_queue WHERE {claimable} AND lane <= $3 ORDER BY lane LIMIT 1)
    UNION ALL
    SELECT (SELECT q.lane FROM tower_webhook_queue AS q WHERE {claimable} AND q.lane > earlier.lane AND q.lane <= $3
            ORDER BY q.lane LIMIT 1)
    FROM earlier WHERE lane IS NOT NULL LIMIT $5 + json_array_length($4)
), lanes AS MATERIALIZED (
    SELECT lane FROM (SELECT lane FROM later UNION ALL SELECT lane FROM earlier)
    WHERE lane IS NOT NULL AND lane NOT IN (SELECT unhex(value) FROM json_each($4))
    LIMIT $5
), picked AS (
    -- Up to 16 lanes share the limit equally. Further ones fill what those leave.
    SELECT job.seq, min(job.size, $7) AS bytes FROM lanes CROSS JOIN tower_webhook_queue AS job
    WHERE job.seq IN (
        SELECT q.seq FROM tower_webhook_queue AS q WHERE {claimable} AND q.lane = lanes.lane ORDER BY q.due_at, q.seq
        LIMIT (SELECT ($5 - 1) / max(min(count(*), 16), 1) + 1 FROM lanes))
    LIMIT $5
)
SELECT json_group_array(seq) FROM (SELECT seq, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before FROM picked)
WHERE bytes_before < $6
