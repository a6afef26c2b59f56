-- A worker's two calls are functions, so that each takes one round trip and holds no lock while the
-- network is waited for.
--
-- Their plans are cached, and one that was made while the tables were empty must still suit a million
-- rows. So they allow only index scans, and say `x BETWEEN v AND v ORDER BY x, seq` where a plain
-- `x = v` would let the planner walk the whole table in the order of seq. Likewise `state || ''` and
-- `seq + 0` keep it from using an index for that condition.

-- A delivery that was claimed, or else only a note.
CREATE TYPE tower_webhook_reply AS (
    seq BIGINT, token BIGINT, key BYTEA, attempts BIGINT, crashes BIGINT, is_committed BOOLEAN, received_at BIGINT,
    order_key BIGINT, size BIGINT, sent_at BIGINT, scheme TEXT, tenant BYTEA, id BYTEA, path_and_query BYTEA,
    headers BYTEA, body BYTEA, note TEXT
);

-- Claims rows that the caller has locked, each with the line_end at the same place in _line_ends if
-- that is given. A row's token is _token_base plus its seq. For no rows it returns the note 'again'.
CREATE FUNCTION tower_webhook_lease(_rows tid[], _line_ends bigint[], _lease bigint, _token_base bigint, _max_inline bigint)
RETURNS SETOF tower_webhook_reply LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET work_mem = '16MB' AS $$
DECLARE
    _note tower_webhook_reply;
BEGIN
    IF _rows IS NULL THEN
        RETURN;
    ELSIF _rows = '{}' THEN
        _note.note := 'again';
        RETURN NEXT _note;
    END IF;
    -- Frees the locks if the client freezes while a large reply is sent.
    PERFORM set_config('tcp_user_timeout', '30s', true);
    RETURN QUERY
    WITH claimed AS (
        UPDATE tower_webhook_deliveries
        SET state = 'ready', line_end = coalesce(_line_ends[array_position(_rows, ctid)], line_end),
            token = _token_base + seq, lease_until = (SELECT now FROM tower_webhook_clock) + _lease,
            -- From two crashes on, the workers do the counting.
            crashes = crashes + (token IS NOT NULL AND crashes < 2)::int
        WHERE ctid = ANY(_rows)
        RETURNING seq, token, key, attempts, crashes, is_committed, received_at, order_key, size)
    SELECT claimed.*, request.*, NULL::text FROM claimed, LATERAL (
        SELECT sent_at, scheme, tenant, id, path_and_query, headers, CASE WHEN size <= _max_inline THEN body END
        FROM tower_webhook_requests WHERE seq = claimed.seq LIMIT 1) AS request;
END $$;

