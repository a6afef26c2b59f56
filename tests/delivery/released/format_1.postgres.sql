SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.tower_webhook_dedupe (
    key bytea NOT NULL,
    token bytea,
    expires_at bigint NOT NULL
);
CREATE TABLE public.tower_webhook_format (
    version bigint NOT NULL
);
CREATE TABLE public.tower_webhook_inbox (
    key bytea NOT NULL,
    namespace text NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    due_at bigint NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    token bytea,
    error text,
    received_at bigint NOT NULL,
    sent_at bigint,
    tenant bytea,
    id bytea,
    path_and_query bytea NOT NULL,
    headers bytea NOT NULL,
    body bytea NOT NULL
);
INSERT INTO public.tower_webhook_dedupe VALUES ('\xabeec7efdbf45e2ed5e99ea47703e8d7ad8ab05d419dffa36f5fb46adf081f35', NULL, 17567070946006);
INSERT INTO public.tower_webhook_dedupe VALUES ('\x7893af8a13226ef4a5f0cb084c6e02df72e859add72bbbf713877997f0e66448', '\x01010101010101010101010101010101', 17567070946006);
INSERT INTO public.tower_webhook_format VALUES (1);
INSERT INTO public.tower_webhook_inbox VALUES ('\x6ac2cc50fa8f27a7490f74bfb23e2d60449f166350482989d58b0a9e985fded8', 'test', 'done', 1799070945958, 1, '\x0dba432496c54519b26afe5a5f397d57', NULL, 1799070945949, 1799070945000, NULL, '\x646f6e65', '\x', '\x', '\x');
INSERT INTO public.tower_webhook_inbox VALUES ('\x4325fff9ab357239296b4a23ac690f49bca9adf3f8230bb068946d06560ea337', 'test', 'dead', 1799070945966, 25, NULL, 'hopeless', 1799070945959, 1799070945000, '\x61636d65', '\x64656164', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a646561640a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff64656164');
INSERT INTO public.tower_webhook_inbox VALUES ('\xe6cad0f5cb0023ac9b55fa94ded22e8ba994c1bfdc7901bca8f8b75cac67fa91', 'test', 'pending', 17567070945974, 3, NULL, 'not now', 1799070945967, 1799070945000, NULL, '\x6261636b696e67206f6666', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a6261636b696e67206f66660a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff6261636b696e67206f6666');
INSERT INTO public.tower_webhook_inbox VALUES ('\xa0f589254bb5b21b039241946d8ed4a402ae8d57b7bf28f4d49440ccf405a840', 'test', 'running', 17567070945981, 1, '\x731bfb45ce4a4fcfa7a551a795166cbd', NULL, 1799070945975, 1799070945000, NULL, '\x72756e6e696e67', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a72756e6e696e670a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff72756e6e696e67');
INSERT INTO public.tower_webhook_inbox VALUES ('\x0534f8bf6ecaa2f97cebad23ff3ee14317a89b61c7a56a74f52bb02fb5b5d931', 'test', 'running', 1799070945990, 1, '\xbb487b1093394553b4607bda6c9d52ee', NULL, 1799070945982, 1799070945000, NULL, '\x6c6170736564', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a6c61707365640a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff6c6170736564');
INSERT INTO public.tower_webhook_inbox VALUES ('\x094699cfc548b8391d21f677be23c2e6d1b8c80f27765f2d4c084e126b224b7a', 'test', 'pending', 1799070945998, 1, NULL, 'once', 1799070945990, 1799070945000, NULL, '\x64756520616761696e', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a64756520616761696e0a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff64756520616761696e');
INSERT INTO public.tower_webhook_inbox VALUES ('\x8e7a84386a2d94596e9457d0b0d3fec179b364b44d4517af65a95f5fd966aa65', 'test', 'pending', 1799070945998, 0, NULL, NULL, 1799070945998, 1799070945000, '\x61636d65', '\x70656e64696e67', '\x2f776562686f6f6b733f713d31', '\x683a310a683a320a776562686f6f6b2d69643a70656e64696e670a776562686f6f6b2d74696d657374616d703a313739393037303934350a', '\x00ff70656e64696e67');
ALTER TABLE ONLY public.tower_webhook_dedupe
    ADD CONSTRAINT tower_webhook_dedupe_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tower_webhook_inbox
    ADD CONSTRAINT tower_webhook_inbox_pkey PRIMARY KEY (key);
CREATE INDEX tower_webhook_dedupe_expiry ON public.tower_webhook_dedupe USING btree (expires_at);
CREATE INDEX tower_webhook_inbox_due ON public.tower_webhook_inbox USING btree (state, namespace, due_at);
