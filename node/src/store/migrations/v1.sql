-- The mesh.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
-- The newest is the node's identity; a node needs a new one after it is removed from a mesh.
CREATE TABLE keys (generation INTEGER PRIMARY KEY, pkcs8 BLOB NOT NULL) STRICT;
CREATE TABLE statements (author BLOB NOT NULL, claim BLOB NOT NULL, signature BLOB PRIMARY KEY) STRICT;
CREATE TABLE invites (digest BLOB PRIMARY KEY, expires_at INTEGER NOT NULL, worker_only INTEGER NOT NULL, used_by BLOB) STRICT;

-- The Run home.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    objective TEXT NOT NULL,
    -- The one caller that takes its mail without naming it.
    consumer TEXT NOT NULL,
    -- The number of the last mail that was acknowledged.
    read_through INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL
) STRICT;
CREATE TABLE run_bindings (caller TEXT PRIMARY KEY, run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE) STRICT;
CREATE INDEX bindings_by_run ON run_bindings (run_id);
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run_id TEXT NOT NULL REFERENCES runs (id),
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    completed_at INTEGER,
    parent_id TEXT,
    title TEXT,
    display_name TEXT,
    result TEXT,
    spec TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_run ON tasks (run_id, number);
CREATE INDEX tasks_by_status ON tasks (run_id, status, number);
CREATE TABLE dependencies (
    task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    needs TEXT NOT NULL REFERENCES tasks (id),
    UNIQUE (task_id, needs)
) STRICT;
CREATE INDEX dependents ON dependencies (needs);
CREATE TABLE mail (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    run_id TEXT NOT NULL REFERENCES runs (id),
    -- A bridged answer counts as a worker_done here, since it stands in for one.
    type TEXT NOT NULL,
    -- The Dispatch whose question this is, until it is answered or closed.
    asked_by TEXT,
    mail TEXT NOT NULL
) STRICT;
CREATE INDEX mail_by_run ON mail (run_id, number, type);
CREATE INDEX open_questions ON mail (asked_by) WHERE asked_by IS NOT NULL;
CREATE TABLE dispatches (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run_id TEXT NOT NULL REFERENCES runs (id),
    task_id TEXT NOT NULL REFERENCES tasks (id),
    label TEXT NOT NULL,
    terminal TEXT,
    -- It has not ended, or its pane is still live.
    open INTEGER NOT NULL,
    route TEXT NOT NULL
) STRICT;
CREATE INDEX dispatches_by_run ON dispatches (run_id, number);
CREATE INDEX dispatches_by_task ON dispatches (task_id, number);
CREATE INDEX dispatches_by_terminal ON dispatches (terminal, number);
CREATE INDEX open_dispatches ON dispatches (run_id, number) WHERE open;
CREATE INDEX dispatches_by_label ON dispatches (label, run_id, number);
CREATE TABLE leads (
    run_id TEXT PRIMARY KEY REFERENCES runs (id),
    dispatch_id TEXT NOT NULL UNIQUE REFERENCES dispatches (id) ON DELETE CASCADE,
    -- A digest of the project's agent settings, as the user has accepted them.
    project TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE TABLE teams (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id),
    status TEXT NOT NULL,
    focused TEXT,
    created_at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX active_teams ON teams (run_id) WHERE status = 'active';
CREATE TABLE members (
    dispatch_id TEXT PRIMARY KEY REFERENCES dispatches (id) ON DELETE CASCADE,
    team_id TEXT NOT NULL REFERENCES teams,
    archived INTEGER NOT NULL,
    member TEXT NOT NULL
) STRICT;
CREATE INDEX members_by_team ON members (team_id, archived);
CREATE TABLE pulls (
    worktree TEXT NOT NULL,
    store TEXT NOT NULL,
    branch TEXT NOT NULL,
    tip TEXT NOT NULL,
    earlier TEXT,
    PRIMARY KEY (worktree, store, branch)
) STRICT;

-- The worker's node: a row for each Dispatch that it was given.
CREATE TABLE assignments (
    number INTEGER PRIMARY KEY,
    dispatch_id TEXT NOT NULL UNIQUE,
    terminal TEXT NOT NULL,
    live INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX assignments_by_terminal ON assignments (terminal, number);
CREATE INDEX live_assignments ON assignments (number) WHERE live;
CREATE TABLE inputs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    dispatch_id TEXT NOT NULL REFERENCES assignments (dispatch_id) ON DELETE CASCADE,
    state TEXT NOT NULL,
    source TEXT NOT NULL,
    reason TEXT,
    created_at INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX inputs_by_dispatch ON inputs (dispatch_id, number);
CREATE TABLE repositories (name TEXT PRIMARY KEY, path TEXT NOT NULL) STRICT;

-- Both roles.
-- Requests that a node still owes to another, or to itself where `peer` is null.
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, peer BLOB, frame BLOB NOT NULL) STRICT;
CREATE INDEX outbox_by_peer ON outbox (peer, number);
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    digest BLOB NOT NULL,
    method TEXT NOT NULL,
    pending INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    receipt TEXT NOT NULL
) STRICT;
CREATE INDEX requests_by_age ON requests (created_at);