-- Gives a head to each changed order key that has none. Returns whether more changes may be waiting.
--
-- Whoever adds or ends an ordered delivery only notes the change, so no writer waits for another, and
-- no two can miss each other's work. One transaction in a namespace acts on the notes at a time.
CREATE FUNCTION tower_webhook_advance(_namespace text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _changes tid[] := ARRAY(SELECT ctid FROM tower_webhook_order_changes WHERE namespace BETWEEN _namespace AND _namespace
                            ORDER BY namespace, id LIMIT 4096);
BEGIN
    IF _changes = '{}' OR NOT pg_try_advisory_xact_lock(x'74777475'::int, hashtext(_namespace)) THEN
        RETURN false;
    END IF;
    WITH changed AS (
        DELETE FROM tower_webhook_order_changes WHERE ctid = ANY(_changes) RETURNING order_key
    ), headless AS MATERIALIZED (
        -- Of the first that is blocked and the first that is requeued, the one that arrived earlier goes next.
        SELECT line.order_key, CASE WHEN (requeued.received_at, requeued.seq) < (blocked.received_at, blocked.seq)
                                    THEN requeued.ctid ELSE coalesce(blocked.ctid, requeued.ctid) END AS first_row
        FROM (SELECT DISTINCT order_key FROM changed) AS line
        LEFT JOIN LATERAL (
            SELECT ctid, received_at, seq FROM tower_webhook_deliveries
            WHERE state = 'blocked' AND order_key BETWEEN line.order_key AND line.order_key
            ORDER BY order_key, seq LIMIT 1) AS blocked ON true
        LEFT JOIN LATERAL (
            SELECT ctid, received_at, seq FROM tower_webhook_deliveries
            WHERE state = 'requeued' AND order_key BETWEEN line.order_key AND line.order_key
            ORDER BY order_key, received_at, seq LIMIT 1) AS requeued ON true
        WHERE (SELECT 1 FROM tower_webhook_deliveries
               WHERE line_end IS NOT NULL AND order_key BETWEEN line.order_key AND line.order_key
               ORDER BY order_key DESC, seq DESC LIMIT 1) IS NULL
          AND coalesce(blocked.seq, requeued.seq) IS NOT NULL
    ), advanced AS (
        -- A requeued delivery is out of the order of seq, so it gives no successor.
        UPDATE tower_webhook_deliveries AS head SET state = 'ready', line_end = CASE WHEN state = 'requeued' THEN seq ELSE (
            SELECT seq FROM tower_webhook_deliveries
            WHERE state = 'blocked' AND order_key BETWEEN head.order_key AND head.order_key
            ORDER BY order_key DESC, seq DESC LIMIT 1) END
        WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM tower_webhook_deliveries WHERE ctid = ANY(ARRAY(SELECT first_row FROM headless))
              AND (state = 'blocked' OR due_at <= (SELECT now FROM tower_webhook_clock))
            FOR UPDATE SKIP LOCKED))
        RETURNING order_key
    )
    -- A key whose first delivery is locked, or not due yet, is left for the next claim.
    INSERT INTO tower_webhook_order_changes (namespace, order_key)
    SELECT _namespace, order_key FROM (SELECT order_key FROM headless EXCEPT SELECT order_key FROM advanced) AS locked;
    RETURN cardinality(_changes) = 4096 AND NOT FOUND;
END $$;

-- Locks and returns the rows to claim. With none it returns NULL, or '{}' if another call may find some.
CREATE FUNCTION tower_webhook_pick(
    _namespace text, _held bigint[], _after bytea, _skip bytea[], _limit bigint, _max_bytes bigint, _max_size bigint,
    _max_inline bigint)
RETURNS tid[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET lock_timeout = '1s' SET work_mem = '16MB' AS $$
DECLARE
    _now bigint := (SELECT now FROM tower_webhook_clock);
    _may_be_more boolean;
    _picked tid[];
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE serialization_failure USING MESSAGE = 'tower_webhook_pick needs READ COMMITTED';
    END IF;
    IF EXISTS (SELECT FROM tower_webhook_pauses WHERE namespace = _namespace AND NOT is_tenant) THEN
        RETURN NULL;
    END IF;
    _skip := _skip || ARRAY(SELECT tenant_prefix FROM tower_webhook_pauses WHERE namespace = _namespace);

    UPDATE tower_webhook_deliveries SET state = 'ready' WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM tower_webhook_deliveries WHERE state = 'waiting' AND namespace = _namespace AND due_at <= _now
        ORDER BY due_at LIMIT 2048 FOR UPDATE SKIP LOCKED));
    _may_be_more := FOUND;
    _may_be_more := tower_webhook_advance(_namespace) OR _may_be_more;

    -- Each step of `later` and `earlier` jumps to the next tenant that has work, in one descent of the
    -- index. They run only as far as they are read, so the number of tenants does not matter.
    WITH RECURSIVE ready AS NOT MATERIALIZED (
        SELECT tenant_prefix, due_at, seq FROM tower_webhook_deliveries WHERE state = 'ready' AND namespace = _namespace
    ), later AS (
        (SELECT tenant_prefix FROM ready WHERE tenant_prefix > _after ORDER BY tenant_prefix, due_at, seq LIMIT 1)
        UNION ALL SELECT next.* FROM later, LATERAL (
            SELECT tenant_prefix FROM ready WHERE tenant_prefix > later.tenant_prefix
            ORDER BY tenant_prefix, due_at, seq LIMIT 1) AS next
    ), earlier AS (
        (SELECT tenant_prefix FROM ready WHERE tenant_prefix <= _after ORDER BY tenant_prefix, due_at, seq LIMIT 1)
        UNION ALL SELECT next.* FROM earlier, LATERAL (
            SELECT tenant_prefix FROM ready WHERE tenant_prefix > earlier.tenant_prefix AND tenant_prefix <= _after
            ORDER BY tenant_prefix, due_at, seq LIMIT 1) AS next
    ), tenants AS MATERIALIZED (
        SELECT every.tenant_prefix, first.due_at, first.seq
        FROM (SELECT * FROM later UNION ALL SELECT * FROM earlier) AS every, LATERAL (
            SELECT due_at, seq FROM tower_webhook_deliveries
            WHERE state = 'ready' AND namespace = _namespace AND tenant_prefix = every.tenant_prefix
              AND every.tenant_prefix <> ALL(_skip)
              AND size <= _max_size AND (token IS NULL OR lease_until <= _now AND seq <> ALL(_held))
            ORDER BY due_at, seq LIMIT 1) AS first
    ), picked AS (
        -- Up to 16 tenants share the limit equally. Further ones fill what those leave.
        SELECT job.* FROM tenants, LATERAL (
            SELECT ctid, least(size, _max_inline) AS bytes FROM tower_webhook_deliveries
            WHERE state = 'ready' AND namespace = _namespace AND tenant_prefix = tenants.tenant_prefix
              AND due_at >= tenants.due_at
              AND size <= _max_size AND (token IS NULL OR lease_until <= _now AND seq <> ALL(_held))
            ORDER BY due_at, seq
            LIMIT (SELECT (_limit - 1) / greatest(count(*), 1) + 1 FROM (SELECT FROM tenants LIMIT 16) AS sharing)
            FOR UPDATE SKIP LOCKED) AS job
        LIMIT _limit
    )
    SELECT array_agg(ctid) INTO _picked
    FROM (SELECT ctid, sum(bytes::int) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS before FROM picked) AS sized
    WHERE before < _max_bytes;

    RETURN coalesce(_picked, CASE WHEN _may_be_more THEN '{}'::tid[] END);
