-- Text is kept as UTF-8 bytes: `text` and `jsonb` refuse NUL, and bytes sort the same under every locale.

-- The defaults make a placeholder, which stands in for a missing tree inside a transaction so that it can be locked.
-- Spare room in each page lets a commit, which changes no indexed column, leave the indexes alone.
CREATE TABLE greenroom_trees (
    session     bytea PRIMARY KEY,
    position    bigint NOT NULL DEFAULT 0,
    updated     bigint NOT NULL DEFAULT 0,
    created     bigint NOT NULL DEFAULT 0,
    mail        bigint NOT NULL DEFAULT 0,
    posted      bigint NOT NULL DEFAULT 0,
    last_posted bigint,
    node        bigint,
    lease       bigint,
    pending     boolean NOT NULL DEFAULT false,
    work        boolean NOT NULL DEFAULT false,
    status      text,
    agent       bytea,
    standing    bytea
) WITH (fillfactor = 70);
CREATE INDEX greenroom_trees_by_age ON greenroom_trees (created, session);
CREATE INDEX greenroom_trees_by_status ON greenroom_trees (status, created, session);
CREATE INDEX greenroom_trees_pending ON greenroom_trees (created, session) WHERE pending;
CREATE INDEX greenroom_trees_free_work ON greenroom_trees (agent, created) WHERE work AND node IS NULL;
CREATE INDEX greenroom_trees_held_work ON greenroom_trees (node, agent, created) WHERE work AND node IS NOT NULL;
CREATE INDEX greenroom_trees_held ON greenroom_trees (node, mail) WHERE node IS NOT NULL;

-- One row for each commit, under the position of its last entry.
CREATE TABLE greenroom_commits (session bytea, position bigint, entries bytea NOT NULL, PRIMARY KEY (session, position));
CREATE TABLE greenroom_mail (session bytea, number bigint, letter bytea NOT NULL, PRIMARY KEY (session, number));
CREATE TABLE greenroom_once (session bytea, run bigint, PRIMARY KEY (session, run));
CREATE TABLE greenroom_nodes (id bigint PRIMARY KEY, expires timestamptz NOT NULL);

-- A removed setting keeps its row with a null value, so that one statement can lock and change them all in order.
CREATE TABLE greenroom_settings (key bytea NOT NULL, value bytea);
CREATE UNIQUE INDEX greenroom_settings_by_key ON greenroom_settings (sha256(key));
