CREATE TABLE events (
    sequence INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL,
    event TEXT NOT NULL
) STRICT;

-- Each statement passes over a row whose JSON is invalid, which then keeps the column's default.

ALTER TABLE dispatches ADD COLUMN updated_at INTEGER NOT NULL DEFAULT 0;
-- In schema 1 a worker's revision was also the time of its last change.
UPDATE dispatches SET updated_at = max(
    CAST(coalesce(route ->> 'created_at', 0) AS INTEGER),
    CAST(coalesce(route ->> '$.worker.revision', 0) AS INTEGER)
) WHERE json_valid(route);

ALTER TABLE mail ADD COLUMN dispatch_id TEXT;
ALTER TABLE mail ADD COLUMN created_at INTEGER;
UPDATE mail SET
    dispatch_id = mail ->> 'dispatchId',
    created_at = CAST(mail ->> 'createdAt' AS INTEGER),
    mail = json_remove(mail, '$.sequence', '$.read')
WHERE json_valid(mail);

-- Schema 1 kept launch options only on the worker's node, so only a local Dispatch gets its own.
UPDATE dispatches SET route = json_set(route, '$.launch', json((
    SELECT iif(json_valid(record), json_remove(record -> 'options', '$.trust'), NULL)
    FROM assignments WHERE dispatch_id = dispatches.id
))) WHERE json_valid(route);