END $$;

-- Applies the updates in the arrays, and claims the successors of the heads that are done. For each
-- update that was not applied it returns the note 'deferred' or 'lost', with its token.
CREATE FUNCTION tower_webhook_update(
    _namespace text, _seqs bigint[], _tokens bigint[], _states text[], _waits bigint[], _keeps_heads boolean[],
    _attempts bigint[], _crashes bigint[], _errors text[], _max_bytes bigint,
    _lease bigint, _token_base bigint, _max_inline bigint)
RETURNS SETOF tower_webhook_reply LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET lock_timeout = '1s' SET work_mem = '16MB' AS $$
DECLARE
    _now bigint := (SELECT now FROM tower_webhook_clock);
    _is_paused boolean := EXISTS (SELECT FROM tower_webhook_pauses WHERE namespace = _namespace AND NOT is_tenant);
    _paused bytea[] := ARRAY(SELECT tenant_prefix FROM tower_webhook_pauses WHERE namespace = _namespace);
    _it record;
    _note tower_webhook_reply;
    _erased_rows tid[];
    _erased_seqs bigint[];
    _freed_keys bigint[];
    _freed_seqs bigint[];
    _freed_ends bigint[];
    _next_rows tid[];
    _next_keys bigint[];
    _next_ends bigint[];
