-- A node of format 1 that still runs can write no more, so its trees are set free.
LOCK TABLE greenroom_trees IN ACCESS EXCLUSIVE MODE;
UPDATE greenroom_trees SET node = NULL, lease = NULL WHERE node IS NOT NULL;
INSERT INTO greenroom_settings SELECT convert_to(chr(31) || 'unindexed', 'UTF8'), 'yes'
    FROM greenroom_trees LIMIT 1 ON CONFLICT DO NOTHING;

ALTER TABLE greenroom_trees
    ADD tenant   bytea,
    ADD instance boolean NOT NULL DEFAULT false,
    ADD owner    bytea,
    ADD owned    boolean NOT NULL DEFAULT false,
    ADD problem  boolean NOT NULL DEFAULT false,
    ADD due      bigint,
    ADD cut      bigint NOT NULL DEFAULT 0,
    ADD reader   bigint NOT NULL DEFAULT 0;
CREATE INDEX greenroom_trees_by_tenant ON greenroom_trees (tenant, created, session) WHERE tenant IS NOT NULL;
CREATE INDEX greenroom_trees_by_owner ON greenroom_trees (owner, created, session) WHERE owner IS NOT NULL;
CREATE INDEX greenroom_trees_instances ON greenroom_trees (agent, created, session) WHERE instance;
CREATE INDEX greenroom_trees_with_problem ON greenroom_trees (created, session) WHERE problem;
CREATE INDEX greenroom_trees_due ON greenroom_trees (agent, due) WHERE due IS NOT NULL;

-- `run` is the key. In format 1 it was the run's id as well, and `asked` is then null.
ALTER TABLE greenroom_once ADD asked bigint, ADD at bigint;
ALTER TABLE greenroom_nodes ADD about bytea;

CREATE TABLE greenroom_labels (key bytea, session bytea, position bigint, PRIMARY KEY (key, session, position));
CREATE INDEX greenroom_labels_by_tree ON greenroom_labels (session, position);

-- Nodes add to different shards of a row, so that their commits do not wait for each other.
CREATE TABLE greenroom_usage (
    tenant      bytea,
    hour        bigint,
    owner       bytea,
    agent       bytea,
    model       bytea,
    shard       bigint,
    llm_calls   bigint NOT NULL,
    tool_calls  bigint NOT NULL,
    input       bigint NOT NULL,
    cached      bigint NOT NULL,
    cache_write bigint NOT NULL,
    output      bigint NOT NULL,
    nanodollars bigint NOT NULL,
    unpriced    bigint NOT NULL,
    PRIMARY KEY (tenant, hour, owner, agent, model, shard)
) WITH (fillfactor = 70);
CREATE INDEX greenroom_usage_by_owner ON greenroom_usage (tenant, owner, hour) WHERE owner <> '';

-- Any role may listen on any channel, so the one that carries the words of replies has a name that only ours can read.
CREATE TABLE greenroom_channel (name text PRIMARY KEY);
INSERT INTO greenroom_channel SELECT 'greenroom_' || left(encode(sha256((random()::text || random())::bytea), 'hex'), 32);
