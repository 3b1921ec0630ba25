-- What changes when a run starts, pauses or ends, or when mail or a lease comes or goes.
CREATE TABLE trees (
    id          INTEGER PRIMARY KEY,
    session     TEXT NOT NULL UNIQUE,
    created     INTEGER NOT NULL,
    agent       TEXT NOT NULL,
    status      TEXT NOT NULL,
    pending     INTEGER NOT NULL,
    work        INTEGER NOT NULL,
    mail        INTEGER NOT NULL,
    posted      INTEGER NOT NULL,
    last_posted INTEGER,
    node        INTEGER,
    lease       INTEGER,
    standing    BLOB NOT NULL
);
CREATE INDEX trees_by_age ON trees (created, session);
CREATE INDEX trees_by_status ON trees (status, created, session);
CREATE INDEX trees_pending ON trees (created, session) WHERE pending;
CREATE INDEX trees_with_work ON trees (node, agent, created, session) WHERE work;
CREATE INDEX trees_held ON trees (node, mail) WHERE node IS NOT NULL;

-- What changes with every commit. The rows are tiny, so a batch of them shares a page.
CREATE TABLE tips (
    tree        INTEGER PRIMARY KEY,
    position    INTEGER NOT NULL,
    updated     INTEGER NOT NULL,
    last_commit INTEGER NOT NULL
);

-- The commits of all trees, in the order written. Each names the one before it in its tree, or 0.
CREATE TABLE commits (
    id       INTEGER PRIMARY KEY,
    tree     INTEGER NOT NULL,
    after    INTEGER NOT NULL,
    previous INTEGER NOT NULL,
    entries  BLOB NOT NULL
);

-- Places to enter that chain, so that reading the start of a long journal does not walk all of it.
CREATE TABLE marks (
    tree      INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    commit_id INTEGER NOT NULL,
    PRIMARY KEY (tree, position)
) WITHOUT ROWID;

CREATE TABLE mail (
    tree   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    letter BLOB NOT NULL,
    PRIMARY KEY (tree, number)
) WITHOUT ROWID;

CREATE TABLE once (tree INTEGER NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (tree, run)) WITHOUT ROWID;
CREATE TABLE nodes (id INTEGER PRIMARY KEY, expires INTEGER NOT NULL);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
