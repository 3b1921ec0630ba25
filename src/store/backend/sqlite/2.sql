-- A node of format 1 that still runs can write no more, so its trees are set free.
UPDATE trees SET node = NULL, lease = NULL WHERE node IS NOT NULL;
INSERT OR REPLACE INTO settings SELECT char(31) || 'unindexed', 'yes' FROM trees LIMIT 1;

ALTER TABLE trees ADD COLUMN tenant TEXT;
ALTER TABLE trees ADD COLUMN instance INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trees ADD COLUMN owner TEXT;
ALTER TABLE trees ADD COLUMN owned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trees ADD COLUMN problem INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trees ADD COLUMN due INTEGER;
ALTER TABLE trees ADD COLUMN cut INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trees ADD COLUMN reader INTEGER NOT NULL DEFAULT 0;
-- These are partial, so that a tree that uses none of it costs no more to write.
CREATE INDEX trees_by_tenant ON trees (tenant, created, session) WHERE tenant IS NOT NULL;
CREATE INDEX trees_by_owner ON trees (owner, created, session) WHERE owner IS NOT NULL;
CREATE INDEX trees_instances ON trees (agent, created, session) WHERE instance;
CREATE INDEX trees_with_problem ON trees (created, session) WHERE problem;
CREATE INDEX trees_due ON trees (agent, due) WHERE due IS NOT NULL;

-- `run` is the key. In format 1 it was the run's id as well, and `asked` is then null.
ALTER TABLE once ADD COLUMN asked INTEGER;
ALTER TABLE once ADD COLUMN at INTEGER;
ALTER TABLE nodes ADD COLUMN about TEXT;

CREATE TABLE labels (
    key      BLOB NOT NULL,
    session  TEXT NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (key, session, position)
) WITHOUT ROWID;
CREATE INDEX labels_by_tree ON labels (session, position);

CREATE TABLE usage (
    tenant      TEXT NOT NULL,
    hour        INTEGER NOT NULL,
    owner       TEXT NOT NULL,
    agent       TEXT NOT NULL,
    model       TEXT NOT NULL,
    llm_calls   INTEGER NOT NULL,
    tool_calls  INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    cached      INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    nanodollars INTEGER NOT NULL,
    unpriced    INTEGER NOT NULL,
    PRIMARY KEY (tenant, hour, owner, agent, model)
) WITHOUT ROWID;
CREATE INDEX usage_by_owner ON usage (tenant, owner, hour) WHERE owner <> '';

-- The commits of deleted trees and of cuts, until they have been overwritten.
CREATE TABLE garbage (commit_id INTEGER PRIMARY KEY);

-- One row. Format 1 did not overwrite what it deleted, so its file is rewritten once.
CREATE TABLE upkeep (
    store       TEXT NOT NULL,
    checkpoints INTEGER NOT NULL,
    saved       INTEGER NOT NULL,
    removals    INTEGER NOT NULL,
    purged      INTEGER NOT NULL,
    must_vacuum INTEGER NOT NULL
);
INSERT INTO upkeep SELECT 'greenroom ' || hex(randomblob(8)), 0, 0, user_version, 0, user_version FROM pragma_user_version;