BEGIN
    FOR _it IN
        SELECT * FROM unnest(_seqs, _tokens, _states, _waits, _keeps_heads, _attempts, _crashes, _errors)
            AS sent (seq, token, state, wait, keeps_head, attempts, crashes, error)
        LEFT JOIN LATERAL (
            SELECT ctid AS row_id, key, tenant_prefix, order_key, line_end, is_committed FROM tower_webhook_deliveries
            WHERE seq = sent.seq AND token = sent.token FOR UPDATE SKIP LOCKED) AS held ON true
    LOOP
        IF _it.row_id IS NULL OR _it.state = 'start' AND (_is_paused OR _it.tenant_prefix = ANY(_paused)) THEN
            _note.token := _it.token;
            _note.note := CASE WHEN EXISTS (SELECT FROM tower_webhook_deliveries WHERE seq = _it.seq AND token = _it.token)
                               THEN 'deferred' ELSE 'lost' END;
            RETURN NEXT _note;
            CONTINUE;
        ELSIF _it.state IN ('renew', 'start') THEN
            UPDATE tower_webhook_deliveries
            SET lease_until = _now + _lease, crashes = CASE WHEN _it.state = 'start' THEN _it.crashes ELSE crashes END
            WHERE ctid = _it.row_id;
        ELSIF _it.state = 'done' AND _it.wait = 0 THEN
            _erased_rows := _erased_rows || _it.row_id;
            _erased_seqs := _erased_seqs || _it.seq;
            IF _it.attempts <> 1 THEN
                UPDATE tower_webhook_keys SET attempts = _it.attempts
                WHERE key = (SELECT key FROM tower_webhook_keys WHERE key = _it.key FOR UPDATE SKIP LOCKED);
            END IF;
        ELSIF _it.is_committed AND _it.state <> 'done' THEN
            -- The next claim finds it committed.
            UPDATE tower_webhook_deliveries SET token = NULL WHERE ctid = _it.row_id;
            CONTINUE;
        ELSE
            UPDATE tower_webhook_deliveries
            SET state = _it.state, due_at = coalesce(_now + _it.wait, due_at), token = NULL, is_committed = false,
                attempts = _it.attempts, crashes = _it.crashes, line_end = CASE WHEN _it.keeps_head THEN line_end END,
                error = CASE WHEN _it.state <> 'done' THEN coalesce(_it.error, error) END
            WHERE ctid = _it.row_id;
        END IF;
        IF _it.line_end IS NOT NULL AND NOT _it.keeps_head THEN
            _freed_keys := _freed_keys || _it.order_key;
            _freed_seqs := _freed_seqs || _it.seq;
            _freed_ends := _freed_ends || _it.line_end;
        END IF;
    END LOOP;

    IF _erased_rows IS NOT NULL THEN
        DELETE FROM tower_webhook_deliveries WHERE ctid = ANY(_erased_rows);
        DELETE FROM tower_webhook_requests WHERE seq = ANY(_erased_seqs);
    END IF;
    IF _freed_keys IS NULL THEN
        RETURN;
    END IF;

    -- The search for a successor starts after its head, and so passes over none of the dead index
    -- entries that an old snapshot keeps. That is safe up to line_end. Beyond it, a delivery may have
    -- been sent after one with a lower seq that committed late, so the next claim searches the whole line.
    IF _max_bytes > 0 AND NOT _is_paused THEN
        SELECT array_agg(ctid), array_agg(order_key), array_agg(line_end) INTO _next_rows, _next_keys, _next_ends FROM (
            SELECT next.ctid, freed.order_key, freed.line_end,
                   sum(least(next.size, _max_inline)::int) OVER (ROWS UNBOUNDED PRECEDING) AS bytes
            FROM unnest(_freed_keys, _freed_seqs, _freed_ends) AS freed (order_key, seq, line_end), LATERAL (
                SELECT ctid, size FROM tower_webhook_deliveries WHERE ctid = (
                    SELECT ctid FROM tower_webhook_deliveries
                    WHERE state = 'blocked' AND (order_key, seq) > (freed.order_key, freed.seq)
                      AND order_key <= freed.order_key
                    ORDER BY order_key, seq LIMIT 1)
                  AND state || '' = 'blocked' AND seq + 0 <= freed.line_end AND tenant_prefix <> ALL(_paused)
                  AND (SELECT 1 FROM tower_webhook_deliveries WHERE state = 'requeued' AND order_key = freed.order_key LIMIT 1) IS NULL
                FOR UPDATE SKIP LOCKED) AS next
        ) AS sized WHERE bytes <= _max_bytes;
    END IF;
    IF _next_rows IS NOT NULL THEN
        RETURN QUERY SELECT * FROM tower_webhook_lease(_next_rows, _next_ends, _lease, _token_base, _max_inline);
    END IF;
    IF cardinality(_freed_keys) IS DISTINCT FROM cardinality(_next_keys) THEN
        INSERT INTO tower_webhook_order_changes (namespace, order_key)
        SELECT _namespace, order_key FROM unnest(_freed_keys) AS order_key WHERE order_key <> ALL(coalesce(_next_keys, '{}'));
    END IF;
END $$;
