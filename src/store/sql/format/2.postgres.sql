-- The queue's rows are short-lived: leave room to update them in place, and vacuum by their number
-- without locking the table to shrink it.
ALTER TABLE tower_webhook_queue SET (fillfactor = 45, vacuum_truncate = false,
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 2000);
ALTER TABLE tower_webhook_content SET (vacuum_truncate = false), ALTER body SET STORAGE EXTERNAL;
ALTER TABLE tower_webhook_turns SET (vacuum_truncate = false);

CREATE FUNCTION tower_webhook_note_turn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tower_webhook_turns (namespace, order_key) VALUES (new.namespace, new.order_key);
    RETURN NULL;
END $$;
CREATE TRIGGER tower_webhook_note_turn AFTER INSERT OR UPDATE OF state ON tower_webhook_queue FOR EACH ROW
    WHEN (new.order_key IS NOT NULL AND new.state IN ('blocked', 'dead', 'done'))
    EXECUTE FUNCTION tower_webhook_note_turn();

-- A plan is cached, and the tables may have been empty when it was made.
CREATE FUNCTION tower_webhook_erase() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    notable record;
BEGIN
    DELETE FROM tower_webhook_content WHERE seq = ANY(ARRAY(SELECT seq FROM gone));
    INSERT INTO tower_webhook_turns (namespace, order_key)
        SELECT namespace, order_key FROM gone WHERE order_key IS NOT NULL AND state <> 'done';
    FOR notable IN SELECT key, attempts, crashes FROM gone WHERE attempts > 0 LOOP
        UPDATE tower_webhook_inbox SET attempts = notable.attempts + (notable.crashes < 2)::int
            WHERE key = notable.key;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER tower_webhook_erase AFTER DELETE ON tower_webhook_queue REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION tower_webhook_erase();

-- Moves a pending or dead row of format version 1 to the new tables. A release that knows only
-- version 1 can therefore go on taking deliveries during a rolling deploy, with the rights it has.
CREATE FUNCTION tower_webhook_adopt() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET enable_seqscan = off AS $$
DECLARE
    new_seq bigint;
BEGIN
    INSERT INTO tower_webhook_content (tenant, id, sent_at, path_and_query, headers, body)
        VALUES (new.tenant, new.id, new.sent_at, new.path_and_query, new.headers, new.body)
        RETURNING seq INTO new_seq;
    INSERT INTO tower_webhook_queue (seq, received_at, due_at, size, attempts, key, namespace, lane, state, error)
        VALUES (new_seq, new.received_at, new.due_at,
                length(new.path_and_query) + length(new.headers) + length(new.body), new.attempts,
                new.key, new.namespace, coalesce(substr(new.tenant, 1, 128), ''),
                CASE WHEN new.state = 'dead' THEN 'dead' WHEN new.due_at > new.received_at THEN 'waiting' ELSE 'ready' END,
                new.error);
    UPDATE tower_webhook_inbox
        SET state = 'stored', seq = new_seq, attempts = 1, token = NULL, error = NULL,
            path_and_query = '', headers = '', body = ''
        WHERE key = new.key;
    RETURN NULL;
END $$;
CREATE TRIGGER tower_webhook_adopt AFTER INSERT OR UPDATE OF state ON tower_webhook_inbox FOR EACH ROW
    WHEN (new.state IN ('pending', 'dead')) EXECUTE FUNCTION tower_webhook_adopt();
REVOKE ALL ON FUNCTION tower_webhook_adopt() FROM PUBLIC;

-- The functions must find the tables whatever their caller's search_path is.
DO $$
DECLARE
    function_name text;
    schemas text := (SELECT string_agg(DISTINCT relnamespace::regnamespace::text, ', ') FROM pg_class
                     WHERE oid IN ('tower_webhook_inbox'::regclass, 'tower_webhook_queue'::regclass));
BEGIN
    FOREACH function_name IN ARRAY ARRAY['note_turn', 'erase', 'adopt'] LOOP
        EXECUTE format('ALTER FUNCTION tower_webhook_%s() SET search_path = %s, pg_temp', function_name, schemas);
    END LOOP;
END $$;
